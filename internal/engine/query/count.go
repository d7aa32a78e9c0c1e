package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Count returns how many messages a forward range has, up to a limit. It reads none unless the range has a filter. If
// that only leaves out some tags, it mostly reads just the messages with those.
func (r *Runner) Count(ctx context.Context, rng *Range, limit int64) (n int64, err error) {
	rng.Raw = true
	withoutTags := Filter{NotTag: true, Tag: rng.Tag, MoreTags: rng.MoreTags}
	switch {
	case rng.Filter == Filter{} || limit == 0:
		n, err = r.countAll(ctx, rng)
		return min(n, limit), err
	case rng.Filter == withoutTags && limit > pageEntries:
		n, exact, err := r.countBySubtraction(ctx, *rng)
		if exact || err != nil {
			return min(n, limit), err
		}
	}
	err = r.Read(ctx, rng, func(*commitlog.Record) bool {
		n++
		return n < limit
	})
	return n, err
}

// snapshotOf returns the position below which a range sees messages.
func (r *Runner) snapshotOf(ctx context.Context, rng *Range) (commitlog.Position, error) {
	if rng.Below != 0 {
		return rng.Below, nil
	}
	return r.Snapshot(ctx)
}

func (r *Runner) countAll(ctx context.Context, rng *Range) (n int64, _ error) {
	below, err := r.snapshotOf(ctx, rng)
	if err != nil {
		return 0, err
	}
	count := func(views *viewset.Set, at readPoint) (lastMark commitlog.Position, err error) {
		n, lastMark, err = views.Without(at.expired).CountLive(rng.Queue, rng.From, at.below)
		return lastMark, err
	}
	err = r.atOnePosition(ctx, rng.Queue, below, count)
	return n, err
}

// countBySubtraction counts all messages, and then takes away those with the tags. That is not exact if a mark has come
// between the two.
func (r *Runner) countBySubtraction(ctx context.Context, tagged Range) (n int64, exact bool, err error) {
	tagged.NotTag = false
	tagged.ByTag = true
	tagged.Below, err = r.snapshotOf(ctx, &tagged)
	if err != nil {
		return 0, false, err
	}
	expired, err := r.expiredBelow(ctx, tagged.Queue, tagged.Below)
	if err != nil {
		return 0, false, err
	}
	err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
		var lastMark commitlog.Position
		n, lastMark, err = views.Without(expired).CountLive(tagged.Queue, tagged.From, tagged.Below)
		if err != nil || lastMark >= tagged.Below {
			return err
		}
		if n > 0 {
			rest := tagged
			err = r.Unmarked().Read(ctx, &rest, func(m *commitlog.Record) bool {
				if !expired.Contains(m.Offset) {
					n--
				}
				return true
			})
		}
		exact = r.Views.Load() == views && views.Marks.LastMarkOf(tagged.Queue) < tagged.Below
		return err
	})
	return n, exact, err
}
