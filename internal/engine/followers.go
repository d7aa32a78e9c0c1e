package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/viewset"
)

// awaitOffset waits for the signal of a queue, unless that has reached past an offset already.
func awaitOffset(
	ctx context.Context, s *state, signal *watch.Signal, queue commitlog.QueueName, offset commitlog.Offset,
) error {
	var next commitlog.Offset
	err := s.queries.WithViews(ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, consumequeue.Unbounded)
		return err
	})
	if err != nil || next > offset {
		return err
	}
	return waitFor(ctx, s, signal.Changed)
}

// followTo calls advance until a feed has reached the position at which its signal was taken. It then waits for the
// signal, and moves the feed to the record that has fired it. It returns at once if advance returns false.
//
// It also returns once the views are no longer those of the signal, whose positions may be of another log.
func followTo(
	ctx context.Context, s *state, views *viewset.Set, signal *watch.Signal, f *query.Feed, end commitlog.Position,
	advance func() (more bool),
) error {
	for s.views.Load() == views && !f.Reached(end) {
		if !advance() {
			return nil
		}
	}
	if s.views.Load() != views {
		return nil
	}
	if err := waitFor(ctx, s, signal.Changed); err != nil {
		return err
	}
	f.SkipTo(signal.At)
	return nil
}
