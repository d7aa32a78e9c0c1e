package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
)

// Rebuild makes all views again from the log. Queries and appends go on with the old ones, which
// stay in force, on disk too, unless it succeeds.
func (e *Engine) Rebuild(ctx context.Context) error {
	if err := e.admitWrite(ctx); err != nil {
		return err
	}
	if err := e.rebuild(ctx); err != nil {
		return err
	}
	return e.Checkpoint(ctx)
}

// heal replaces a set of views that has turned out damaged, unless someone else has.
func (e *Engine) heal(ctx context.Context, damaged *viewSet, cause error) error {
	return e.rebuilding.Do(ctx, func() error {
		if e.views.Load() != damaged {
			return nil
		}
		if damaged.hopeless != nil {
			return damaged.hopeless
		}
		e.config.Logger.Warn("rebuilding the views from the log", "cause", cause)
		err := e.replaceViews()
		if errors.Is(err, errs.Damaged) { // the log is too, and reading it again would not help
			damaged.hopeless = err
		}
		return err
	})
}

func (e *Engine) replaceViews() error {
	if !e.config.ReadOnly {
		return e.rebuild(e.closing)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing.Err() != nil {
		return errs.Closed
	}
	return e.replayInto(e.emptyViews(), e.checkpointedTo())
}

// rebuild puts new views in use, and leaves it to the next checkpoint to name their files.
func (e *Engine) rebuild(ctx context.Context) error {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	if e.released {
		return errs.Closed
	}
	saved, err := e.readCheckpoint()
	if err != nil {
		return err
	}
	vs := e.emptyViews()
	if err := e.fill(ctx, vs, saved); err != nil {
		vs.close()
		return errors.Join(e.failOnSync(err), vs.sweep(saved))
	}
	e.checkpointer.Within(0)
	return nil
}

// fill replays the log into new views, and holds up appends only for the last of it.
func (e *Engine) fill(ctx context.Context, vs *viewSet, saved *checkpoint.Checkpoint) error {
	bulk := e.writer.Written()
	if err := e.log.Scan(commitlog.Origin, bulk, e.builder(ctx, vs, saved)); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.log.Scan(bulk, e.appliedTo(), vs.replay); err != nil {
		return err
	}
	vs.inFiles = 0 // its files must not be saved in place of those that cover more
	e.unsaved.Store(true)
	e.views.Swap(vs).close()
	return nil
}

// builder returns how a writer applies replayed records. A replay from a checkpoint fits in memory.
// A longer one is written out and merged as it goes, into files that no checkpoint names until the
// end, so that the files of the saved one stay usable if it fails.
func (e *Engine) builder(ctx context.Context, vs *viewSet, saved *checkpoint.Checkpoint) func(*commitlog.Record) error {
	step := commitlog.Position(e.config.CheckpointBytes)
	spillAt := vs.start + (backlogCheckpoints+1)*step
	return func(r *commitlog.Record) error {
		if r.Position >= spillAt {
			spillAt = r.Position + step
			if err := e.spill(ctx, vs, saved); err != nil {
				return err
			}
		}
		return vs.replay(r)
	}
}

// spill moves the views' memory to files. It may do so in the middle of a batch, where no replay
// could resume, so these files cannot be saved until a checkpoint has added the rest.
func (e *Engine) spill(ctx context.Context, vs *viewSet, saved *checkpoint.Checkpoint) error {
	if err := e.admitCall(ctx); err != nil {
		return err
	}
	err := vs.flush()
	if err == nil {
		vs.freeze()
		err = vs.flush()
	}
	if err == nil {
		_, err = vs.merge(ctx, maxMergeBytes)
	}
	if err != nil && !errors.Is(err, errs.NoSpace) { // on a full disk, memory has to do
		return err
	}
	return vs.sweep(saved)
}
