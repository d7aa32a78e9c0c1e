package query

import (
	"cmp"
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Next returns the offset after a queue's last visible message.
func (r *Runner) Next(ctx context.Context, queue commitlog.QueueName) (next commitlog.Offset, err error) {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	err = r.withAcknowledged(ctx, queue, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, below)
		return err
	})
	return next, err
}

// StartOf returns the offset below which a queue has been trimmed.
func (r *Runner) StartOf(ctx context.Context, queue commitlog.QueueName) (start commitlog.Offset, err error) {
	if _, err := r.Snapshot(ctx); err != nil {
		return 0, err
	}
	err = r.withAcknowledged(ctx, queue, func(views *viewset.Set) error {
		state, err := views.Marks.State(queue)
		start = state.Start
		return err
	})
	return start, err
}

// Info describes a queue.
func (r *Runner) Info(ctx context.Context, queue commitlog.QueueName) (viewset.Info, error) {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return viewset.Info{}, err
	}
	return r.infoSince(ctx, queue, below)
}

// infoSince describes a queue as it was at a snapshot, or at some moment since.
func (r *Runner) infoSince(
	ctx context.Context, queue commitlog.QueueName, snapshot commitlog.Position,
) (info viewset.Info, err error) {
	describe := func(views *viewset.Set, at readPoint) (lastMark commitlog.Position, err error) {
		info, lastMark, err = views.Without(at.expired).Info(queue, at.below)
		return lastMark, err
	}
	err = r.atOnePosition(ctx, queue, snapshot, describe)
	return info, err
}

// LastTime returns the time of a queue's last message before an offset, or nil. It returns nil for a
// damaged one too, so that one record cannot keep a whole listing from its reader.
func (r *Runner) LastTime(
	ctx context.Context, queue commitlog.QueueName, before commitlog.Offset,
) (t *commitlog.Time, err error) {
	rng := Range{Queue: queue, To: before, Backward: true, Raw: true, Expect: 1}
	err = r.Read(ctx, &rng, func(m *commitlog.Record) bool {
		t = new(m.Time)
		return false
	})
	if errors.Is(err, errs.Damaged) {
		return nil, nil
	}
	return t, err
}

// firstNames is how many names a listing starts with, since most want one screen of them.
const firstNames = 16

// Queues describes the users' queues whose names have a prefix and are at least from, in order, until
// visit returns false.
func (r *Runner) Queues(ctx context.Context, prefix, from commitlog.QueueName, visit func(viewset.Info) bool) error {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	from = max(from, commitlog.FirstUserName)
	for limit := firstNames; from != ""; limit = min(2*limit, pageEntries) {
		var names []commitlog.QueueName
		var next commitlog.QueueName
		err := r.withAcknowledged(ctx, "", func(views *viewset.Set) (err error) {
			names, next, err = views.ListQueues(prefix, from, limit)
			return err
		})
		if err != nil {
			return err
		}
		deleted, more, err := visitExisting(names, func(name commitlog.QueueName) (exists, more bool, _ error) {
			info, err := r.infoSince(ctx, name, below)
			if err != nil || !info.Exists {
				return false, true, err
			}
			from = name + "\x00"
			return true, visit(info), nil
		})
		if err != nil || !more {
			return err
		}
		if deleted != nil {
			limit = firstNames / 2
			err = r.withAcknowledged(ctx, "", func(views *viewset.Set) (err error) {
				next, err = views.SkipDeletedQueues(prefix, from)
				return err
			})
			next = max(next, *deleted+"\x00") // A queue before that may have come since the snapshot.
		}
		if err := cmp.Or(err, r.CheckOpen(ctx)); err != nil {
			return err
		}
		from = next
	}
	return nil
}

// deletedBeforeSkip is how many deleted things in a row make a listing search for the next that exists.
const deletedBeforeSkip = 4

// visitExisting goes through a page of a listing for as long as visit wants more. It stops at the last of
// deletedBeforeSkip in a row that do not exist, and returns that one.
func visitExisting[T any](page []T, visit func(T) (exists, more bool, err error)) (deleted *T, more bool, _ error) {
	inARow := 0
	for i := range page {
		exists, more, err := visit(page[i])
		if err != nil || !more {
			return nil, false, err
		}
		inARow++
		if exists {
			inARow = 0
		}
		if inARow == deletedBeforeSkip {
			return &page[i], true, nil
		}
	}
	return nil, true, nil
}

// Topics visits in order the topics that have a queue, and whose names have a prefix and are at least
// from, until visit returns false.
func (r *Runner) Topics(ctx context.Context, prefix, from string, visit func(topic string) bool) error {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	next := commitlog.QueueName(from)
	for {
		var topic string
		err := r.withAcknowledged(ctx, "", func(views *viewset.Set) (err error) {
			topic, err = views.FirstTopic(commitlog.QueueName(prefix), next, below)
			return err
		})
		if err != nil {
			return err
		}
		if topic == "" || !visit(topic) {
			return nil
		}
		if err := r.CheckOpen(ctx); err != nil {
			return err
		}
		next = commitlog.PastTopic(topic)
	}
}
