// Package command is what a writer asks for, and how that is decided.
//
// Deciding turns a Command into one atomic Batch of records, or into none. The engine does that under its append lock.
//
//	decide.go        messages and their offsets, and marks
//	rehearsal.go     the same decision outside the lock, which does the waiting for the disk
//	dedupe.go        the check of a dedupe key
//	keep.go          the receipts of messages that stood for their own, and are about to die
//	condition.go     the conditions of an append on its key
//	move.go          moves of cursors
//	schedule.go      releases of scheduled messages, and the notice that a queue's schedule has changed
//	transaction.go   the prepare, commit and abort of a transaction
//	amend.go         the records of a deletion, which hold only if the store is as its plan found it
//	deletion.go      the deletions that a caller asks for, and the messages that come too late for their plan
//	large.go         the memory in which a large command is decided
//	codec.go         a command as bytes, for a cluster
//	builder.go       a command that a caller adds to, record by record
//
// # Invariants
//
//   - The outcome depends on the command, one reading of the clock and what the log says so far. It depends on nothing
//     physical, such as positions or how far cleaning has come, so replicas that are given the same commands write
//     the same records.
//   - Deciding changes neither what the command asks for nor the store. A command that is refused has no effect.
package command

import (
	"errors"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/wire"
)

// ErrOutdated refuses a command that was planned from a state that has changed since. The caller plans it again.
var ErrOutdated = errors.New("the store has changed since the command was planned")

// A Command is a request for one atomic batch. It can be decided any number of times.
type Command struct {
	// Records are messages that have passed package limits, moves of cursors, settings, marks, and the
	// replacements that amend.go describes.
	Records []commitlog.Record
	// Options has the options of each record, or is empty if all of them would be zero.
	Options []WriteOptions
	// Key makes the whole command idempotent.
	Key dedupe.Key
	// Deletions are what else a caller's batch asks for. The cleaner turns them into marks before the command is
	// decided.
	Deletions []Deletion

	// Resolves lists the scheduled messages that the command releases or cancels. The command is outdated if one of
	// them has ended already, or if the clock has not reached NotBefore.
	Resolves  compaction.Ranges
	NotBefore *commitlog.Time

	// Txn, if set, makes the records a transaction's.
	Txn *TxnOp

	// Settings, if set, is the position at which the settings must last have changed.
	Settings *commitlog.Position
	// RollPast asks each replica to begin a new segment, if its active one has a record before this position.
	RollPast commitlog.Position
	// Order is set once a cluster has given the command its place.
	Order *Order

	// decoded is the memory of Records if the command is large and has been decoded, and otherwise nil. A Batch borrows
	// it through this pointer, since borrowing Records would make the compiler put every command's on the heap.
	decoded *[]commitlog.Record
}

// WriteOptions say how one record of a command is to be stored.
type WriteOptions struct {
	// The dedupe key of a message, as its digest and as it was given: see SetKey.
	Key     dedupe.Key
	KeyText string

	// If Expects is set, a message needs Expect to be its queue's next offset, and a move needs it to be the
	// cursor's offset.
	Expect  commitlog.Offset
	Expects bool
	Skips   bool // a message may find the next offset lower than Expect, and leaves a gap

	Due       commitlog.Time
	Scheduled bool

	Forward  bool // a move does nothing unless it takes the cursor forward
	Existing bool // a move fails unless the cursor exists

	// OnKey is what a message needs of its key's latest version in its queue, and Latest is the offset for KeyAt.
	OnKey  KeyCondition
	Latest commitlog.Offset

	Dies bool // a later deletion of the command kills the message
}

// SetKey gives a message for a queue a dedupe key, or none if that is empty.
func (t *WriteOptions) SetKey(queue commitlog.QueueName, key string) {
	t.Key = dedupe.Key{}
	t.KeyText = key
	if key != "" {
		t.Key = dedupe.InQueue(queue, key)
	}
}

// encodeKey returns the digest of the dedupe key followed by its text, or nil if there is no key.
func (t *WriteOptions) encodeKey() []byte {
	if t.Key.IsZero() {
		return nil
	}
	return slices.Concat(t.Key[:], []byte(t.KeyText))
}

// decodeKey is the inverse of encodeKey.
func (t *WriteOptions) decodeKey(b []byte) {
	n := copy(t.Key[:], b)
	if !t.Key.IsZero() {
		t.KeyText = string(b[n:])
	}
}

// A TxnOp prepares, commits or aborts a transaction.
type TxnOp struct {
	Kind commitlog.Kind // KindBegin, KindCommit or KindAbort
	Name string

	// Timeout and HasResolver are for a begin: see pending.Transaction.
	Timeout     time.Duration
	HasResolver bool

	// Serial is the begin record that a commit or an abort is meant for, or AnySerial. A commit
	// carries that transaction's records, so for AnySerial it can only repeat an earlier one.
	Serial commitlog.Offset
}

// AnySerial is the Serial of a TxnOp that goes by the name alone.
const AnySerial commitlog.Offset = -1

// QueueStart as the offset of a move is the start of the cursor's queue, and commitlog.EndOffset is
// its next offset, both as of the move's place in its batch.
const QueueStart commitlog.Offset = -2

