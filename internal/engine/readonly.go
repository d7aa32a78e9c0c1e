package engine

import (
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

var errFarBehind = errors.New("far behind the writer")

// reading is how far a read-only store has followed the log. It is under mu.
type reading struct {
	tail     commitlog.Tail
	reloadAt commitlog.Position
	checked  time.Time // when the tail was last held against the rest of the directory
	stale    bool      // a catch-up stopped, perhaps inside a batch, so the views cannot take another
}

// load gives a read-only store the views of the checkpoint on disk, and replays the rest of the log
// into their memory. The caller holds mu, or is Open.
func (e *Engine) load() error { return e.loadUnless(nil) }

// loadUnless is load, but given a cause to distrust the saved views, it replays the whole log.
func (e *Engine) loadUnless(distrust error) error {
	if err := e.Log.CheckRepairComplete(); err != nil {
		return err
	}
	for overtaken := commitlog.Position(0); ; {
		saved, err := e.parts.Saved()
		if err != nil {
			return err
		}
		if distrust != nil {
			e.parts.StartOver(&saved, distrust)
		} else if saved.Checkpoint.Position == overtaken { // and no newer checkpoint has come
			e.parts.StartOver(&saved, commitlog.ErrCleaned)
		}
		saved.warn(e.config.Logger)
		if err := e.replayInto(saved); !errors.Is(err, commitlog.ErrCleaned) {
			return err
		}
		overtaken = saved.Checkpoint.Position
	}
}

// replayInto brings saved views to the end of the log, and puts them in use.
func (e *Engine) replayInto(saved Saved) error {
	views, durable := saved.Views, saved.Checkpoint.Position
	err := e.Log.Relist()
	var tail commitlog.Tail
	if err == nil {
		tail, err = e.Log.Replay(views.Start, durable, views.Replay)
	}
	if err != nil {
		views.Close()
		return err
	}
	if old := e.views.Load(); old != nil {
		views.Start = tail.End // queries under way cannot tell which marks they have missed
		defer old.Close()
	}
	e.views.Store(views)
	e.reading = reading{tail: tail, checked: time.Now(), reloadAt: tail.End + backlogCheckpoints*commitlog.Position(e.config.CheckpointBytes)}
	e.checkpointed.Store(int64(durable))
	e.applied.Store(int64(tail.End))
	return nil
}

// catchUp applies what another process has appended since the last query. Once that has come to
// more than the writer itself keeps in memory, or has been cleaned, it moves on to the writer's
// newer files instead.
func (e *Engine) catchUp() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Closing.Err() != nil {
		return errs.Closed
	}
	floor, err := e.recheck()
	if e.stale || err != nil {
		return e.load()
	}
	views := e.views.Load()
	tail, err := e.Log.CatchUp(e.tail, func(r *commitlog.Record) error {
		if r.Position > e.reloadAt {
			return errFarBehind
		}
		return views.Replay(r)
	})
	if e.stale = err != nil || tail.End < floor; e.stale {
		return e.load()
	}
	e.tail = tail
	e.applied.Store(int64(tail.End))
	return nil
}

// recheck now and then learns of new files, and returns how far the log is known to be
// durable. A tail that stays blank may also be one that a repair has replaced, or damage has zeroed.
func (e *Engine) recheck() (floor commitlog.Position, err error) {
	if time.Since(e.checked) < recheckInterval {
		return 0, nil
	}
	e.checked = time.Now()
	saved, _, err := e.parts.Checkpoint()
	if err != nil {
		return 0, err
	}
	mark, err := e.Log.DurableMark()
	if err != nil {
		return 0, err
	}
	return max(saved.Position, mark), e.Log.Relist()
}
