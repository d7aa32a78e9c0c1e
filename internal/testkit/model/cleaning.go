package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/settings"
)

// A Cleaning is one run of the cleaner. What it does depends on where segments end and on where it
// is interrupted, so the model does not predict it: it says what it may do, and what it must.
type Cleaning struct {
	Before *State
	Now    commitlog.Stamp
	// FirstSeen returns the earliest time at which any cleaning, this one included, has met a message.
	FirstSeen func(*commitlog.Record) commitlog.Stamp
	// UnusedSince returns the earliest time that the clock has shown since a queue got a next offset.
	UnusedSince func(commitlog.QueueName, commitlog.Offset) commitlog.Stamp
	// Sheds says that the store may drop its oldest messages to stay under its cap.
	Sheds bool
	// Collides says that all hashes are equal, so that a message which is scheduled for any queue may keep an idle one.
	Collides bool
	// Erases says that min.compaction.lag.ms does not hold.
	Erases bool
}

const defaultDeleteRetention settings.Value = 24 * 60 * 60 * 1000

func (c *Cleaning) setting(m *commitlog.Record, id settings.ID, builtIn settings.Value) settings.Value {
	return c.Before.settingOr(m.Queue.Topic(), id, builtIn)
}

// retention returns a bound on the message's queue, or settings.Unlimited.
func (c *Cleaning) retention(m *commitlog.Record, id settings.ID) settings.Value {
	if c.setting(m, settings.CleanupPolicy, settings.Delete) == settings.Compact {
		return settings.Unlimited
	}
	return c.setting(m, id, settings.Unlimited)
}

func (c *Cleaning) expired(m *commitlog.Record, stored commitlog.Stamp) bool {
	ms := c.retention(m, settings.RetentionMs)
	return ms != settings.Unlimited && stored.Add(ms.Duration()) <= c.Now
}

// surplus reports whether the messages after m in its queue come to retention.bytes without it.
func (c *Cleaning) surplus(s *State, m *commitlog.Record) bool {
	limit := c.retention(m, settings.RetentionBytes)
	var bytes settings.Value
	for _, later := range s.Where(func(o *commitlog.Record) bool { return o.Queue == m.Queue && o.Offset > m.Offset }) {
		bytes += settings.Value(later.EncodedBytes())
	}
	return limit != settings.Unlimited && bytes >= limit
}

func (c *Cleaning) young(m *commitlog.Record) bool {
	lag := c.setting(m, settings.MinCompactionLagMs, 0).Duration()
	return !c.Erases && m.StoredAt <= c.Now && c.Now < m.StoredAt.Add(lag)
}

func (c *Cleaning) mayTrim(m *commitlog.Record) bool {
	return c.Sheds || c.expired(m, m.StoredAt) || m.StoredAt > c.Now && c.expired(m, c.FirstSeen(m)) || c.surplus(c.Before, m)
}

func (c *Cleaning) mayCompact(m *commitlog.Record, after *State) bool {
	switch {
	case !c.Before.Compacts(m.Queue.Topic()):
		return false
	case c.superseded(m):
		return true
	}
	grace := c.setting(m, settings.DeleteRetentionMs, defaultDeleteRetention).Duration()
	return isTombstone(m) && c.FirstSeen(m).Add(grace) <= c.Now &&
		!slices.ContainsFunc(after.Messages, func(older *commitlog.Record) bool { return supersedes(m, older) })
}

func isTombstone(m *commitlog.Record) bool { return m.Key != nil && m.Body == nil }

func (c *Cleaning) superseded(m *commitlog.Record) bool {
	return slices.ContainsFunc(c.Before.Messages, func(o *commitlog.Record) bool { return supersedes(o, m) && !c.young(o) })
}

// hidesValue reports whether a message is its queue's last tombstone for a key in a compacted topic, and a state
// has an older value of that key in another of the topic's queues.
func (c *Cleaning) hidesValue(m *commitlog.Record, s *State) bool {
	if !isTombstone(m) || !c.Before.Compacts(m.Queue.Topic()) {
		return false
	}
	if slices.ContainsFunc(c.Before.Messages, func(o *commitlog.Record) bool { return isTombstone(o) && supersedes(o, m) }) {
		return false
	}
	place := slices.IndexFunc(c.Before.Messages, func(o *commitlog.Record) bool { return Same(o, m) })
	return slices.ContainsFunc(c.Before.Messages[:place], func(o *commitlog.Record) bool {
		return o.Queue != m.Queue && o.Queue.Topic() == m.Queue.Topic() && o.Body != nil && HasKey(o, m.Key) &&
			slices.ContainsFunc(s.Messages, func(kept *commitlog.Record) bool { return Same(kept, o) })
	})
}

// behindTombstone reports whether a tombstone may have kept the start of a message's queue from passing it.
func (c *Cleaning) behindTombstone(m *commitlog.Record) bool {
	return slices.ContainsFunc(c.Before.Messages, func(o *commitlog.Record) bool {
		return o.Queue == m.Queue && o.Offset < m.Offset && c.hidesValue(o, c.Before)
	})
}

