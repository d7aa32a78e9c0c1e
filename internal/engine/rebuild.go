package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Rebuild makes all views again from the log. Queries and appends go on with the old ones, which
// stay in force, on disk too, unless it succeeds.
func (e *Engine) Rebuild(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	if err := e.rebuild(ctx); err != nil {
		return err
	}
	return e.Checkpoint(ctx)
}

// hopeless is a set of views that could not be rebuilt because the log is damaged too, and why.
// Reading the log again for each query would not help.
type hopeless struct {
	views *viewset.Set
	err   error
}

// heal is the Runner's Heal.
func (e *Engine) heal(ctx context.Context, damaged *viewset.Set, cause error) error {
	return e.rebuilding.Do(ctx, func() error {
		switch damaged {
		case e.hopeless.views:
			return e.hopeless.err
		case e.views.Load():
		default:
			return nil // someone else has
		}
		err := e.replaceViews(cause)
		if errors.Is(err, errs.Damaged) {
			e.hopeless = hopeless{damaged, err}
		}
		return err
	})
}

func (e *Engine) replaceViews(cause error) error {
	if !e.config.ReadOnly {
		(&Saved{Unusable: cause}).warn(e.config.Logger)
		return e.rebuild(e.Closing)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Closing.Err() != nil {
		return errs.Closed
	}
	return e.loadUnless(cause)
}

// rebuild puts new views in use, and leaves it to the next checkpoint to name their files.
func (e *Engine) rebuild(ctx context.Context) error {
	done := e.cleaner.Unthrottle()
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	if done(); e.released {
		return errs.Closed
	}
	saved, _, err := e.parts.Checkpoint()
	if err != nil {
		return err
	}
	views := e.parts.Views.Empty()
	if err := e.fill(ctx, views, saved); err != nil {
		views.Close()
		return errors.Join(e.failOnSync(err), views.Sweep(saved))
	}
	e.checkpointer.RunWithin(0)
	return nil
}

// fill replays the log into new views, and holds up appends only for the last of it.
func (e *Engine) fill(ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint) error {
	bulk, meter := e.writer().Written(), e.parts.Meter(ctx, e.config.Progress)
	if e.rolledBack {
		bulk = e.appliedTo()
	}
	if err := e.Log.Scan(commitlog.Origin, bulk, e.builder(ctx, views, saved, meter)); err != nil {
		return err
	}
	meter.Done()
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.Log.Scan(bulk, e.appliedTo(), views.Replay); err != nil {
		return err
	}
	views.InFiles = 0 // its files must not be saved in place of those that cover more
	e.unsaved.Store(true)
	e.views.Swap(views).Close()
	return nil
}

// builder returns how a writer applies replayed records. A replay from a checkpoint fits in memory.
// A longer one is written out and merged as it goes, into files that no checkpoint names until the
// end, so that the files of the saved one stay usable if it fails.
func (e *Engine) builder(ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint, meter *Meter) func(*commitlog.Record) error {
	step := e.config.CheckpointBytes
	room := (backlogCheckpoints + 1) * step
	return func(r *commitlog.Record) error {
		if room -= int64(r.Size); room < 0 {
			room = step
			if err := e.spill(ctx, views, saved); err != nil {
				return err
			}
		}
		views.Apply(view.One(r))
		return meter.Add(r)
	}
}

// spill moves the views' memory to files. It may do so in the middle of a batch, where no replay
// could resume, so these files cannot be saved until a checkpoint has added the rest.
func (e *Engine) spill(ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint) error {
	if err := e.CheckOpen(ctx); err != nil {
		return err
	}
	err := views.Flush()
	if err == nil {
		views.Freeze()
		err = views.Flush()
	}
	if err == nil {
		_, err = views.Merge(ctx, view.Merging{MaxBytes: maxMergeBytes})
	}
	if err != nil && !errors.Is(err, errs.NoSpace) { // on a full disk, memory has to do
		return err
	}
	return views.Sweep(saved)
}
