package engine

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/recordcache"
	"github.com/braidlog/braid/internal/view"
)

// Open opens or creates a store and recovers it. It starts no goroutine: see Start.
func Open(c Config) (_ *Engine, err error) {
	if c.Dir == "" {
		return nil, errs.Invalidf("the folder's path is empty")
	}
	// Files are opened long after this, when the working directory may be another.
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, err
	}
	e := &Engine{config: c, waiters: map[commitlog.QueueName]*waiter{}, cache: recordcache.New(c.CacheBytes)}
	e.closing, e.close = context.WithCancel(context.Background())
	if c.ReadOnly {
		e.id, err = c.identify()
	} else {
		e.id, e.unlock, err = c.claim()
	}
	if err == nil {
		err = e.openLog()
	}
	if err == nil && c.ReadOnly {
		err = e.load()
	} else if err == nil {
		err = e.recover()
	}
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

func (e *Engine) openLog() (err error) {
	c := &e.config
	e.folders = newFolders(view.Env{FS: c.FS, Dir: c.Dir, Hash: c.Hash(e.id), Random: c.Random, Logger: c.Logger})
	e.log, err = commitlog.Open(commitlog.Config{
		FS: c.FS, Dir: c.logDir(), ID: e.id, MaxOpenSegments: c.MaxOpenSegments, Cache: e.cache, Logger: c.Logger,
	})
	return err
}

// readCheckpoint returns the checkpoint on disk or, if there is no usable one, that of an empty log.
func (e *Engine) readCheckpoint() (*checkpoint.Checkpoint, error) {
	c, err := checkpoint.Read(e.config.FS, e.config.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, errs.Damaged):
		e.config.Logger.Warn("ignoring the checkpoint and replaying the whole log", "cause", err)
	case err != nil:
		return nil, err
	case c.ID != e.id:
		e.config.Logger.Warn("ignoring another store's checkpoint and replaying the whole log")
	default:
		return c, nil
	}
	vs := e.emptyViews()
	defer vs.close()
	return vs.describe(e.id), nil
}

// recover brings a writer's views to the end of the log, and readies the log for appends.
func (e *Engine) recover() error {
	saved, err := e.readCheckpoint()
	if err != nil {
		return err
	}
	vs, err := e.viewsAt(saved)
	if errors.Is(err, view.ErrDamaged) {
		e.config.Logger.Warn("rebuilding the views from the log", "cause", err)
		vs, err = e.emptyViews(), nil
		e.unsaved.Store(true)
	}
	if err != nil {
		return err
	}
	e.views.Store(vs)
	e.checkpointed.Store(int64(vs.start))
	e.frozenTo = vs.start
	tail, err := e.log.Replay(vs.start, saved.Position, e.builder(e.closing, vs, saved))
	if err != nil {
		return err
	}
	e.newWorkers()
	e.writer, err = e.log.StartWriting(tail, commitlog.WriterConfig{
		Limits: vs.limits(), Mapped: e.config.Async, RoomLow: func() { e.allocator.Within(0) },
	})
	if err != nil {
		return err
	}
	e.applied.Store(int64(tail.End))
	if vs.inFiles == saved.Position {
		return vs.sweep(saved)
	}
	// The views were built anew, and nothing on disk names their files yet.
	if err := e.Checkpoint(context.Background()); !errors.Is(err, errs.NoSpace) {
		return err
	}
	return nil // reads work on a full disk, and the checkpointer will try again
}

// Close makes all that was appended durable, takes a checkpoint and releases the store. Calls that
// are under way finish or fail with errs.Closed. Closing again does nothing.
func (e *Engine) Close() error {
	e.mu.Lock()
	closed := e.closing.Err() != nil
	e.close()
	e.mu.Unlock()
	if closed {
		return nil
	}
	var err error
	if e.writer != nil {
		e.running.Wait()
		err = e.finishWriting()
	}
	return errors.Join(err, e.release())
}

func (e *Engine) finishWriting() error {
	ctx := context.Background()
	if err := e.writer.Witness(e.now()); err != nil {
		return err
	}
	if err := e.Checkpoint(ctx); err != nil {
		return err
	}
	// A damaged view is the next writer's to rebuild, and no reason to doubt what was written.
	if err := e.mergeViews(ctx, e.views.Load(), closingMergeBytes); !errors.Is(err, view.ErrDamaged) {
		return err
	}
	return nil
}

// release lets go of whatever has been opened, and writes no record.
func (e *Engine) release() (err error) {
	e.close()
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	e.released = true
	if e.writer != nil {
		err = e.writer.Close()
	}
	if vs := e.views.Load(); vs != nil {
		vs.close()
	}
	if e.log != nil {
		e.log.Close()
	}
	e.cache.Close()
	if e.unlock != nil {
		err = errors.Join(err, e.unlock())
	}
	return err
}
