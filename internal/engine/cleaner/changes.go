package cleaner

import (
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// changes is what the cleaner has been told of the log, so that it visits only the queues that have changed or are due.
// A store that has just been opened has told it nothing, and so it starts by visiting them all.
type changes struct {
	expiring agenda   // the users' queues that have retention.ms or queue.idle.ms
	planned  agenda   // the compacted queues, and the store's own
	grown    queueSet // those that have retention.bytes, and have had a message
	marked   queueSet // those that have had a mark since the last survey
	dropped  queueSet // the users' queues that have been deleted, and are in no drop list

	// erasureAskedAt is when the first deletion asked for the erasure that has yet to begin, or zero.
	erasureAskedAt atomic.Int64
}

// Note tells the cleaner of a record that has just been applied. It returns when Expire is due, if the record has
// brought that forward, or else commitlog.Never. It need not be told of messages unless HasPolicy is true.
func (c *Cleaner) Note(r *commitlog.Record, s *settings.View) (expiry commitlog.Stamp) {
	switch {
	case r.Kind == commitlog.KindMessage:
		return c.noteMessage(r, s)
	case r.Kind == commitlog.KindSettings:
		prefix := r.Queue
		if prefix.Topic() == "" {
			prefix = ""
		} else {
			c.planned.add(dedupe.QueueFor(prefix.Topic()), 0)
		}
		c.planned.reconfigure(prefix)
		c.expiring.reconfigure(prefix)
		return 0
	case r.Kind == commitlog.KindTimeline, r.Queue == commitlog.AppliedIndexQueue:
	case r.Kind.Retires(): // The marks of its queues are no longer needed.
		c.marked.addAll()
	case r.Kind.Queued():
		c.noteIfPlanned(r, s)
	default:
		c.noteMark(r, s)
		if r.Kind == commitlog.KindStub && !r.Queue.Internal() {
			return c.expireAfter(r, s, settings.QueueIdleMs)
		}
		// Stored times need not be in order, so the queue's new first message may be due sooner than its old one was.
		if r.Kind == commitlog.KindDead && !r.Queue.Internal() && s.For(r.Queue, settings.RetentionMs) != settings.Unlimited {
			c.expiring.add(r.Queue, 0)
			return 0
		}
	}
	return commitlog.Never
}

func (c *Cleaner) noteMessage(r *commitlog.Record, s *settings.View) (expiry commitlog.Stamp) {
	cleanup := s.For(r.Queue, settings.CleanupPolicy)
	if cleanup != settings.Delete {
		c.planned.addFor(r, 0)
	}
	if cleanup == settings.Compact {
		return c.expireAfter(r, s, settings.QueueIdleMs)
	}
	if s.For(r.Queue, settings.RetentionBytes) != settings.Unlimited {
		c.grown.add(r.Queue, r.Position)
	}
	return min(c.expireAfter(r, s, settings.RetentionMs), c.expireAfter(r, s, settings.QueueIdleMs))
}

// expireAfter has a record's queue visited once the time that a setting gives has passed. It returns when, if nothing
// else was due by then.
func (c *Cleaner) expireAfter(r *commitlog.Record, s *settings.View, setting settings.ID) (expiry commitlog.Stamp) {
	if wait := s.For(r.Queue, setting); wait != settings.Unlimited {
		if due := r.StoredAt.Add(wait.Duration()); c.expiring.addFor(r, due) {
			return due
		}
	}
	return commitlog.Never
}

func (c *Cleaner) noteMark(r *commitlog.Record, s *settings.View) {
	c.marked.add(r.Queue, r.Position)
	c.noteIfPlanned(r, s)
	switch {
	case r.Kind == commitlog.KindErase:
		c.erasureAskedAt.CompareAndSwap(0, int64(r.StoredAt))
	case r.Kind == commitlog.KindDrop && !r.Queue.Internal():
		c.dropped.add(r.Queue, r.Position)
	}
}

// noteIfPlanned has the next round visit a record's queue, if rounds apply that queue's policy.
func (c *Cleaner) noteIfPlanned(r *commitlog.Record, s *settings.View) {
	compacted := r.Queue >= commitlog.FirstUserName && s.For(r.Queue, settings.CleanupPolicy) != settings.Delete
	if compacted || r.Queue == cursors.Queue || isReceipts(r.Queue) {
		c.planned.addFor(r, 0)
	}
}

// forget has all queues visited again, after the log has been replaced.
func (ch *changes) forget() {
	ch.expiring.forget()
	ch.planned.forget()
	ch.marked.addAll()
	ch.dropped.addAll()
}
