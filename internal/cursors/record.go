// Package cursors is the records that keep each group's place in each queue, and the view that
// finds and lists them.
//
// The records lie in one internal queue, which the cleaner compacts by key like any other. So the
// disk that they take follows the number of cursors, and not of commits.
package cursors

import (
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

// A Retry is the failures of the message that a cursor stands on. It is zero if there are none.
type Retry struct {
	Attempts int
	At       commitlog.Stamp // of the next attempt
	Cause    string          // of the last failure
}

// A Value is what a record says of a cursor.
type Value struct {
	Offset commitlog.Offset // the next to be read, or None
	Retry
}

// Body encodes the value. That of a deleted cursor is a tombstone.
func (v Value) Body() []byte {
	if v.Offset == None {
		return nil
	}
	b := wire.Buffer(nil).Int(int64(v.Offset))
	if v.Attempts > 0 {
		b = b.Int(int64(v.Attempts)).Int(int64(v.At)).Text(v.Cause)
	}
	return b
}

// ValueOf is the inverse of Value.Body. A body that is malformed has passed its checksum, and so is
// forged; it deletes the cursor.
func ValueOf(body []byte) Value {
	r := wire.Read(body)
	v := Value{Offset: commitlog.Offset(r.Count(math.MaxInt64))}
	if len(r.Rest()) > 0 {
		v.Retry = Retry{int(r.Count(math.MaxInt32)), commitlog.Stamp(r.Int()), r.Text()}
	}
	if !r.OK() {
		return Value{Offset: None}
	}
	return v
}

// Record returns the record that gives a cursor a value.
func Record(id ID, v Value) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindCursor, Queue: Queue, Key: []byte(id.Key()), Body: v.Body()}
}
