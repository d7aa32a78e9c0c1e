package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/internal/view"
)

// Close makes all that was appended durable, takes a checkpoint and releases the store. Calls that
// are under way finish or fail with errs.Closed. Another Close waits for the first, and returns nil.
func (e *Engine) Close() (err error) {
	e.closeOnce.Do(func() {
		e.Groups.drain()
		e.coordinator.Stop()
		e.source.applying().Lock()
		e.beginClosing() // No record is applied after this.
		e.source.applying().Unlock()
		if !e.config.ReadOnly {
			e.Background.running.Wait()
			e.cleaner.Stop()
			err = e.finishWriting()
		}
		err = errors.Join(err, e.closeFiles())
	})
	return err
}

// finishWriting leaves the files so that the next Open has nothing to replay.
func (e *Engine) finishWriting() error {
	ctx := context.Background()
	if e.Replica.replacing.Load() != nil { // The next Open makes the views of whichever log is there.
		return nil
	}
	if err := e.syncAll(ctx); err != nil {
		return err
	}
	if err := e.writer().SyncDurableMark(); err != nil {
		return err
	}
	if err := e.clock.save(); err != nil {
		return err
	}
	if err := e.checkpoints.takeLast(ctx, e.cleaner.Expiry()); err != nil {
		return err
	}
	// The merges can wait for the next writer, and are no reason to doubt what was written.
	err := e.checkpoints.merge(mergeBy(ctx, view.Merging{MaxBytes: closingMergeBytes}))
	if errors.Is(err, view.ErrDamaged) || isFullDisk(err) {
		return nil
	}
	return err
}

// closeFiles closes whatever has been opened, and unlocks the directory. It writes no record.
func (e *Engine) closeFiles() error {
	e.beginClosing()
	return e.maintenance.close(func() (err error) {
		if w := e.writer(); w != nil {
			err = w.Close()
		}
		if views := e.views.Load(); views != nil {
			views.Close()
		}
		if e.Log != nil {
			e.Log.Close()
		}
		e.cache.Close()
		if e.unlockDir != nil {
			err = errors.Join(err, e.unlockDir())
		}
		return err
	})
}
