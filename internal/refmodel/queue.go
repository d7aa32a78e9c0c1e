package refmodel

import (
	"cmp"
	"context"
	"slices"

	"github.com/braidlog/braid"
)

// A Queue is the model of one queue. The zero value is a queue that has had no message.
type Queue[M Message] struct {
	// Messages are in the order of their offsets. No method changes an element of the slice, so a test can try
	// several histories from one state by way of Clone.
	Messages []M
	Start    braid.Offset // the queue has been trimmed below this offset
	Next     braid.Offset // the offset of the next message; Start <= Next
}

// Clone returns a queue that changes independently of q. The two share the messages themselves.
func (q *Queue[M]) Clone() *Queue[M] {
	return &Queue[M]{Messages: slices.Clip(q.Messages), Start: q.Start, Next: q.Next}
}

// Add appends a message, whose offset must be at least Next.
func (q *Queue[M]) Add(m M) {
	q.Messages = append(q.Messages, m)
	q.Next = m.entry().Offset + 1
}

// Remove removes the messages that match, and returns them.
func (q *Queue[M]) Remove(match func(M) bool) (removed []M) {
	var kept []M
	for _, m := range q.Messages {
		if match(m) {
			removed = append(removed, m)
		} else {
			kept = append(kept, m)
		}
	}
	q.Messages = kept
	return removed
}

// RemoveWithOlderVersions removes the messages that match and every earlier message with one of their keys, and
// returns them. A compacted topic deletes in this way, or a deletion would uncover an old value.
func (q *Queue[M]) RemoveWithOlderVersions(match func(M) bool) []M {
	ends := map[string]braid.Offset{}
	for _, m := range q.Messages {
		if e := m.entry(); e.HasKey && match(m) {
			ends[e.Key] = e.Offset + 1
		}
	}
	return q.Remove(func(m M) bool {
		e := m.entry()
		return match(m) || e.HasKey && e.Offset < ends[e.Key]
	})
}

// Compact removes each message whose key a later message has too, and returns them. It leaves tombstones.
func (q *Queue[M]) Compact() []M {
	last := map[string]braid.Offset{}
	for _, m := range q.Messages {
		if e := m.entry(); e.HasKey {
			last[e.Key] = e.Offset
		}
	}
	return q.Remove(func(m M) bool {
		e := m.entry()
		return e.HasKey && e.Offset != last[e.Key]
	})
}

// Delete applies a deletion as a topic does that is compacted or not, and returns the messages removed.
func (q *Queue[M]) Delete(d Deletion, compacted bool) []M {
	covered := func(m M) bool { return d.Covers(m.entry()) }
	switch {
	case d.Kind == DeleteBefore:
		q.Start = max(q.Start, min(d.Offset, q.Next))
	case d.Kind == DeleteQueue:
		q.Start = q.Next
	case compacted:
		return q.RemoveWithOlderVersions(covered)
	}
	return q.Remove(covered)
}

// search returns the index of the first message at or after an offset, and whether one is at it.
func (q *Queue[M]) search(offset braid.Offset) (int, bool) {
	return slices.BinarySearchFunc(q.Messages, offset, func(m M, offset braid.Offset) int {
		return cmp.Compare(m.entry().Offset, offset)
	})
}

// Find returns the message at an offset, or else nil.
func (q *Queue[M]) Find(offset braid.Offset) (m M, found bool) {
	i, found := q.search(offset)
	if !found {
		return m, false
	}
	return q.Messages[i], true
}

// Newest returns the last message with a key, which may be a tombstone, or else nil.
func (q *Queue[M]) Newest(key string) (m M, found bool) {
	for _, m := range slices.Backward(q.Messages) {
		if m.entry().keyIs(key) {
			return m, true
		}
	}
	return m, false
}

// Info returns what [braid.Queue.Info] must say of the queue, given its name.
func (q *Queue[M]) Info(name QueueName) braid.QueueInfo {
	n := len(q.Messages)
	info := braid.QueueInfo{Topic: name.Topic, Queue: name.Queue, First: q.Next, Next: q.Next, Messages: int64(n)}
	if n > 0 {
		info.First = q.Messages[0].entry().Offset
		info.LastTime = q.Messages[n-1].entry().Time
	}
	return info
}

// A DeletionKind is a way to delete messages from a queue.
type DeletionKind int

// Each kind stands for the method of [braid.Queue] with its name. DeleteQueue stands for Delete.
const (
	DeleteKey DeletionKind = iota
	DeleteLookupKey
	DeleteAt
	DeleteBefore
	DeleteQueue
)

// A Deletion is one call that deletes from a queue. A test gives it to both the store and the model.
type Deletion struct {
	Kind   DeletionKind
	Key    string       // for DeleteKey and DeleteLookupKey
	Offset braid.Offset // for DeleteAt and DeleteBefore
}

// Covers reports whether the deletion names a message of its queue.
func (d Deletion) Covers(e *Entry) bool {
	switch d.Kind {
	case DeleteKey:
		return e.keyIs(d.Key)
	case DeleteLookupKey:
		return slices.Contains(e.LookupKeys, d.Key)
	case DeleteAt:
		return e.Offset == d.Offset
	case DeleteBefore:
		return e.Offset < d.Offset
	}
	return true
}

// Counts reports whether the call returns the number of messages that it deleted.
func (d Deletion) Counts() bool { return d.Kind != DeleteBefore && d.Kind != DeleteQueue }

// Call makes the call on a store's queue. It returns 0 messages for a call that does not count them.
func (d Deletion) Call(ctx context.Context, q *braid.Queue) (deleted int64, err error) {
	switch d.Kind {
	case DeleteKey:
		return q.DeleteKey(ctx, []byte(d.Key))
	case DeleteLookupKey:
		return q.DeleteLookupKey(ctx, []byte(d.Key))
	case DeleteAt:
		return q.DeleteAt(ctx, d.Offset)
	case DeleteBefore:
		return 0, q.DeleteBefore(ctx, d.Offset)
	}
	return 0, q.Delete(ctx)
}
