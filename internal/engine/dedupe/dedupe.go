// Package dedupe defines the records that remember what a write with a dedupe key returned. Package command checks
// keys against them.
//
// The records lie in an internal queue for each topic, where the index file finds them and retention trims them once
// the window has passed. They hold nothing of a message but its place, and only a digest of its key, so they may
// outlive an erasure. An erasure replaces those that name a deleted queue.
//
// A message whose key is its dedupe key mostly needs no such record: while it is alive, it stands for its own.
package dedupe

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/wire"
)

// Queues starts the names of the queues of receipts. By itself it is the queue of those that belong
// to no one topic: the receipts of batches and transactions.
const Queues = commitlog.InternalPrefix + "receipts\x00"

// QueueFor returns the queue that holds a topic's receipts.
func QueueFor(topic string) commitlog.QueueName { return Queues + commitlog.QueueName(topic) }

// TopicOf is the inverse of QueueFor.
func TopicOf(queue commitlog.QueueName) string { return string(queue[len(Queues):]) }

// A Key is a dedupe key and what it applies to, as the start of their SHA-256. Zero is no key.
type Key [16]byte

// IsZero reports whether there is no key.
func (k Key) IsZero() bool { return k == Key{} }

func keyOf(scope, key string) Key {
	var buf [128]byte
	sum := sha256.Sum256(append(wire.Buffer(buf[:0]).Text(scope), key...))
	return Key(sum[:len(Key{})])
}

// InQueue returns the key of a message.
func InQueue(queue commitlog.QueueName, key string) Key { return keyOf(string(queue), key) }

// OfBatch returns the key of a whole batch.
func OfBatch(key string) Key { return keyOf("batch", key) }

// OfTransaction returns the key under which a transaction's outcome is kept.
func OfTransaction(name string) Key { return keyOf("transaction", name) }

// A TopicDigest stands for a topic in a receipt that may not hold its name.
type TopicDigest uint32

// DigestOf returns a topic's digest, which is not zero.
func DigestOf(topic string) TopicDigest {
	key := keyOf("topic", topic)
	return max(TopicDigest(binary.LittleEndian.Uint32(key[:])), 1)
}

// A Receipt says where a message went.
type Receipt struct {
	// Queue is empty if Deleted is set. It is also left out of the record for one message that is not scheduled,
	// whose key covers the name.
	Queue     commitlog.QueueName
	Offset    commitlog.Offset // in the queue or, if the message is scheduled, among the scheduled ones
	StoredAt  commitlog.Stamp
	Scheduled bool
	Duplicate bool // an earlier write has stored it
	// Deleted says that the message was deleted before its transaction committed, or that its queue has been.
	Deleted bool
	// Topic lets the deletion of a topic find the receipt once it is Deleted. It is zero after that deletion,
	// and for a message that was never stored.
	Topic TopicDigest
}

// WithoutNames returns the receipt as it is kept once its queue has been deleted and erased.
func (r Receipt) WithoutNames() Receipt {
	r.Topic = DigestOf(r.Queue.Topic())
	r.Queue = ""
	r.Deleted = true
	return r
}

// Forget returns the receipt as it is kept once its topic has been deleted.
func (r Receipt) Forget() Receipt {
	r.Queue = ""
	r.Topic = 0
	r.Deleted = true
	return r
}

// Forgotten reports whether the message no longer counts as stored, so that its key lets it be stored again.
func (r Receipt) Forgotten() bool { return r.Deleted && r.Topic == 0 }

// Since returns when the window of a record of receipts began. That is its stored time, unless it replaces another
// record, whose beginning it then carries as its own time.
func Since(record *commitlog.Record) commitlog.Stamp {
	if record.OwnTime {
		return commitlog.StampOf(record.Time.Std())
	}
	return record.StoredAt
}

// RunBytes bounds what Body takes for neighbouring receipts in one queue, besides its name.
const RunBytes = 32

// The flags of a run.
const (
	runScheduled = 1 << iota
	runDeleted   // It has no name, and a topic's digest follows.
	runResumes   // It is in the last queue that a run has named, so that deletions do not multiply the names.
	runFlags     = runScheduled | runDeleted | runResumes
)

// Body encodes receipts for a record whose window begins at a time, as runs of neighbours.
func Body(receipts []Receipt, since commitlog.Stamp) []byte {
	b := wire.Buffer{}
	var named commitlog.QueueName
	var afterDeleted bool
	for len(receipts) > 0 {
		first, n := receipts[0], runLength(receipts)
		name, flags := first.Queue, int64(0)
		switch {
		case first.Deleted:
			flags = runDeleted
		case afterDeleted && name == named:
			name = ""
			flags = runResumes
		default:
			named = name
		}
		if first.Scheduled {
			flags |= runScheduled
		}
		b = b.Text(string(name)).Int(int64(first.Offset)).Int(int64(n)).Int(int64(since - first.StoredAt)).Int(flags)
		if first.Deleted {
			b = b.Int(int64(first.Topic))
		}
		afterDeleted = first.Deleted
		receipts = receipts[n:]
	}
	return b
}

// runLength returns how many of the first receipts differ only in that their offsets count up.
func runLength(receipts []Receipt) int {
	next := receipts[0]
	for n := 1; n < len(receipts); n++ {
		next.Offset++
		if receipts[n] != next {
			return n
		}
	}
	return len(receipts)
}

// AppendReceipts adds to dst what a record remembers, marked as duplicates.
func AppendReceipts(dst []Receipt, record *commitlog.Record) []Receipt {
	room, since := int64(limits.BatchMessages), Since(record)
	var named commitlog.QueueName
	for r := wire.Read(record.Body); len(r.Rest()) > 0; {
		next := Receipt{Duplicate: true}
		next.Queue = commitlog.QueueName(r.Text())
		next.Offset = commitlog.Offset(r.Count(math.MaxInt64 - limits.BatchMessages))
		n := r.Count(room)
		next.StoredAt = since - commitlog.Stamp(r.Int())
		flags := r.Count(runFlags)
		next.Scheduled = flags&runScheduled != 0
		switch {
		case flags&runDeleted != 0:
			next.Deleted = true
			next.Topic = TopicDigest(r.Count(math.MaxUint32))
		case flags&runResumes != 0:
			next.Queue = named
		default:
			named = next.Queue
		}
		room -= n
		for ; n > 0 && r.OK(); n-- {
			dst = append(dst, next)
			next.Offset++
		}
	}
	return dst
}
