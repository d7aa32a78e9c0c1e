// Package dedupe is the records that remember what a write with a dedupe key returned.
//
// They lie in an internal queue for each topic, where the index file finds them and retention trims
// them when the window has passed. They hold nothing of the message but its place, and only a digest
// of the key, so they can outlive an erasure.
package dedupe

import (
	"crypto/sha256"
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

// A Receipt says where a message went.
type Receipt struct {
	Queue     commitlog.QueueName
	Offset    commitlog.Offset // in the queue or, if the message is scheduled, among those
	StoredAt  commitlog.Stamp
	Scheduled bool
	Duplicate bool // an earlier write has stored it
}

// RunBytes bounds what Body takes for neighbouring receipts in one queue, besides its name.
const RunBytes = 32

// Body encodes receipts for a record that is stored at a time, as runs of neighbours.
func Body(receipts []Receipt, now commitlog.Stamp) []byte {
	b := wire.Buffer{}
	for len(receipts) > 0 {
		first, n := receipts[0], 1
		for next := first; n < len(receipts); n++ {
			if next.Offset++; receipts[n] != next {
				break
			}
		}
		b = b.Text(string(first.Queue)).Int(int64(first.Offset)).Int(int64(n)).Int(int64(now - first.StoredAt)).Bool(first.Scheduled)
		receipts = receipts[n:]
	}
	return b
}

// AppendReceipts adds to dst what a record remembers, marked as duplicates.
func AppendReceipts(dst []Receipt, record *commitlog.Record) []Receipt {
	room := int64(limits.BatchMessages)
	for r := wire.Read(record.Body); len(r.Rest()) > 0; {
		next := Receipt{Queue: commitlog.QueueName(r.Text()), Offset: commitlog.Offset(r.Count(math.MaxInt64 - limits.BatchMessages)), Duplicate: true}
		n := r.Count(room)
		next.StoredAt, next.Scheduled = record.StoredAt-commitlog.Stamp(r.Int()), r.Bool()
		for room -= n; n > 0 && r.OK(); n-- {
			dst = append(dst, next)
			next.Offset++
		}
	}
	return dst
}
