package query

import (
	"context"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

// An Expiry lets queries leave out a message from the instant at which it expires. The cleaner marks it dead within a
// second or so, but a read-only store may have no writer beside it, so any number may be waiting for that.
type Expiry struct {
	Now func() commitlog.Stamp
	// Unmarked is the store's Runner without an Expiry.
	Unmarked *Runner

	recent [view.RecentSlots]atomic.Pointer[expiredSet]
}

// An expiredSet is a queue's expired messages that had no mark when it was made. It is never changed.
type expiredSet struct {
	expiredBasis
	upTo    commitlog.Stamp
	offsets compaction.Ranges
}

// An expiredBasis is what an expiredSet rests on, besides the time.
type expiredBasis struct {
	queue               commitlog.QueueName
	views               weak.Pointer[viewset.Set]
	lastAdded, settings commitlog.Position
}

// HasExpired reports whether a message that a query has found has expired since.
func (r *Runner) HasExpired(m *commitlog.Record) bool {
	return m.Expires != 0 && r.Expiry != nil && m.HasExpired(r.Expiry.Now())
}

// Unmarked returns the Runner whose queries go by the marks alone.
func (r *Runner) Unmarked() *Runner {
	if r.Expiry == nil {
		return r
	}
	return r.Expiry.Unmarked
}

// Expired returns offsets of a queue that queries have to leave out. They include all whose messages have expired and
// are yet to be marked, with the versions that those have superseded.
func (r *Runner) Expired(ctx context.Context, queue commitlog.QueueName) (compaction.Ranges, error) {
	if r.Expiry == nil {
		return nil, nil
	}
	return r.Expiry.In(ctx, queue)
}

// In is Runner.Expired.
func (e *Expiry) In(ctx context.Context, queue commitlog.QueueName) (offsets compaction.Ranges, _ error) {
	next := e.Unmarked.Views.Load().Expiries.Next()
	if next == commitlog.Never || queue.Internal() {
		return nil, nil
	}
	now := e.Now()
	if now < next {
		return nil, nil
	}
	err := e.Unmarked.WithViews(ctx, func(views *viewset.Set) (err error) {
		offsets, err = e.extend(ctx, views, queue, now)
		return err
	})
	return offsets, err
}

// extend brings the queue's last set up to a time, or makes one.
func (e *Expiry) extend(
	ctx context.Context, views *viewset.Set, queue commitlog.QueueName, now commitlog.Stamp,
) (compaction.Ranges, error) {
	slot := &e.recent[view.RecentSlot(string(queue))]
	set := expiredSet{expiredBasis: expiredBasis{queue, weak.Make(views), views.Expiries.LastAdded(), views.Settings.Changed()}}
	complete := set.lastAdded < e.Unmarked.Visible() // Otherwise a message may be missing from the other views as yet.
	if last := slot.Load(); last != nil && last.expiredBasis == set.expiredBasis && last.upTo <= now {
		set = *last
	}
	var due []commitlog.Position
	err := views.Expiries.Each(queue, pending.ExpiriesUpTo(set.upTo), func(next pending.Expiry) bool {
		if next.Due <= now {
			due = append(due, next.Position)
		}
		return next.Due <= now
	})
	if err != nil || len(due) == 0 {
		return set.offsets, err
	}
	added, err := e.Unmarked.Expiring(AllowStale(ctx), views, queue, due, func(versions Lookup) {
		complete = complete && !versions.spared // Any write to the topic may end what that tombstone hides.
	})
	if err != nil {
		return nil, err
	}
	set.offsets = set.offsets.Union(added)
	set.upTo = now
	if complete {
		slot.Store(&set)
	}
	return set.offsets, nil
}

// Expiring returns the offsets that die when a queue's messages at some positions expire. In a compacted topic that
// includes the versions that they have superseded, and searched, if it is not nil, is given each search for those.
func (r *Runner) Expiring(
	ctx context.Context, views *viewset.Set, queue commitlog.QueueName, positions []commitlog.Position,
	searched func(Lookup),
) (compaction.Ranges, error) {
	var offsets []commitlog.Offset
	superseded := map[commitlog.Offset]bool{}
	slices.Sort(positions)
	for _, position := range slices.Backward(positions) { // so that a key's versions are searched once
		found, offset, err := views.LiveAt(queue, position)
		if err != nil {
			return nil, err
		}
		if found == "" || superseded[offset] {
			continue
		}
		offsets = append(offsets, offset)
		if !views.Settings.Compacts(queue) {
			continue
		}
		versions, lookup, err := r.DyingWith(ctx, queue, offset)
		if err != nil && !view.IsLogDamage(err) { // A damaged message must not keep others from expiring.
			return nil, err
		}
		for _, version := range versions {
			superseded[version] = true
		}
		offsets = append(offsets, versions...)
		if searched != nil {
			searched(lookup)
		}
	}
	return compaction.RangesOf(offsets), nil
}
