package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/flight"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A rebuilder puts new views, made from the log, in place of those in use.
type rebuilder struct {
	*state
	maintenance *maintenanceLock
	appends     *commitPipeline
	checkpoints *checkpointer
	cleaner     *cleaner.Cleaner
	background  *Background
	// replace is how this kind of store replaces damaged views.
	replace func(cause error) error

	// running is the replacement of damaged views that is under way. It owns the two fields below.
	running flight.Flight
	// failed is the views that could not be rebuilt because the log is damaged too. Reading the log again for each
	// query would not help.
	failed  *viewset.Set
	failure error

	// rolledBack says that the views stop short of the log, after a failed sync. The maintenance lock guards it.
	rolledBack bool
}

// replaceDamaged replaces views that a query has found damaged, unless another caller has done so.
func (r *rebuilder) replaceDamaged(ctx context.Context, damaged *viewset.Set, cause error) error {
	return r.running.Do(ctx, func() error {
		if damaged == r.failed {
			return r.failure
		}
		if damaged != r.views.Load() {
			return nil
		}
		err := r.replace(cause)
		if errors.Is(err, errs.Damaged) {
			r.failed = damaged
			r.failure = err
		}
		return err
	})
}

// rebuildFor logs why a writer's views have to be made again, and does that.
func (r *rebuilder) rebuildFor(cause error) error {
	logRebuild(r.config.Logger, cause)
	return r.rebuild(r.queries.Closing)
}

// alone runs a step with the maintenance lock to itself. A rewrite, a merge or a checkpoint may hold that lock, so
// none is throttled during the wait.
func (r *rebuilder) alone(step func() error) error {
	throttle := sync.OnceFunc(r.cleaner.Unthrottle())
	defer throttle()
	r.checkpoints.mergers.Add(1)
	defer r.checkpoints.mergers.Add(-1)
	r.checkpoints.takers.Add(1)
	defer r.checkpoints.takers.Add(-1)
	return r.maintenance.exclusive(func() error {
		throttle()
		return step()
	})
}

// rebuild puts new views in use, and leaves it to the next checkpoint to name their files.
func (r *rebuilder) rebuild(ctx context.Context) error {
	return r.alone(func() error {
		saved, _, err := r.parts.Checkpoint()
		if err != nil {
			return err
		}
		views := r.parts.Views.Empty()
		views.KeyOrder.Foresee(r.views.Load().Settings)
		if err := r.fill(ctx, views, saved); err != nil {
			views.Close()
			return errors.Join(r.maintenance.failOnSync(err), views.Sweep(saved))
		}
		r.background.checkpointer.RunWithin(0)
		return nil
	})
}

// fill replays the log into new views and puts them in use. It holds up appends only for the last of the log.
func (r *rebuilder) fill(ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint) (err error) {
	bulk := r.writer().Written()
	if r.rolledBack {
		bulk = r.applied.Load()
	}
	meter := r.parts.Meter(ctx, r.config.Progress)
	if err := r.parts.Log.ScanRuns(commitlog.Origin, bulk, r.applier(ctx, views, saved, meter)); err != nil {
		return err
	}
	meter.Done()
	r.appends.exclusive(func() {
		err = r.parts.Log.Scan(bulk, r.applied.Load(), views.Replay)
		if err != nil {
			return
		}
		views.LastSkip.Store(r.views.Load().LastSkip.Load())
		views.InFiles = 0 // Their files must not be saved in place of those that cover more.
		r.checkpoints.unsaved.Store(true)
		r.views.Swap(views).Close()
	})
	return err
}

// applier returns the function with which a writer applies replayed records. A replay from a checkpoint fits in
// memory. A longer one is written out and merged as it goes, into files that no checkpoint names until the end, so
// that the files of the saved checkpoint stay usable if it fails.
func (r *rebuilder) applier(
	ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint, meter *Meter,
) commitlog.ApplyRun {
	var held int64 // of log, in the views' memory
	room := (backlogCheckpoints + 1) * r.config.CheckpointBytes
	return func(records []commitlog.Record) error {
		for i := range records {
			held += int64(records[i].Size)
			if err := meter.Add(&records[i]); err != nil {
				return err
			}
		}
		if held > min(room, backlogCheckpoints*views.MaxFileBytes()) {
			held = 0
			room = r.config.CheckpointBytes
			if err := r.spill(ctx, views, saved); err != nil {
				return err
			}
		}
		views.Apply(records)
		return nil
	}
}

// spill moves the views' memory to files. It may do so in the middle of a batch, where no replay could resume, so
// these files cannot be saved until a checkpoint has added the rest. On a full disk, the records stay in memory.
func (r *rebuilder) spill(ctx context.Context, views *viewset.Set, saved *checkpoint.Checkpoint) error {
	if err := r.queries.CheckOpen(ctx); err != nil {
		return err
	}
	if err := flushAndMerge(ctx, views); err != nil && !errors.Is(err, errs.NoSpace) {
		return err
	}
	return views.Sweep(saved)
}

func flushAndMerge(ctx context.Context, views *viewset.Set) error {
	if err := views.Flush(nil); err != nil { // The last spill may have had no room for its layer.
		return err
	}
	views.Freeze()
	if err := views.Flush(nil); err != nil {
		return err
	}
	_, err := views.Merge(ctx, view.Merging{MaxBytes: maxMergeBytes})
	return err
}

// rollBack takes out of the views the batches that were applied before their sync failed, and so will never be
// acknowledged. It opens the checkpoint's views again, and replays the log into their memory as far as that is
// durable. It writes nothing: the writer has stopped, and the next Open decides on those batches.
func (r *rebuilder) rollBack() error {
	return r.alone(func() error {
		durable := r.writer().Durable()
		if r.applied.Load() <= durable { // Another query has done it.
			return nil
		}
		saved, err := r.parts.Saved()
		if err != nil {
			return err
		}
		err = r.parts.Log.Scan(saved.Views.Start, durable, saved.Views.Replay)
		if errors.Is(err, commitlog.ErrCleaned) {
			r.parts.StartOver(&saved, err)
			err = r.parts.Log.Scan(commitlog.Origin, durable, saved.Views.Replay)
		}
		if err != nil {
			saved.Views.Close()
			return err
		}
		saved.Views.Start = durable // Queries under way cannot tell which marks they have missed.
		r.appends.exclusive(func() {
			r.views.Swap(saved.Views).Close()
			r.applied.Store(durable)
		})
		r.rolledBack = true
		return nil
	})
}

// logRebuild says why the views are made again, if there is a cause.
func logRebuild(logger *slog.Logger, cause error) {
	const message = "making the views again from the log"
	switch {
	case errors.Is(cause, view.ErrOlderFormat), errors.Is(cause, view.ErrIncomplete):
		logger.Info(message, "cause", cause)
	case cause != nil:
		logger.Warn(message, "cause", cause)
	}
}
