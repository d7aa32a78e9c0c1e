package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/viewset"
)

// Next returns the offset after a queue's last visible message.
func (r *Runner) Next(ctx context.Context, queue commitlog.QueueName) (next commitlog.Offset, err error) {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, below)
		return err
	})
	return next, err
}

// Info describes a queue.
func (r *Runner) Info(ctx context.Context, queue commitlog.QueueName) (info viewset.Info, err error) {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return info, err
	}
	err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
		info, err = views.Info(queue, below)
		return err
	})
	return info, err
}

// Queues describes the queues whose names have a prefix, in order, until visit returns false.
func (r *Runner) Queues(ctx context.Context, prefix commitlog.QueueName, visit func(viewset.Info) bool) error {
	below, err := r.Snapshot(ctx)
	for from := prefix; err == nil; err = r.Admit(ctx) {
		var infos []viewset.Info
		var next commitlog.QueueName
		err := r.WithViews(ctx, func(views *viewset.Set) (err error) {
			var names []commitlog.QueueName
			names, next, err = views.Queues.Queues(prefix, from, pageEntries)
			infos = make([]viewset.Info, len(names))
			for i := 0; i < len(names) && err == nil; i++ {
				infos[i], err = views.Info(names[i], below)
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, info := range infos {
			if info.Exists && !visit(info) {
				return nil
			}
		}
		if from = next; from == "" {
			return nil
		}
	}
	return err
}
