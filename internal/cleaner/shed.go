package cleaner

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/vfs"
	"github.com/braidlog/braid/internal/viewset"
)

// Shed frees as many bytes as excess asks for when its turn comes: first those that are dead or that
// a policy lets go, and then those of the store's oldest messages, in whatever topic.
func (c *Cleaner) Shed(ctx context.Context, excess func() int64) error {
	_, err := c.do(ctx, true, func(j *job) error {
		bytes := excess()
		if bytes <= 0 {
			return nil
		}
		return j.store.WithReserve(func(tight bool) error { return j.shed(bytes, tight) })
	})
	return err
}

func (j *job) shed(bytes int64, tight bool) error {
	if err := j.plan(""); err != nil {
		return err
	}
	s, err := j.survey()
	if err != nil {
		return err
	}
	census := j.queries.Log.Census()
	var below commitlog.Position
	err = vfs.Guard(func() error {
		below = s.cut(bytes, census)
		return nil
	})
	if err = errors.Join(err, census.Close()); err == nil && below > 0 {
		err = j.trimBelow(below)
	}
	if err != nil {
		return err
	}
	return j.reclaim(anyDead, tight)
}

// cut returns about the position below which all has to go to free so many bytes, or zero if those
// that are dead will do.
func (s *survey) cut(bytes int64, census *commitlog.Census) commitlog.Position {
	for _, t := range s.segments {
		bytes -= t.dead
	}
	if bytes <= 0 {
		return 0
	}
	for _, t := range s.segments {
		if bytes < t.kept() { // its dead bytes are most likely its oldest
			return census.PositionAt(t.Segment, t.dead+bytes)
		}
		bytes -= t.kept()
	}
	return s.segments[len(s.segments)-1].Next
}

// trimBelow trims every queue past its last message below a position, and goes further if need be,
// since what lies there may be settings and marks that have to stay.
func (j *job) trimBelow(below commitlog.Position) error {
	return j.withViews(func(views *viewset.Set) error {
		p := planner{job: j, views: views}
		oldest, trimmed := consumequeue.Unbounded, false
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
			q.Below, q.Backward = below, true
			last, _, err := views.FindLive(q, buf[:0])
			if len(last) == 0 || err != nil {
				return err
			}
			trimmed = true
			return p.mark(commitlog.Record{Kind: commitlog.KindTrim, Queue: queue, Offset: last[0].Offset + 1})
		}
		err := views.EachQueue("", trimQueue)
		if err == nil && !trimmed && oldest != consumequeue.Unbounded {
			below = oldest + 1
			err = views.EachQueue("", trimQueue)
		}
		if err != nil {
			return err
		}
		return p.flush()
	})
}
