package braid

import (
	"math"
	"time"
	"unsafe"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// An Offset is a message's number in its queue. Offsets count up from 0, and one that has become
// durable is never changed or used again.
type Offset int64

const (
	// Start lies before every message of a queue.
	Start Offset = -1
	// End lies after every message of a queue.
	End Offset = math.MaxInt64
	// NoOffset is in the receipt of a scheduled message, which gets its offset when it is released.
	NoOffset Offset = math.MinInt64
)

// check refuses a number that is neither an offset nor one of its bounds.
func (o Offset) check() error {
	switch {
	case o == NoOffset:
		return errs.Invalidf("NoOffset is no place in a queue: " +
			"a scheduled message gets its offset when it is released")
	case o < Start:
		return errs.Invalidf("the offset %d is negative", o)
	}
	return nil
}

// checkExact is check that refuses the bounds too.
func (o Offset) checkExact() error {
	if o == Start || o == End {
		return errs.Invalidf("no message can have the offset %d", o)
	}
	return o.check()
}

// An ID finds one message: see [Store.Get]. It is opaque text, safe in a URL, and stays the same
// for as long as the message exists. It is no secret: it can be decoded to the queue's name.
type ID string

// A Header is a name and a value that travel with a message.
type Header struct {
	Key   string // UTF-8; may repeat within a message
	Value []byte // nil is a null, which is not the same as an empty value
}

// The log's headers are the same in memory, so a list passes for the other kind without a copy.

func headersForLog(headers []Header) []commitlog.Header {
	return unsafe.Slice((*commitlog.Header)(unsafe.SliceData(headers)), len(headers))
}

func headersFromLog(headers []commitlog.Header) []Header {
	return unsafe.Slice((*Header)(unsafe.SliceData(headers)), len(headers))
}

// A Message is what a program appends. Its key, lookup keys, tag, headers and body may come to
// 16 MiB together.
type Message struct {
	// Key is indexed, and is the message's identity for [Queue.Latest]. It is at most 32 KiB. Nil
	// is no key; an empty key is a key.
	Key []byte
	// Body is the content. Nil makes the message a tombstone, which says that its key has no value
	// any more; an empty body is data.
	Body []byte
	// LookupKeys are indexed too, for [Store.Lookup]: an order number, a sender. Each is at most
	// 32 KiB, and there are at most 65,535.
	LookupKeys [][]byte
	// Tag is at most 255 bytes of UTF-8, for [WithTag].
	Tag string
	// Headers keep their order, and names may repeat. There are at most 65,535.
	Headers []Header
	// Time is the producer's time, to the nanosecond, in the years 1 to 9999 and in any order. The
	// zero value, time.Time{}, stands for the stored time, in UTC, in local time or in the zone of any place.
	// (So to store the first instant of the year 1, give it in an unnamed [time.FixedZone].) A topic whose
	// message.timestamp.type is LogAppendTime always takes the stored time.
	Time time.Time
	// ExpiresAt, unless it is zero, is when the message disappears, in the years 1971 to 2261. From that instant of the
	// store's clock no query, count or consumer gives it, and within two seconds it is deleted as by [Queue.DeleteAt].
	ExpiresAt time.Time
}

// lend fills a zero record with the message, as a command for the engine, and shares its bytes. It returns the
// message's size, or why the store cannot take it.
func (m *Message) lend(r *commitlog.Record, queue commitlog.QueueName) (size int, err error) {
	if !m.ExpiresAt.IsZero() {
		if r.Expires, err = limits.Expiry(m.ExpiresAt); err != nil {
			return 0, err
		}
	}
	r.Kind = commitlog.KindMessage
	r.Queue = queue
	r.Key = m.Key
	r.Body = m.Body
	r.LookupKeys = m.LookupKeys
	r.Tag = m.Tag
	r.Headers = headersForLog(m.Headers)
	r.Time = commitlog.TimeOf(m.Time)
	r.OwnTime = limits.TimeGiven(m.Time)
	return limits.Message(r)
}

// A Receipt says where and when a message was stored.
type Receipt struct {
	Topic, Queue string
	Offset       Offset
	StoredAt     time.Time // by the store's clock, in UTC
	// Duplicate says that nothing was written, and that this is the receipt of an earlier write with the
	// same dedupe key.
	Duplicate bool
	// Deleted says that the message is gone, and that the receipt can no longer say where it went: Topic and
	// Queue are empty, Offset is [NoOffset], and there is no ID. [Store.Commit] sets it for a message that was
	// deleted while its transaction was open. A duplicate of a batch or of a commit has it for a message whose
	// queue has since been deleted and erased.
	Deleted bool
	// ScheduledID is set for a scheduled message alone, whose Offset is [NoOffset]. It is for
	// [Store.CancelScheduled]. The message gets another ID when it is released, and [Store.Get] then finds it by both.
	ScheduledID ID
}

// ID returns the message's ID, or the ScheduledID of one that is scheduled. It is empty if Deleted is set.
func (r Receipt) ID() ID {
	if r.Offset == NoOffset {
		return r.ScheduledID
	}
	return idOf(r.Topic, r.Queue, r.Offset, r.StoredAt)
}

// fill sets a zero receipt.
func (r *Receipt) fill(from *dedupe.Receipt) {
	r.Offset = Offset(from.Offset)
	r.StoredAt = time.Unix(0, int64(from.StoredAt)).UTC()
	r.Duplicate = from.Duplicate
	if from.Deleted {
		r.Offset = NoOffset
		r.Deleted = true
		return
	}
	r.Topic, r.Queue = from.Queue.Split()
	if from.Scheduled {
		r.Offset = NoOffset
		r.ScheduledID = scheduledID(from.Queue, from.Offset, from.StoredAt)
	}
}

// A Record is a stored message. Its Time is always set, and in UTC.
type Record struct {
	Message
	Topic, Queue string
	Offset       Offset
	StoredAt     time.Time // by the store's clock, in UTC
}

// ID returns the message's ID.
func (r Record) ID() ID { return idOf(r.Topic, r.Queue, r.Offset, r.StoredAt) }

func idOf(topic, queue string, offset Offset, storedAt time.Time) ID {
	id := query.ID{
		Queue:    commitlog.JoinName(topic, queue),
		Offset:   commitlog.Offset(offset),
		StoredAt: commitlog.StampOf(storedAt),
	}
	return ID(id.String())
}

// scheduledID names a message for a queue by its serial among the scheduled ones.
func scheduledID(queue commitlog.QueueName, serial commitlog.Offset, storedAt commitlog.Stamp) ID {
	return ID(query.ID{Queue: queue, Offset: serial, StoredAt: storedAt, Scheduled: true}.String())
}

// hasExpired reports whether the message has expired since a query found it.
func (r *Record) hasExpired(e *engine.Engine) bool {
	return !r.ExpiresAt.IsZero() && e.HasExpired(&commitlog.Record{Expires: commitlog.StampOf(r.ExpiresAt)})
}

// isSplitFrom reports whether the record's names are the two parts of this very string, by their addresses,
// without reading them.
func (r *Record) isSplitFrom(name commitlog.QueueName) bool {
	n := len(r.Topic)
	return len(name) == n+1+len(r.Queue) && unsafe.StringData(r.Topic) == unsafe.StringData(string(name)) &&
		unsafe.StringData(r.Queue) == unsafe.StringData(string(name[n+1:]))
}

// borrow fills r with a record from the log, and shares its bytes.
func (r *Record) borrow(from *commitlog.Record) {
	if !r.isSplitFrom(from.Queue) { // as it mostly is, in a record that is used again
		r.Topic, r.Queue = from.Queue.Split()
	}
	// Time.Std says the same, but is too long to be inlined.
	r.Time = time.Unix(from.Time.Sec, int64(from.Time.Nsec)).UTC()
	r.Offset = Offset(from.Offset)
	r.StoredAt = time.Unix(0, int64(from.StoredAt)).UTC()
	r.ExpiresAt = time.Time{}
	if from.Expires != 0 {
		r.ExpiresAt = from.Expires.Time().Std()
	}
	r.Key = from.Key
	r.Body = from.Body
	r.Tag = from.Tag
	r.LookupKeys = nil
	r.Headers = nil
	if len(from.LookupKeys) > 0 {
		r.LookupKeys = from.LookupKeys
	}
	if len(from.Headers) > 0 {
		r.Headers = headersFromLog(from.Headers)
	}
}
