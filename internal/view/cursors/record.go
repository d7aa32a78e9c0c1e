// Package cursors defines the records that keep each group's place in each queue, and the view that
// finds and lists them.
//
// The records lie in one internal queue, which the cleaner compacts by key like any other. So the
// disk that they take follows the number of cursors, and not of commits.
package cursors

import (
	"cmp"
	"math"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/wire"
)

// Queue holds the cursors' records.
const Queue = commitlog.InternalPrefix + "cursors\x00"

// None is the offset of a cursor that has never been committed, or has been deleted.
const None commitlog.Offset = -1

// An ID names a cursor.
type ID struct {
	Group string
	Queue commitlog.QueueName
}

// Key returns the key of the cursor's records.
func (id ID) Key() string { return id.Group + "\x00" + string(id.Queue) }

// IDOf is the inverse of ID.Key.
func IDOf(key string) ID {
	group, queue, _ := strings.Cut(key, "\x00")
	return ID{group, commitlog.QueueName(queue)}
}

// MaxAttempts is the highest count of attempts that a cursor can hold.
const MaxAttempts = 1<<attemptBits - 1

// A Retry is the failures of the message that a cursor stands on. It is zero if there are none.
type Retry struct {
	Attempts int
	At       commitlog.Stamp // of the next attempt
	Cause    string          // of the last failure
}

// A Holder is a reader that may be ahead of its cursor. The numbers are part of the format.
type Holder uint8

// An application's own commit leaves a cursor held by Nobody. So it changes a cursor that is held even
// if the offset stays the same, and the holder's next commit is refused.
const (
	Nobody Holder = 0
	// Worker is a consumer group's worker, for the length of one turn.
	Worker Holder = 1
	// Loop is a loop that follows the cursor. The claim stays when the loop ends.
	Loop Holder = 2
)

// A Claim says who reads on from a cursor. A worker's claim that outlasts its process shows which
// messages were in flight when that stopped.
type Claim struct {
	Holder Holder
	// Until is the offset below which a worker may have given messages to its handler.
	Until commitlog.Offset
	// Overlaps is how often the process has stopped while one of those, which was meant to be handled
	// alone, ran beside other handlers.
	Overlaps int
}

// A Value is what a record says of a cursor.
type Value struct {
	Offset commitlog.Offset // the next to be read, or None
	Retry
	Claim
}

// A State is the part of a Value that the view holds, and so that a move can depend on.
type State struct {
	Offset   commitlog.Offset
	Attempts int
	Holder   Holder
}

// State returns the value's state.
func (v Value) State() State { return State{v.Offset, v.Attempts, v.Holder} }

// Body encodes the value. That of a deleted cursor is a tombstone.
func (v Value) Body() []byte {
	if v.Offset == None {
		return nil
	}
	b := wire.Buffer(nil).Int(int64(v.Offset))
	if v.Attempts > 0 || v.Holder != Nobody {
		b = b.Int(int64(v.Attempts)).Int(int64(v.At)).Text(v.Cause)
	}
	if v.Holder != Nobody {
		b = b.Int(int64(v.Holder)).Int(int64(v.Until)).Int(int64(v.Overlaps))
	}
	return b
}

// ValueOf is the inverse of Value.Body. A body that is malformed has passed its checksum, and so is
// forged; it deletes the cursor.
func ValueOf(body []byte) Value {
	r := wire.Read(body)
	v := Value{Offset: commitlog.Offset(r.Count(math.MaxInt64))}
	if len(r.Rest()) > 0 {
		v.Retry = Retry{int(r.Count(MaxAttempts)), commitlog.Stamp(r.Int()), r.Text()}
	}
	if len(r.Rest()) > 0 {
		v.Claim = Claim{Holder(r.Count(int64(Loop))), commitlog.Offset(r.Count(math.MaxInt64)), int(r.Count(math.MaxInt32))}
	}
	if !r.OK() {
		return Value{Offset: None}
	}
	return v
}

// A Join is how a cursor came into being. Each of its later records carries that in its envelope, the tombstone
// included, so compaction loses nothing that an inbox needs.
type Join struct {
	// At is the position of the cursor's last record in the batch that has made it. Zero stands for the record at hand.
	At   commitlog.Position
	From commitlog.Offset // the cursor's first offset
}

// joinOf returns the Join of a record that gives its cursor an offset.
func joinOf(r *commitlog.Record, offset commitlog.Offset) Join {
	envelope := wire.Read(r.Envelope)
	j := Join{commitlog.Position(envelope.Count(int64(r.Position))), commitlog.Offset(envelope.Count(math.MaxInt64))}
	if !envelope.OK() {
		return Join{r.Position, offset}
	}
	return Join{cmp.Or(j.At, r.Position), j.From}
}

// Record returns the record that gives a cursor a value.
func Record(id ID, v Value, joined Join) commitlog.Record {
	r := commitlog.Record{Kind: commitlog.KindCursor, Queue: Queue, Key: []byte(id.Key()), Body: v.Body()}
	implied := joined.At == 0 && (joined.From == v.Offset || v.Offset == None)
	if !implied && joined.From != None {
		r.Envelope = wire.Buffer(nil).Int(int64(joined.At)).Int(int64(joined.From))
	}
	return r
}
