package engine

import (
	"errors"
	"reflect"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/view"
)

var errFarBehind = errors.New("far behind the writer")

// reading is how far a read-only store has followed the log. It is under mu.
type reading struct {
	tail     commitlog.Tail
	reloadAt commitlog.Position
	stale    bool // a catch-up stopped, perhaps inside a batch, so the views cannot take another
}

// load gives a read-only store the views of the checkpoint on disk, and replays the rest of the log
// into their memory.
func (e *Engine) load() error {
	saved, vs, err := e.latestViews()
	if errors.Is(err, view.ErrDamaged) {
		e.config.Logger.Warn("replaying the whole log in place of the views", "cause", err)
		vs, err = e.emptyViews(), nil
	}
	if err != nil {
		return err
	}
	return e.replayInto(vs, saved.Position)
}

// latestViews opens the views of the checkpoint on disk. A live writer removes files once a newer
// checkpoint has dropped them, so a missing file is damage only if the checkpoint stays the same.
func (e *Engine) latestViews() (saved *checkpoint.Checkpoint, vs *viewSet, err error) {
	for {
		latest, failure := e.readCheckpoint()
		if failure != nil {
			return nil, nil, failure
		}
		if reflect.DeepEqual(latest, saved) {
			return saved, nil, err
		}
		saved = latest
		if vs, err = e.viewsAt(saved); !errors.Is(err, view.ErrDamaged) {
			return saved, vs, err
		}
	}
}

// replayInto brings a new set of views to the end of the log, and puts it in use. The caller holds
// mu, or is Open.
func (e *Engine) replayInto(vs *viewSet, durable commitlog.Position) error {
	err := e.log.Relist()
	var tail commitlog.Tail
	if err == nil {
		tail, err = e.log.Replay(vs.start, durable, vs.replay)
	}
	if err != nil {
		vs.close()
		return err
	}
	if old := e.views.Swap(vs); old != nil {
		old.close()
	}
	e.reading = reading{tail: tail, reloadAt: tail.End + backlogCheckpoints*commitlog.Position(e.config.CheckpointBytes)}
	e.checkpointed.Store(int64(durable))
	e.applied.Store(int64(tail.End))
	return nil
}

// catchUp applies what another process has appended since the last query. Once that has come to
// more than the writer itself keeps in memory, it moves on to the writer's newer files instead.
func (e *Engine) catchUp() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing.Err() != nil {
		return errs.Closed
	}
	if e.stale {
		return e.load()
	}
	vs := e.views.Load()
	tail, err := e.log.CatchUp(e.tail, func(r *commitlog.Record) error {
		if r.Position > e.reloadAt {
			return errFarBehind
		}
		return vs.replay(r)
	})
	if e.stale = err != nil; e.stale {
		return e.load()
	}
	e.tail = tail
	e.applied.Store(int64(tail.End))
	return nil
}
