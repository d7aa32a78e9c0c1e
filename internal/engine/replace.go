package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// replaceBackoff is how long a replacement waits for descriptors before it tries again.
const replaceBackoff = 100 * time.Millisecond

// A replacement is the time in which a store's views do not fit its log.
type replacement struct {
	done chan struct{}
	err  error // which lasts until the store is opened again
}

// PauseCleaning keeps the sealed segments as they are until resume is called.
func (e *Engine) PauseCleaning() (resume func()) { return e.cleaner.Pause() }

// Replace has install put another copy's log in place of the store's own, and makes the views again. It does not
// run beside Apply. Queries wait meanwhile, and then go on, and followers miss nothing. If the new log lacks
// something of the old, install ends the cluster's History first, and the calls that have read from the old one fail.
//
// There is no way back once it has begun. While there are no descriptors, it waits and calls install again. Any
// other failure matches errs.WriteFailed, and the store then has to be opened again.
func (e *Engine) Replace(ctx context.Context, install func() error) error {
	defer e.cleaner.Pause()()
	r := &replacement{done: make(chan struct{})}
	e.replacing.Store(r)
	if err := e.replaceLog(ctx, install); err != nil {
		r.err = fmt.Errorf("%w: take another node's log: %w", errs.WriteFailed, err)
		close(r.done)
		return r.err
	}
	e.replacing.Store(nil)
	close(r.done)
	e.sweeper.RunWithin(0)
	err := e.Checkpoint(ctx)
	if errors.Is(err, errs.WriteFailed) {
		return err
	}
	if err != nil {
		e.checkpointer.RunWithin(0) // It tries until it succeeds, and reports its failures.
	}
	return nil
}

func (e *Engine) replaceLog(ctx context.Context, install func() error) error {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	history, before := e.history(), e.appliedTo()
	e.cache.Clear()
	var closed *commitlog.Writer
	for attempt := 0; ; attempt++ {
		if w := e.writer(); w != closed {
			_ = w.Close() // of a log that is about to go, and may be damaged
			closed = w
		}
		err := e.adoptLog(ctx, install)
		if err == nil {
			break
		}
		if !vfs.NoDescriptors(err) || errors.Is(err, vfs.ErrSync) {
			return err
		}
		if attempt == 0 {
			e.config.Logger.Warn("taking another node's log has to wait for descriptors", "error", err)
		}
		if err := waitFor(ctx, e, time.After(replaceBackoff)); err != nil {
			return err
		}
	}
	if history.Err() != nil {
		// The cache goes by position, and a reader that still has an old segment open could fill it at any time.
		e.cache.Close()
		before = commitlog.Origin
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hub.ChangedAll(before)
	return nil
}

// adoptLog installs the log, and puts views and a writer for it in use.
func (e *Engine) adoptLog(ctx context.Context, install func() error) error {
	if err := e.Log.Replace(install); err != nil {
		return err
	}
	saved, _, err := e.parts.Checkpoint()
	if err != nil {
		return err
	}
	views, meter := e.parts.Views.Empty(), e.parts.Meter(ctx, e.config.Progress)
	tail, err := e.Log.Replay(commitlog.Origin, commitlog.Origin, e.builder(ctx, views, saved, meter))
	meter.Done()
	if err != nil {
		views.Close()
		return err
	}
	return e.adoptViews(views, tail)
}

func (e *Engine) adoptViews(views *viewset.Set, tail commitlog.Tail) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	views.InFiles = 0
	e.views.Swap(views).Close()
	if err := e.startWriting(views, tail); err != nil {
		return err
	}
	views.Start = tail.End // queries under way cannot tell which marks they have missed
	e.unsaved.Store(true)
	return nil
}

// awaitCluster returns when a query may start on this node.
func (e *Engine) awaitCluster(ctx context.Context) error {
	if err := query.Current(ctx, e.config.Cluster.Barrier); err != nil {
		return err
	}
	// A history ends only during a replacement. So if it is still the same after none has been seen under way, the
	// views are of that history.
	for {
		history := e.history()
		if r := e.replacing.Load(); r != nil {
			if err := waitFor(ctx, e, r.done); err != nil {
				return err
			}
			if r.err != nil {
				return r.err
			}
		}
		if history.Err() == nil {
			return pinOf(ctx).hold(history)
		}
	}
}
