package braid

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/cleaner"
)

// cleaner returns what carries out a deletion, once its arguments have passed.
func (q *Queue) cleaner(ctx context.Context, keys ...[]byte) (*cleaner.Cleaner, error) {
	if err := q.checkKeys(keys...); err != nil {
		return nil, err
	}
	return q.engine.Cleaner(ctx)
}

// DeleteTopic deletes each of a topic's queues as [Queue.Delete] does, forgets its dedupe keys, and resets
// its settings. A batch with a dedupe key that went to other topics too stays a duplicate for those alone.
// It takes 65,536 queues and cursors at a time, so after a failure, call it again.
func (s *Store) DeleteTopic(ctx context.Context, topic string) error {
	c, err := s.wholeTopic(topic).cleaner(ctx)
	if err != nil {
		return err
	}
	return c.DropTopic(ctx, topic)
}

// Delete deletes the queue's messages, their dead letters, its cursors, and all that is scheduled for it or
// that an open transaction holds for it. It takes the queue off the list, and with it each dead-letter queue of
// its name that is then empty. If it is appended to again, its offsets go on from where they were, and its
// dedupe keys still count.
//
// Like every deletion, it is acknowledged as an append is, and from then on no query finds the
// messages. Their bytes stay in the store's files until the cleaner reclaims them, or [Store.Erase];
// the setting erase.on.delete has every deletion followed by an erasure in the background.
func (q *Queue) Delete(ctx context.Context) error {
	c, err := q.cleaner(ctx)
	if err != nil {
		return err
	}
	return c.DropQueue(ctx, q.name)
}

// DeleteBefore trims the queue's start: it deletes the messages whose offsets are below the given
// one. [End], or any offset past the last, empties the queue.
// A reader that has not come that far gets [ErrTrimmed]. Like retention, it leaves dead letters alone. In a
// compacted topic it leaves a tombstone too, while that hides an older value in another queue.
func (q *Queue) DeleteBefore(ctx context.Context, offset Offset) error {
	c, err := q.cleaner(ctx)
	if err != nil {
		return err
	}
	if err := offset.check(); err != nil {
		return err
	}
	return c.Trim(ctx, q.name, commitlog.Offset(offset))
}

// DeleteAt deletes the message at an offset, if there is one, and returns how many it deleted. In a
// compacted topic, the versions that the message has superseded go with it. Their dead letters go too, and
// are not counted, even if the message itself has expired.
func (q *Queue) DeleteAt(ctx context.Context, offset Offset) (deleted int64, err error) {
	c, err := q.cleaner(ctx)
	if err != nil {
		return 0, err
	}
	if err := offset.checkExact(); err != nil {
		return 0, err
	}
	return c.DeleteAt(ctx, q.name, commitlog.Offset(offset))
}

// DeleteKey deletes, atomically, every message in the queue that has this key, and returns how many.
// That includes tombstones, scheduled messages and those in open transactions. Dead letters go as for
// [Queue.DeleteAt]. It leaves no tombstone: to notify the queue's readers, append one instead.
func (q *Queue) DeleteKey(ctx context.Context, key []byte) (deleted int64, err error) {
	c, err := q.cleaner(ctx, key)
	if err != nil {
		return 0, err
	}
	return c.DeleteKey(ctx, q.name, key)
}

// DeleteLookupKey is [Queue.DeleteKey] for the messages that carry a lookup key. In a compacted topic, the
// versions that they have superseded go with them.
func (q *Queue) DeleteLookupKey(ctx context.Context, key []byte) (deleted int64, err error) {
	c, err := q.cleaner(ctx, key)
	if err != nil {
		return 0, err
	}
	return c.DeleteLookupKey(ctx, q.name, key)
}

// DeleteKey is [Queue.DeleteKey] in all of a topic's queues.
func (s *Store) DeleteKey(ctx context.Context, topic string, key []byte) (deleted int64, err error) {
	return s.wholeTopic(topic).DeleteKey(ctx, key)
}

// DeleteLookupKey is [Queue.DeleteLookupKey] in all of a topic's queues.
func (s *Store) DeleteLookupKey(ctx context.Context, topic string, key []byte) (deleted int64, err error) {
	return s.wholeTopic(topic).DeleteLookupKey(ctx, key)
}

// Compact does now what the background cleaner does in time, whatever the dirty ratio and without its throttle. It
// applies compaction and retention to a topic or, if that is empty, to all, and then reclaims the space of every dead
// message in the store. It also seals the active segment, sorts the log by queue, and joins the indexes' files, which
// makes queries a little faster. It keeps to min.compaction.lag.ms and delete.retention.ms. It takes the clock to be
// right, and so ends a hold after a leap, as Erase does: see [Stats.ExpiryHold].
func (s *Store) Compact(ctx context.Context, topic string) error {
	prefix, err := topicOrAll(topic)
	if err != nil {
		return err
	}
	return s.engine().Do(ctx, engine.Job{Kind: engine.CompactJob, Prefix: prefix})
}

// Erase returns once no body, key, header or lookup key of a message that has been deleted, has
// expired or has been superseded in a compacted topic is in the store's files or cache, unless a live
// message holds it too. Not even min.compaction.lag.ms holds it back. The names of deleted topics, queues and
// cursors go too, unless something live uses them, and so does what [Repair] has set aside. It leaves a diverged
// log that a cluster's node has set aside, erases all else, and then fails with an error that names that log.
// docs/cleaning.md says what it cannot reach.
//
// It rewrites each file that holds a dead message, so call it once after many deletions. If it is
// interrupted, the store goes on with it in the background, after the next Open if need be.
func (s *Store) Erase(ctx context.Context) error {
	return s.engine().Do(ctx, engine.Job{Kind: engine.EraseJob})
}
