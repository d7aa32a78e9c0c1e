package commitlog

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"
	"sync/atomic"
	"time"
)

// A Position is the address of a byte in the log: its segment's base plus its file offset.
type Position int64

// An AtomicPosition is a Position that is safe for concurrent use.
type AtomicPosition struct{ value atomic.Int64 }

// Load returns the position.
func (p *AtomicPosition) Load() Position { return Position(p.value.Load()) }

// Store sets the position.
func (p *AtomicPosition) Store(to Position) { p.value.Store(int64(to)) }

// Origin is the position of a log's first record.
const Origin Position = segmentHeaderBytes

// positionLimit lies past any log, and leaves room to add a size without overflow.
const positionLimit Position = 1 << 62

// An Offset is a message's number in its queue.
type Offset int64

// A StoreID is a store's random identity. It salts every checksum and keys every hash.
type StoreID [16]byte

// Halves returns the identity as two integers.
func (id StoreID) Halves() (uint64, uint64) {
	return binary.LittleEndian.Uint64(id[:8]), binary.LittleEndian.Uint64(id[8:])
}

// A QueueName is a topic and a queue, joined by a zero byte. Names hold no control characters, so
// QueueNames sort by topic and then by queue.
type QueueName string

// JoinName returns the name of a queue in a topic. With an empty queue, it is the prefix that all
// the topic's queues share.
func JoinName(topic, queue string) QueueName { return QueueName(topic + "\x00" + queue) }

// PastTopic returns a name that sorts after all of a topic's queues, and before any later topic's.
func PastTopic(topic string) QueueName { return QueueName(topic + "\x01") }

// Split returns the topic and the queue.
func (n QueueName) Split() (topic, queue string) {
	i := strings.IndexByte(string(n), 0)
	if i < 0 {
		return string(n), ""
	}
	return string(n[:i]), string(n[i+1:])
}

// Is reports whether the name is that of a queue in a topic.
func (n QueueName) Is(topic, queue string) bool {
	i := len(topic)
	return len(n) == i+1+len(queue) && n[i] == 0 && string(n[:i]) == topic && string(n[i+1:]) == queue
}

// Topic returns the topic.
func (n QueueName) Topic() string {
	topic, _ := n.Split()
	return topic
}

// InternalPrefix starts the names of the queues that the store keeps for itself: cursors, receipts
// and pending records. No user's name can, and all of theirs sort after these.
const InternalPrefix QueueName = "\x01"

// AppliedIndexQueue holds only stubs, one at the end of each batch that a cluster has ordered.
const AppliedIndexQueue = InternalPrefix + "raft\x00"

// FirstUserName is no greater than any name of a user's queue, and greater than all others.
const FirstUserName QueueName = " "

// Internal reports whether the queue is one that the store keeps for itself.
func (n QueueName) Internal() bool { return n != "" && n[0] == InternalPrefix[0] }

// Covers takes n as a scope, which is the start of a topic's name or a whole one with its zero byte,
// and reports whether a user's queue lies in it.
func (n QueueName) Covers(queue QueueName) bool {
	return queue >= FirstUserName && strings.HasPrefix(string(queue), string(n))
}

// Within reports whether a queue is the given one or, if that names none, lies in its topic.
func (n QueueName) Within(given QueueName) bool {
	topic, name := given.Split()
	return n == given || name == "" && n.Topic() == topic
}

// A Time is an instant since the Unix epoch. Nanoseconds in an int64 would end in the year 2262.
type Time struct {
	Sec  int64
	Nsec int32
}

// TimeOf converts from the standard library's form.
func TimeOf(t time.Time) Time { return Time{t.Unix(), int32(t.Nanosecond())} }

// Std converts to the standard library's form, in UTC.
func (t Time) Std() time.Time { return time.Unix(t.Sec, int64(t.Nsec)).UTC() }

// Before reports whether t is earlier than u.
func (t Time) Before(u Time) bool { return t.Sec < u.Sec || t.Sec == u.Sec && t.Nsec < u.Nsec }

// Compare orders times as cmp.Compare does numbers.
func (t Time) Compare(u Time) int {
	return cmp.Or(cmp.Compare(t.Sec, u.Sec), cmp.Compare(t.Nsec, u.Nsec))
}

// A Stamp is a reading of the store's own clock, in nanoseconds since the Unix epoch.
type Stamp int64

// StampOf converts from the standard library's form.
func StampOf(t time.Time) Stamp { return Stamp(t.UnixNano()) }

// Time returns the same instant as a Time.
func (s Stamp) Time() Time {
	if s >= 0 {
		return Time{int64(uint64(s) / 1e9), int32(uint64(s) % 1e9)}
	}
	return TimeOf(time.Unix(0, int64(s)))
}

// Add returns the reading a duration later, or the last one that a Stamp can hold.
func (s Stamp) Add(d time.Duration) Stamp {
	if sum := s + Stamp(d); sum >= s || d < 0 {
		return sum
	}
	return Never
}

// Never is later than any reading of the clock.
const Never Stamp = math.MaxInt64

// EndOffset is an offset that every message lies before.
const EndOffset Offset = math.MaxInt64
