package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Checkpoint returns once a checkpoint covers all that has been written.
func (e *Engine) Checkpoint(ctx context.Context) error {
	for target := e.writer().Written(); e.checkpointedTo() < target || e.unsaved.Load(); {
		if err := e.checkpointing.Do(ctx, e.checkpointOnce); err != nil {
			return err
		}
	}
	return nil
}

// maintain runs a step that writes files other than the log's active segment.
func (e *Engine) maintain(step func() error) error {
	e.maintenance.RLock()
	defer e.maintenance.RUnlock()
	if e.released {
		return errs.Closed
	}
	if err := e.writer().Err(); err != nil {
		return err
	}
	return e.failOnSync(step())
}

// failOnSync stops the writer if err is a failed sync, since the disk can no longer be believed.
func (e *Engine) failOnSync(err error) error {
	if errors.Is(err, vfs.ErrSync) {
		return e.writer().Fail(err)
	}
	return err
}

// checkpointOnce syncs the log, then the views, then the checkpoint. In any other order a crash
// could leave a checkpoint that names what is not there. Appends go on meanwhile.
func (e *Engine) checkpointOnce() error {
	return e.maintain(func() error {
		e.mu.Lock()
		tight := e.spenders > 0
		e.mu.Unlock()
		if tight {
			return fmt.Errorf("%w: the last of it is in use for cleaning", errs.NoSpace)
		}
		views := e.views.Load()
		if views.Frozen == 0 { // or else an attempt failed, and this one finishes it
			if err := views.Flush(); err != nil { // what a rebuild had no room for
				return err
			}
			e.mu.Lock()
			views.Freeze()
			views.Frozen = e.writer().Written()
			e.frozenTo, e.checkpointDue, e.unflushed = views.Frozen, notDue, 0
			e.mu.Unlock()
		}
		if err := errors.Join(e.writer().Sync(context.Background(), views.Frozen), e.writer().CheckLinked()); err != nil {
			return err
		}
		if err := views.Flush(); err != nil {
			return err
		}
		views.InFiles, views.Frozen = views.Frozen, 0
		e.merger.RunWithin(0)
		if err := e.save(views); err != nil || !e.reserveLow.Swap(false) {
			return err
		}
		return e.fillReserve()
	})
}

// save writes a checkpoint of the views' files as they are, and removes those that it drops. It
// runs inside the checkpointing flight.
func (e *Engine) save(views *viewset.Set) error {
	c := views.Describe(e.parts.ID)
	if err := checkpoint.Write(e.parts.Dir.FS, e.parts.Dir.Path, c); err != nil {
		return err
	}
	e.checkpointed.Store(int64(c.Position))
	e.unsaved.Store(false)
	return errors.Join(views.Sweep(c), e.measure())
}
