package engine

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// rollBack takes out of the views the batches that were applied before their sync failed, and so will never be
// acknowledged. It opens the checkpoint's views again, and replays the log into their memory as far as that is
// durable. It writes nothing: the writer has stopped, and the next Open decides on those batches.
func (e *Engine) rollBack() error {
	done := e.cleaner.Unthrottle()
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	done()
	if e.released {
		return errs.Closed
	}
	durable := e.writer().Durable()
	if e.appliedTo() <= durable { // another query has seen to it
		return nil
	}
	saved, err := e.parts.Saved()
	if err != nil {
		return err
	}
	err = e.Log.Scan(saved.Views.Start, durable, saved.Views.Replay)
	if errors.Is(err, commitlog.ErrCleaned) {
		e.parts.StartOver(&saved, err)
		err = e.Log.Scan(commitlog.Origin, durable, saved.Views.Replay)
	}
	if err != nil {
		saved.Views.Close()
		return err
	}
	saved.Views.Start = durable // queries under way cannot tell which marks they have missed
	e.mu.Lock()
	defer e.mu.Unlock()
	e.views.Swap(saved.Views).Close()
	e.applied.Store(int64(durable))
	e.rolledBack = true
	return nil
}
