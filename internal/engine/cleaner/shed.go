package cleaner

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Shed drops no live message if the policies have freed this fraction of the headroom. With less room than that, each
// of the next writes would wait for another round of cleaning.
const slackFraction = 8

// Shed brings the store under its cap, if excess says that it is over once no other job is running. It first frees what
// is dead or what a policy lets go. If that is not enough during a hold, it frees what the policies would let go by the
// present clock. Only then does it drop the store's oldest messages, in whatever topic, and it drops so many that the
// store has some headroom.
//
// It reports whether it has dropped any. Dropping a few small ones may free no byte, and another call then drops more.
func (c *Cleaner) Shed(ctx context.Context, excess func() int64, headroom int64) (dropped bool, _ error) {
	slack := headroom / slackFraction
	hasRoom := func() bool { return excess() <= -slack }
	_, err := c.do(ctx, true, func(j *job) error {
		if excess() <= 0 { // another writer has seen to it
			return nil
		}
		return j.store.WithReserve(func(diskFull bool) error {
			if err := j.applyPolicies(diskFull); err != nil {
				return err
			}
			if !hasRoom() && j.store.Clock().Held() {
				if err := j.overrideHold(max(excess(), 0)+headroom, hasRoom, diskFull); err != nil {
					return err
				}
			}
			over := excess()
			if over <= -slack {
				return nil
			}
			trimmed, err := j.dropOldest(over+headroom, diskFull)
			dropped = dropped || trimmed
			return err
		})
	})
	return dropped, err
}

// applyPolicies kills what the policies let go, and reclaims all that is dead.
func (j *job) applyPolicies(diskFull bool) error {
	if err := j.plan(""); err != nil {
		return err
	}
	return j.reclaim(anyDead, diskFull)
}

// overrideHold lifts the hold from the oldest part of the log, so many more live bytes at a time, until the store
// has room or no part is left. The clock may be wrong, so the rest stays protected.
func (j *job) overrideHold(step int64, hasRoom func() bool, diskFull bool) error {
	for bytes := step; ; bytes += step {
		below, whole, err := j.cutFor(bytes)
		if err != nil {
			return err
		}
		j.unheldBelow = max(j.unheldBelow, below)
		if err := j.applyPolicies(diskFull); err != nil {
			return err
		}
		if whole || hasRoom() {
			return nil
		}
	}
}

// dropOldest frees so many bytes of the oldest messages, and reports whether it has trimmed any queue for that.
func (j *job) dropOldest(bytes int64, diskFull bool) (trimmed bool, _ error) {
	below, _, err := j.cutFor(bytes)
	if err != nil {
		return false, err
	}
	if below > 0 {
		trimmed, err = j.trimBelow(below)
		if err != nil {
			return false, err
		}
	}
	j.drops = true
	return trimmed, j.reclaim(anyDead, diskFull)
}

// cutFor surveys the log, and returns the survey's cut for so many bytes, and whether that is the log's end.
func (j *job) cutFor(bytes int64) (below commitlog.Position, whole bool, err error) {
	s, err := j.survey()
	if err != nil {
		return 0, false, err
	}
	removed := j.queries.Log.Removed()
	err = vfs.Guard(func() error {
		below = s.cut(bytes, removed)
		return nil
	})
	return below, below == s.end(), errors.Join(err, removed.Close())
}

// cut returns about the position below which all has to go to free so many bytes. That is zero if the bytes that
// are dead already will do, and the end of the log if the whole log has to go.
func (s *survey) cut(bytes int64, removed *commitlog.RemovedSet) commitlog.Position {
	for _, t := range s.segments {
		bytes -= t.dead
	}
	if bytes <= 0 {
		return 0
	}
	for _, t := range s.segments {
		if bytes < t.kept() { // its dead bytes are most likely its oldest
			return removed.PositionAt(t.Segment, t.dead+bytes)
		}
		bytes -= t.kept()
	}
	return s.end()
}

// trimBelow trims every queue past its last message below a position. If no message lies there, but only settings and
// marks that have to stay, it trims the store's oldest message, so that shedding always makes progress.
func (j *job) trimBelow(below commitlog.Position) (trimmed bool, _ error) {
	err := j.withViews(func(views *viewset.Set) error {
		p := planner{job: j, views: views}
		oldest := consumequeue.Unbounded
		trimmed = false
		trimQueue := func(queue commitlog.QueueName) error {
			if queue.Internal() {
				return nil
			}
			var buf [1]consumequeue.Entry
			q := viewset.Everything(queue, consumequeue.Unbounded)
			first, _, err := views.FindLive(q, buf[:0])
			if len(first) == 0 || err != nil {
				return err
			}
			oldest = min(oldest, first[0].Position)
			q.Below = below
			q.Backward = true
			last, _, err := views.FindLive(q, buf[:0])
			if len(last) == 0 || err != nil {
				return err
			}
			trimmed = true
			return p.mark(commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: last[0].Offset + 1})
		}
		if err := views.EachQueue("", trimQueue); err != nil {
			return err
		}
		if !trimmed && oldest != consumequeue.Unbounded {
			below = oldest + 1
			if err := views.EachQueue("", trimQueue); err != nil {
				return err
			}
		}
		return p.flush()
	})
	return trimmed, err
}
