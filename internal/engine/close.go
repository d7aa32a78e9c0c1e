package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view"
)

// Close makes all that was appended durable, takes a checkpoint and releases the store. Calls that
// are under way finish or fail with errs.Closed. Another Close waits for the first, and returns nil.
func (e *Engine) Close() (err error) {
	e.closeOnce.Do(func() {
		if e.drainGroups(); e.config.Cluster != nil {
			e.config.Cluster.Stop()
		} else if e.started.Load() {
			e.deliverLast()
		}
		e.mu.Lock()
		e.beginClosing()
		e.mu.Unlock()
		if e.writer() != nil {
			e.running.Wait()
			e.cleaner.Stop()
			err = e.finishWriting()
		}
		err = errors.Join(err, e.letGo())
	})
	return err
}

func (e *Engine) finishWriting() error {
	ctx := context.Background()
	if e.replacing.Load() != nil { // and the next Open makes the views of whichever log is there
		return nil
	}
	if err := e.writer().Sync(ctx, e.writer().Written()); err != nil {
		return err
	}
	if err := e.writer().SyncDurableMark(); err != nil {
		return err
	}
	if err := e.SaveClock(); err != nil {
		return err
	}
	if err := e.Checkpoint(ctx); err != nil {
		return err
	}
	// The merges can wait for the next writer, and are no reason to doubt what was written.
	err := e.merge(ctx, view.Merging{MaxBytes: closingMergeBytes})
	if errors.Is(err, view.ErrDamaged) || errors.Is(err, errs.NoSpace) && !errors.Is(err, errs.WriteFailed) {
		return nil
	}
	return err
}

// letGo lets go of whatever has been opened, and writes no record.
func (e *Engine) letGo() (err error) {
	e.beginClosing()
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	e.released = true
	if e.writer() != nil {
		err = e.writer().Close()
	}
	if views := e.views.Load(); views != nil {
		views.Close()
	}
	if e.Log != nil {
		e.Log.Close()
	}
	e.cache.Close()
	if e.unlock != nil {
		err = errors.Join(err, e.unlock())
	}
	return err
}
