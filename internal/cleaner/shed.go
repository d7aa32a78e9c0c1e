package cleaner

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/viewset"
)

// Shed frees as many bytes as excess asks for when its turn comes: first those that are dead, and
// then those of the store's oldest messages, in whatever topic.
func (c *Cleaner) Shed(ctx context.Context, excess func() int64) error {
	_, err := c.do(ctx, true, func(j *job) error {
		bytes := excess()
		if bytes <= 0 {
			return nil
		}
		s, err := j.survey()
		if err != nil {
			return err
		}
		if below := s.cut(bytes); below > 0 {
			if err := j.trimBelow(below); err != nil {
				return err
			}
		}
		return j.store.WithReserve(func(tight bool) error { return j.reclaim(anyDead, tight) })
	})
	return err
}

// cut returns about the position below which all has to go to free so many bytes, or zero if those
// that are dead will do.
func (s *survey) cut(bytes int64) commitlog.Position {
	for _, t := range s.segments {
		bytes -= t.dead
	}
	if bytes <= 0 {
		return 0
	}
	for _, t := range s.segments {
		if bytes < t.kept() {
			return t.Base + 1 + commitlog.Position(float64(t.Next-t.Base)*float64(bytes)/float64(t.kept()))
		}
		bytes -= t.kept()
	}
	return s.segments[len(s.segments)-1].Next
}

// trimBelow trims every queue past its last message below a position, and goes further if need be,
// since what lies there may be settings and marks that have to stay.
func (j *job) trimBelow(below commitlog.Position) error {
	return j.withViews(func(views *viewset.Set) error {
		p := planner{job: j, views: views, settings: AnySettings}
		oldest, trimmed := consumequeue.Unbounded, false
		trimQueue := func(queue commitlog.QueueName) error {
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
