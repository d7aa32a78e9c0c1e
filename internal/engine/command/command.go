// Package command is what a writer asks for, and how that is decided.
//
// A command becomes one atomic batch of records, or none. The outcome depends on the command, one
// reading of the clock and what the log says so far, and on nothing physical, so replicas that are
// given the same commands come to the same.
package command

import (
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/wire"
)

// ErrOutdated refuses a command that was worked out from a state that has changed since. Whoever
// made it looks again.
var ErrOutdated = errors.New("the store has changed since the command was planned")

// A Receipt says where a message went.
type Receipt = dedupe.Receipt

// A Command is a request for one atomic batch. Deciding leaves it as it is.
type Command struct {
	// Records are messages that have passed package limits, moves of cursors, settings, marks, and the
	// replacements that amend.go describes.
	Records []commitlog.Record
	// Terms has an element for each record, or none if all would be zero.
	Terms []WriteOptions
	// Key makes the whole command idempotent.
	Key dedupe.Key

	// Resolves is scheduled messages that end with the command, by release or by cancelling. It is
	// outdated if one has ended already, or if the clock has not reached NotBefore.
	Resolves  compaction.Ranges
	NotBefore *commitlog.Time

	// Txn, if set, makes the records a transaction's.
	Txn *TxnOp

	// Settings, if set, is the position at which the settings must last have changed.
	Settings *commitlog.Position
	// RollPast asks the copies of a store for a new segment, if theirs has a record before a position.
	RollPast commitlog.Position
	// Order is set once a cluster has given the command its place.
	Order *Order
}

// WriteOptions say how one record of a command is to be stored.
type WriteOptions struct {
	Key dedupe.Key // of a message

	// Expect is the queue's next offset for a message, and the cursor's offset for a move.
	Expect  commitlog.Offset
	Expects bool
	Skips   bool // a message may find the next offset lower than Expect, and leaves a gap

	Due       commitlog.Time
	Scheduled bool

	Forward bool // a move does nothing unless the cursor gains by it
}

// A TxnOp prepares, commits or aborts a transaction.
type TxnOp struct {
	Kind commitlog.Kind // KindBegin, KindCommit or KindAbort
	Name string

	// Timeout and Asks are for a begin: see pending.Transaction.
	Timeout     time.Duration
	HasResolver bool

	// Serial is the begin record that a commit or an abort is meant for, or AnySerial. A commit
	// carries that transaction's records, so for AnySerial it can only repeat an earlier one.
	Serial commitlog.Offset
}

// AnySerial is the Serial of a Step that goes by the name alone.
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

// Add appends a record.
func (c *Command) Add(r commitlog.Record, t WriteOptions) {
	if t != (WriteOptions{}) || len(c.Terms) > 0 {
		c.Terms = append(append(c.Terms, make([]WriteOptions, len(c.Records)-len(c.Terms))...), t)
	}
	c.Records = append(c.Records, r)
}

// Reset empties the command, and keeps its memory.
func (c *Command) Reset() {
	clear(c.Records)
	*c = Command{Records: c.Records[:0], Terms: c.Terms[:0]}
}

// Empty reports whether the command asks for nothing.
func (c *Command) Empty() bool {
	return len(c.Records) == 0 && len(c.Resolves) == 0 && c.Txn == nil && c.Key.IsZero() && c.RollPast == 0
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

// FreesSpace reports whether the command is only marks and settings, which may free a full disk.
func (c *Command) FreesSpace() bool {
	for i := range c.Records {
		if r := &c.Records[i]; r.Kind == commitlog.KindMessage || r.Kind == commitlog.KindCursor && r.Offset != cursors.None {
			return false
		}
	}
	return true
}

func (c *Command) messages() (n int) {
	for i := range c.Records {
		if c.Records[i].Kind == commitlog.KindMessage {
			n++
		}
	}
	return n
}

var noTerms WriteOptions

func (c *Command) terms(i int) *WriteOptions {
	if len(c.Terms) == 0 {
		return &noTerms
	}
	return &c.Terms[i]
}

// prepared returns the record that holds one of a command's until its transaction commits.
func prepared(r commitlog.Record, t *WriteOptions) commitlog.Record {
	var key string
	if !t.Key.IsZero() {
		key = string(t.Key[:])
	}
	terms := wire.Buffer(nil).Int(int64(r.Kind)).Int(int64(r.Offset)).Bool(t.Scheduled).Bool(t.Forward).Text(key)
	r.Envelope = pending.Envelope{Due: t.Due, Queue: r.Queue, Terms: terms}.Encode()
	r.Kind, r.Queue = commitlog.KindPrepared, pending.Prepared
	return r
}

// Released returns what a scheduled or a prepared record asks for. It shares the record's bytes.
func Released(held *commitlog.Record) (r commitlog.Record, t WriteOptions) {
	envelope := pending.EnvelopeOf(held)
	r = *held
	r.Kind, r.Queue, r.Offset, r.Envelope = commitlog.KindMessage, envelope.Queue, 0, nil
	if held.Kind == commitlog.KindPrepared {
		terms := wire.Read(envelope.Terms)
		if commitlog.Kind(terms.Int()) == commitlog.KindCursor {
			r.Kind = commitlog.KindCursor
		}
		r.Offset, t.Due, t.Scheduled, t.Forward = commitlog.Offset(terms.Int()), envelope.Due, terms.Bool(), terms.Bool()
		copy(t.Key[:], terms.Bytes())
	}
	return r, t
}