// Permits returns why the cleaning cannot have led to a state, or nil if it can.
func (c *Cleaning) Permits(after *State) error {
	rest, err := c.withoutIdle(after)
	if err != nil {
		return err
	}
	sameButStart := func(a, b Queue) bool { return a.Next == b.Next && a.Listed == b.Listed && a.Start <= b.Start }
	if !maps.EqualFunc(rest.Queues, after.Queues, sameButStart) || !maps.Equal(c.Before.Settings, after.Settings) {
		return after.Diff(c.Before)
	}
	if err := c.permitsMessaging(rest, after); err != nil {
		return err
	}
	kept := after.Messages
	for _, m := range rest.Messages {
		trimmed := m.Offset < after.Queues[m.Queue].Start
		switch {
		case len(kept) > 0 && Same(kept[0], m) && !trimmed:
			kept = kept[1:]
		case hasExpired(m, c.Now), c.Before.copiesExpiredVersion(m, c.Now):
		case c.hidesValue(m, after):
			return fmt.Errorf("cleaning has removed %s, which hides a value in another queue", name(m))
		case (trimmed || c.behindTombstone(m)) && c.mayTrim(m), c.mayCompact(m, after):
		case c.Before.supersededByExpired(m, c.Now):
		default:
			return fmt.Errorf("cleaning has removed or changed %s, which had to stay", name(m))
		}
	}
	if len(kept) > 0 {
		return fmt.Errorf("cleaning has brought in %s", names(kept))
	}
	return nil
}

// permitsMessaging lets receipts go that have left their window, an erasure take names out of them, and nothing
// else change. One that was stored in the future counts from when a cleaning first saw it. The messages that have gone
// must have left their dedupe keys. rest is the state before, without the idle queues that have gone.
func (c *Cleaning) permitsMessaging(rest, after *State) error {
	gone := func(m *commitlog.Record) bool {
		return !slices.ContainsFunc(after.Messages, func(kept *commitlog.Record) bool { return Same(kept, m) })
	}
	rest = rest.Without(gone).KeepKeys(c.Now)
	want := rest.Messaging.clone()
	for key, r := range want.Receipts {
		if got := after.Receipts[key]; r != c.Before.Receipts[key] && got != nil {
			r.StoredAt = got.StoredAt // The clock may have been ahead, which does not move the window.
		}
	}
	maps.DeleteFunc(want.Receipts, func(key dedupe.Key, r *Remembered) bool {
		expired := c.Before.expiry(r.Topic, min(r.Since, r.StoredAt, c.FirstSeen(r.Identity()))) <= c.Now
		return after.Receipts[key] == nil && (expired || c.Erases && r.Ended)
	})
	c.permitClearedRetries(&want, after)
	for key, r := range want.Receipts {
		if c.Erases && after.Receipts[key] != nil && !sameRemembered(r, after.Receipts[key]) {
			want.Receipts[key] = c.Before.erased(r, c.Now)
		}
	}
	return cmp.Or(after.diff(&want), after.diffJoins(rest))
}

// Identity stands for the receipt where a message is asked for.
func (r *Remembered) Identity() *commitlog.Record {
	return &commitlog.Record{Queue: dedupe.QueueFor(r.Topic), StoredAt: r.StoredAt}
}

// Finished returns what a cleaning that ignores thresholds should have removed and has not, or nil.
func (c *Cleaning) Finished(after *State) error {
	if err := cmp.Or(c.retriesCleared(after), c.ExpiredLeft(after), c.idleLeft(after)); err != nil {
		return err
	}
	for _, r := range after.Receipts {
		if c.Erases && c.Before.erased(r, c.Now) != r {
			return fmt.Errorf("an erasure has left a deleted name in the receipts %+q of topic %q", fmt.Sprint(r.Receipts), r.Topic)
		}
	}
	first := map[commitlog.QueueName]bool{}
	for _, m := range after.Messages {
		// Compaction comes second, and may uncover a message that a young one had shielded.
		wasFirst := !first[m.Queue] && !slices.ContainsFunc(c.Before.Messages, func(o *commitlog.Record) bool {
			return o.Queue == m.Queue && o.Offset < m.Offset && o.Offset >= after.Queues[m.Queue].Start
		})
		first[m.Queue] = true
		if (wasFirst && c.expired(m, m.StoredAt) || c.surplus(after, m)) && !c.hidesValue(m, after) {
			return fmt.Errorf("retention has left %s", name(m))
		}
		compacts := after.Compacts(m.Queue.Topic()) && (c.Erases || c.setting(m, settings.MinCompactionLagMs, 0) == 0)
		superseded := slices.ContainsFunc(after.Messages, func(o *commitlog.Record) bool { return supersedes(o, m) })
		if compacts && superseded && !c.hidesValue(m, after) {
			return fmt.Errorf("compaction has left %s", name(m))
		}
	}
	return nil
}
