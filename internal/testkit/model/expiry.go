package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// hasExpired reports whether a clock has reached a message's own expiry time.
func hasExpired(m *commitlog.Record, now commitlog.Stamp) bool {
	return m.Expires != 0 && m.Expires <= now
}

// supersededByExpired reports whether a message of a compacted topic has a later version that has expired.
func (s *State) supersededByExpired(m *commitlog.Record, now commitlog.Stamp) bool {
	return slices.ContainsFunc(s.Messages, func(later *commitlog.Record) bool {
		return hasExpired(later, now) && supersedes(later, m) && s.Compacts(m.Queue.Topic())
	})
}

// copiesExpiredVersion reports whether a message is the dead letter of one that has gone with an expired version.
func (s *State) copiesExpiredVersion(letter *commitlog.Record, now commitlog.Stamp) bool {
	return slices.ContainsFunc(originals(letter), func(m *commitlog.Record) bool { return s.supersededByExpired(m, now) })
}

// hidden reports whether a message has expired, or has gone with a later version that has.
func (s *State) hidden(m *commitlog.Record, now commitlog.Stamp) bool {
	return hasExpired(m, now) || s.supersededByExpired(m, now) && !s.hidesValue(m)
}

// At returns what queries find at a time. It lacks the messages that have expired and are yet to be marked.
func (s *State) At(now commitlog.Stamp) *State {
	shown := *s
	shown.Messages = s.Where(func(m *commitlog.Record) bool { return !s.hidden(m, now) })
	return &shown
}

// ExpiredLeft returns a message that has expired and that the cleaning has not marked, or nil.
func (c *Cleaning) ExpiredLeft(after *State) error {
	if left := after.Where(func(m *commitlog.Record) bool { return hasExpired(m, c.Now) }); len(left) > 0 {
		return fmt.Errorf("expiry has left %s", names(left))
	}
	return nil
}

// isIdle reports whether a queue that was last used at some time is due to be deleted.
func (c *Cleaning) isIdle(queue commitlog.QueueName, lastUse commitlog.Stamp) bool {
	ms := c.Before.settingOr(queue.Topic(), settings.QueueIdleMs, settings.Unlimited)
	awaited := slices.ContainsFunc(c.Before.Scheduled, func(m *Scheduled) bool { return m.Queue == queue })
	return ms != settings.Unlimited && !awaited && lastUse.Add(ms.Duration()) <= c.Now
}

// lastAppended returns the message that a queue has got last, or nil if that is dead.
func (s *State) lastAppended(queue commitlog.QueueName) *commitlog.Record {
	return s.messageAt(queue, s.Queues[queue].Next-1)
}

func (s *State) messageAt(queue commitlog.QueueName, offset commitlog.Offset) *commitlog.Record {
	for _, m := range s.Messages {
		if m.Queue == queue && m.Offset == offset {
			return m
		}
	}
	return nil
}

// withoutIdle returns the state before the cleaning, less the queues that it has deleted, or why one of them had to
// stay.
func (c *Cleaning) withoutIdle(after *State) (*State, error) {
	s := c.Before
	for queue, q := range c.Before.Queues {
		if !q.Listed || after.Queues[queue].Listed {
			continue
		}
		if !c.isIdle(queue, c.UnusedSince(queue, q.Next)) {
			return nil, fmt.Errorf("cleaning has deleted the queue %q, which is not idle", queue)
		}
		s = s.Without(func(m *commitlog.Record) bool { return m.Queue == queue })
		s.Queues[queue] = Queue{q.Next, q.Next, false}
		maps.DeleteFunc(s.Cursors, func(id cursors.ID, _ cursors.Value) bool { return id.Queue == queue })
	}
	return s, nil
}

// idleLeft returns a queue that the cleaning should have deleted, or nil.
func (c *Cleaning) idleLeft(after *State) error {
	if c.Collides && len(after.Scheduled) > 0 {
		return nil
	}
	for queue := range after.Queues {
		if m := after.lastAppended(queue); m != nil && c.isIdle(queue, m.StoredAt) {
			return fmt.Errorf("cleaning has left the idle queue %q", queue)
		}
	}
	return nil
}
