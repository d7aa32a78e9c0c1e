package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/query"
)

// A replacement is the time in which a store's views do not fit its log.
type replacement struct {
	done chan struct{}
	err  error // which lasts until the store is opened again
}

// Replace has install put another copy's log in place of the store's own, which it must not fall short of,
// and makes the views again. Queries wait meanwhile, and then go on; followers miss nothing. It does not run
// beside Apply. A failure matches errs.WriteFailed, and the store then has to be opened again.
func (e *Engine) Replace(ctx context.Context, install func() error) error {
	defer e.cleaner.Pause()()
	r := &replacement{done: make(chan struct{})}
	e.replacing.Store(r)
	if err := e.replaceLog(ctx, install); err != nil {
		r.err = fmt.Errorf("%w: take another node's log: %w", errs.WriteFailed, err)
	} else {
		e.replacing.Store(nil)
	}
	if close(r.done); r.err != nil {
		return r.err
	}
	e.sweeper.Within(0)
	if err := e.Checkpoint(ctx); !errors.Is(err, errs.NoSpace) && ctx.Err() == nil {
		return err
	}
	return nil
}

func (e *Engine) replaceLog(ctx context.Context, install func() error) error {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	_ = e.writer().Close() // of a log that is about to go, and may be damaged
	e.cache.Clear()
	if err := e.Log.Replace(install); err != nil {
		return err
	}
	saved, _, err := e.parts.Checkpoint()
	if err != nil {
		return err
	}
	views, meter := e.parts.Views.Empty(), e.parts.Meter(ctx, e.config.Progress)
	tail, err := e.Log.Replay(commitlog.Origin, commitlog.Origin, e.builder(ctx, views, saved, meter))
	if meter.Done(); err != nil {
		views.Close()
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.appliedTo()
	views.InFiles = 0
	e.views.Swap(views).Close()
	if err := e.startWriting(views, tail); err != nil {
		return err
	}
	views.Start = tail.End // queries under way cannot tell which marks they have missed
	e.unsaved.Store(true)
	e.hub.ChangedAll(before)
	return nil
}

// awaitCluster returns when a query may start on this node.
func (e *Engine) awaitCluster(ctx context.Context) error {
	if err := query.Current(ctx, e.config.Cluster.Barrier); err != nil {
		return err
	}
	if r := e.replacing.Load(); r != nil {
		if err := waitFor(ctx, e, r.done); err != nil {
			return err
		}
		return r.err
	}
	return nil
}
