package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/watch"
)

var errFarBehind = errors.New("far behind the writer")

// A tailer is the source of a read-only store. Before each query, it applies what another process has appended.
type tailer struct {
	*state

	// mu's holder may apply records to the views, or replace them.
	mu        sync.Mutex
	tail      commitlog.Tail
	reloadAt  commitlog.Position // past this, the writer's newer files are cheaper than more replay
	checkedAt time.Time          // when the tail was last compared with the rest of the directory
	stale     bool               // a catch-up stopped, perhaps inside a batch, so the views cannot take another
	hub       watch.Hub          // has the followers that wait
	polling   bool               // a poll is scheduled
}

func (t *tailer) applying() sync.Locker { return &t.mu }

func (t *tailer) visible() commitlog.Position { return t.applied.Load() }

// waitVisible waits for the rest of a batch that is being applied. If a catch-up has failed, the views may hold marks
// that will never be visible, so it replaces them or fails too.
func (t *tailer) waitVisible(context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.stale:
		return nil
	case t.isClosing():
		return errs.Closed
	}
	return t.load(nil)
}

func (t *tailer) extent() (durable, written commitlog.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tail.Durable(), t.tail.End
}

func (t *tailer) snapshot(ctx context.Context) (commitlog.Position, error) {
	if err := t.queries.CheckOpen(ctx); err != nil {
		return 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.catchUp()
	return t.visible(), err
}

// catchUp applies what has been appended since the last query. Once that has come to more than the writer itself
// keeps in memory, or has been cleaned, it moves on to the writer's newer files instead. The caller holds mu.
func (t *tailer) catchUp() error {
	if t.isClosing() {
		return errs.Closed
	}
	durable, err := t.recheck()
	if t.stale || err != nil {
		return t.load(nil)
	}
	views := t.views.Load()
	tail, err := t.parts.Log.CatchUp(t.tail, func(r *commitlog.Record) error {
		if r.Position > t.reloadAt {
			return errFarBehind
		}
		if !t.hub.Idle() {
			t.hub.Changed(r) // Those who wake wait for mu, and so for the whole batch.
		}
		return views.Replay(r)
	})
	if err != nil || tail.End < durable {
		t.stale = true
		return t.load(nil)
	}
	t.tail = tail
	t.applied.Store(tail.End)
	return nil
}

// recheck lists the log's files again now and then, and returns how far the log is known to be durable. A tail that
// stays blank may be one that a repair has replaced, or that damage has zeroed. The caller holds mu.
func (t *tailer) recheck() (durable commitlog.Position, _ error) {
	if time.Since(t.checkedAt) < recheckInterval {
		return 0, nil
	}
	t.checkedAt = time.Now()
	saved, _, err := t.parts.Checkpoint()
	if err != nil {
		return 0, err
	}
	mark, err := t.parts.Log.DurableMark()
	if err != nil {
		return 0, err
	}
	return max(saved.Position, mark), t.parts.Log.Relist()
}

// reload takes the lock and calls load.
func (t *tailer) reload(damage error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isClosing() {
		return errs.Closed
	}
	return t.load(damage)
}

// load opens the views of the checkpoint on disk, and replays the rest of the log into their memory. Given damage
// that has been found in those views, it replays the whole log instead. The caller holds mu.
func (t *tailer) load(damage error) error {
	if err := t.parts.Log.CheckRepairComplete(); err != nil {
		return err
	}
	var cleanedPast commitlog.Position // the checkpoint of the last try, whose replay met a cleaned segment
	for {
		saved, err := t.parts.Saved()
		if err != nil {
			return err
		}
		if damage != nil {
			t.parts.StartOver(&saved, damage)
			saved.Views.KeyOrder.Foresee(t.views.Load().Settings)
		} else if saved.Checkpoint.Position == cleanedPast {
			t.parts.StartOver(&saved, commitlog.ErrCleaned)
		}
		logRebuild(t.config.Logger, saved.Unusable)
		err = t.replayInto(saved)
		if err == nil {
			return nil
		}
		saved.Views.Close()
		if !errors.Is(err, commitlog.ErrCleaned) {
			return err
		}
		cleanedPast = saved.Checkpoint.Position
	}
}

// replayInto brings saved views to the end of the log, and puts them in use. The caller holds mu.
func (t *tailer) replayInto(saved Saved) error {
	if err := t.parts.Log.Relist(); err != nil {
		return err
	}
	views := saved.Views
	tail, err := t.parts.Log.ReplayRuns(views.Start, saved.Checkpoint.Position, func(records []commitlog.Record) error {
		views.Apply(records)
		return nil
	})
	if err != nil {
		return err
	}
	if old := t.views.Load(); old != nil {
		views.Start = tail.End // Queries under way cannot tell which marks they have missed.
		defer old.Close()
	}
	t.views.Store(views)
	t.tail = tail
	t.checkedAt = time.Now()
	t.reloadAt = tail.End + backlogCheckpoints*commitlog.Position(t.config.CheckpointBytes)
	t.stale = false
	t.checkpointed.Store(saved.Checkpoint.Position)
	t.hub.ChangedAll(t.applied.Load()) // The records from there on have not been announced.
	t.applied.Store(tail.End)
	return nil
}