// Move returns the record by which a command gives a cursor a value.
func Move(id cursors.ID, to cursors.Value) commitlog.Record {
	return commitlog.Record{
		Kind: commitlog.KindCursor, Queue: id.Queue, Key: []byte(id.Group), Offset: to.Offset,
		Body: cursors.Value{Retry: to.Retry}.Body(),
	}
}

// Add appends a record with its options.
func (c *Command) Add(r commitlog.Record, t WriteOptions) {
	if t != (WriteOptions{}) || len(c.Options) > 0 {
		c.Options = append(c.Options, make([]WriteOptions, len(c.Records)-len(c.Options))...)
		c.Options = append(c.Options, t)
	}
	c.Records = append(c.Records, r)
}

// Append adds all that another command asks for, if that has only what a caller's batch can have.
func (c *Command) Append(other *Command) {
	c.Key = other.Key
	for _, d := range other.Deletions {
		d.After += len(c.Records)
		c.Deletions = append(c.Deletions, d)
	}
	for i := range other.Records {
		c.Add(other.Records[i], *other.optionsOf(i))
	}
}

// Reset empties the command, and keeps its memory unless it is large.
func (c *Command) Reset() {
	if len(c.Records) > keptRecords || c.decoded != nil {
		*c = Command{}
		return
	}
	clear(c.Records)
	clear(c.Options)
	*c = Command{Records: c.Records[:0], Options: c.Options[:0]}
}

// Empty reports whether the command asks for nothing.
func (c *Command) Empty() bool {
	return len(c.Records)+len(c.Deletions)+len(c.Resolves) == 0 && c.Txn == nil && c.Key.IsZero() && c.RollPast == 0
}

// AlreadyAccepted reports whether the command's messages were accepted earlier, so that nothing about them is
// a reason to refuse it now.
func (c *Command) AlreadyAccepted() bool {
	return len(c.Resolves) > 0 || c.Txn != nil && c.Txn.Kind == commitlog.KindCommit
}

// AddsData reports whether the command brings in new messages, which the store's cap may refuse.
func (c *Command) AddsData() bool {
	for i := range c.Records {
		if c.Records[i].Kind == commitlog.KindMessage {
			return !c.AlreadyAccepted()
		}
	}
	return false
}

// FreesSpace reports whether the command has only marks, settings and deletions of cursors, which may free a full disk.
func (c *Command) FreesSpace() bool {
	for i := range c.Records {
		r := &c.Records[i]
		if r.Kind == commitlog.KindMessage || r.Kind == commitlog.KindCursor && r.Offset != cursors.None {
			return false
		}
	}
	return true
}

// joinableBytes is the size up to which a command gains by sharing its write with others.
const joinableBytes = 32 << 10

// Joinable reports whether the command is small, and has only messages and moves. A Batch keeps track of all that those
// do, so it can decide one such command after another before any is applied.
func (c *Command) Joinable() bool {
	bytes := 0
	for i := range c.Records {
		r := &c.Records[i]
		bytes += r.EncodedBytes()
		if r.Kind != commitlog.KindMessage && r.Kind != commitlog.KindCursor || bytes > joinableBytes {
			return false
		}
	}
	return !c.hasOptions()
}

// messages counts the command's messages.
func (c *Command) messages() (n int) {
	for i := range c.Records {
		if c.Records[i].Kind == commitlog.KindMessage {
			n++
		}
	}
	return n
}

var noOptions WriteOptions

// optionsOf returns the options of a record, which the caller must not change.
func (c *Command) optionsOf(i int) *WriteOptions {
	if len(c.Options) == 0 {
		return &noOptions
	}
	return &c.Options[i]
}

// prepared returns the record that holds one of a command's until its transaction commits.
func prepared(r commitlog.Record, t *WriteOptions) commitlog.Record {
	options := wire.Buffer(nil).Int(int64(r.Kind)).Int(int64(r.Offset)).Bool(t.Scheduled).Bool(t.Forward)
	options = options.Text(string(t.encodeKey()))
	r.Envelope = pending.Envelope{Due: t.Due, Queue: r.Queue, Options: options}.Encode()
	r.Kind = commitlog.KindPrepared
	r.Queue = pending.Prepared
	return r
}

// Released returns what a scheduled or a prepared record asks for. It shares the record's bytes.
func Released(stored *commitlog.Record) (r commitlog.Record, t WriteOptions) {
	envelope := pending.EnvelopeOf(stored)
	r = *stored
	r.Kind = commitlog.KindMessage
	r.Queue = envelope.Queue
	r.Offset = 0
	r.Envelope = nil
	if stored.Kind != commitlog.KindPrepared {
		r.Envelope = pending.ReleaseKey(stored.Offset, stored.StoredAt)
		return r, t
	}
	options := wire.Read(envelope.Options)
	if commitlog.Kind(options.Int()) == commitlog.KindCursor {
		r.Kind = commitlog.KindCursor
	}
	r.Offset = commitlog.Offset(options.Int())
	t.Due = envelope.Due
	t.Scheduled = options.Bool()
	t.Forward = options.Bool()
	t.decodeKey(options.Bytes())
	return r, t
}
