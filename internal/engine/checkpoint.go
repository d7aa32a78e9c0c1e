package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

// Checkpoint returns once a checkpoint covers all that has been written.
func (e *Engine) Checkpoint(ctx context.Context) error {
	for target := e.writer.Written(); e.checkpointedTo() < target || e.unsaved.Load(); {
		if err := e.checkpointing.Do(ctx, e.checkpointOnce); err != nil {
			return err
		}
	}
	return nil
}

// maintain runs a step that writes view files or the checkpoint.
func (e *Engine) maintain(step func() error) error {
	e.maintenance.RLock()
	defer e.maintenance.RUnlock()
	if e.released {
		return errs.Closed
	}
	if err := e.writer.Err(); err != nil {
		return err
	}
	return e.failOnSync(step())
}

// failOnSync stops the writer if err is a failed sync, since the disk can no longer be believed.
func (e *Engine) failOnSync(err error) error {
	if errors.Is(err, vfs.ErrSync) {
		return e.writer.Fail(err)
	}
	return err
}

// checkpointOnce syncs the log, then the views, then the checkpoint. In any other order a crash
// could leave a checkpoint that names what is not there. Appends go on meanwhile.
func (e *Engine) checkpointOnce() error {
	return e.maintain(func() error {
		vs := e.views.Load()
		if vs.frozen == 0 { // or else an attempt failed, and this one finishes it
			if err := vs.flush(); err != nil { // what a rebuild had no room for
				return err
			}
			e.mu.Lock()
			vs.freeze()
			vs.frozen = e.writer.Written()
			e.frozenTo, e.checkpointDue = vs.frozen, notDue
			e.mu.Unlock()
		}
		if err := e.writer.Sync(context.Background(), vs.frozen); err != nil {
			return err
		}
		if err := vs.flush(); err != nil {
			return err
		}
		vs.inFiles, vs.frozen = vs.frozen, 0
		e.merger.Within(0)
		return e.save(vs)
	})
}

// save writes a checkpoint of the views' files as they are, and removes those that it drops. It
// runs inside the checkpointing flight.
func (e *Engine) save(vs *viewSet) error {
	c := vs.describe(e.id)
	if err := checkpoint.Write(e.config.FS, e.config.Dir, c); err != nil {
		return err
	}
	e.checkpointed.Store(int64(c.Position))
	e.unsaved.Store(false)
	return vs.sweep(c)
}

// Merge does the merges of view files that are due.
func (e *Engine) Merge(ctx context.Context) error {
	return e.withViews(ctx, func(vs *viewSet) error { return e.mergeViews(ctx, vs, maxMergeBytes) })
}

func (e *Engine) mergeViews(ctx context.Context, vs *viewSet, maxBytes int64) error {
	var merged bool
	err := e.maintain(func() (err error) {
		merged, err = vs.merge(ctx, maxBytes)
		return err
	})
	if !merged || err != nil {
		return err
	}
	return e.saveMerged()
}

// saveMerged frees the inputs of merges, without cutting a new layer from the views' memory.
func (e *Engine) saveMerged() (err error) {
	for ran := false; !ran && err == nil; { // a run that was joined may have missed the merges
		err = e.checkpointing.Do(context.Background(), func() error {
			ran = true
			return e.maintain(func() error {
				if vs := e.views.Load(); vs.inFiles != 0 {
					return e.save(vs)
				}
				return nil // left to the checkpoint that is due
			})
		})
	}
	return err
}
