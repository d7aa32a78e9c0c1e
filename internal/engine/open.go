package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/compression"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/recordcache"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Open opens or creates a store and recovers it. It starts no goroutine: see Start.
func Open(c Config) (*Engine, error) {
	e := &Engine{config: c, cache: recordcache.New(c.CacheBytes)}
	e.Runner = query.Runner{
		Views: &e.views, Codec: compression.New(), Snapshot: e.snapshot, WaitVisible: e.settleBatch,
		Visible: e.visible, Applied: e.appliedTo, RebuildViews: e.heal, Failed: e.noteDamage,
	}
	if c.Cluster != nil {
		e.CurrentHistory = c.Cluster.History
	}
	e.draining, e.beginDraining = context.WithCancel(context.Background())
	e.listeners = map[string][]*watch.Listener{}
	e.Closing, e.beginClosing = context.WithCancel(query.AllowStale(context.Background()))
	e.halted, e.halt = context.WithCancelCause(context.Background())
	err := e.openParts()
	if err == nil && c.ReadOnly {
		err = e.load()
	} else if err == nil {
		err = e.recover()
	}
	if err != nil {
		return nil, errors.Join(err, e.letGo())
	}
	if c.Unlock != nil {
		e.unlock = c.Unlock
	}
	return e, nil
}

func (e *Engine) openParts() error {
	dir, err := storedir.At(e.config.FS, e.config.Dir)
	var id commitlog.StoreID
	if err == nil && (e.config.ReadOnly || e.config.Unlock != nil) {
		id, err = dir.Identify()
	} else if err == nil {
		id, e.unlock, err = dir.LockOrCreate(e.config.Random)
	}
	if err == nil {
		e.parts, err = OpenParts(e.config, dir, id, e.cache)
	}
	if err != nil {
		return err
	}
	e.Log = e.parts.Log
	return nil
}

// recover brings a writer's views to the end of the log, and readies the log for appends.
func (e *Engine) recover() error {
	saved, tail, err := e.replay()
	if err != nil {
		return err
	}
	e.newWorkers()
	e.cleaner = cleaner.New(&e.Runner, cleaning{e})
	if err := e.startClock(tail.End); err != nil {
		return err
	}
	if err := e.startWriting(saved.Views, tail); err != nil {
		return err
	}
	e.unsaved.Store(saved.Unusable != nil || saved.Views.InFiles == 0)
	return e.tidy(saved)
}

// startWriting readies the log for appends, given the views that are in use and where their replay
// stopped. The caller holds mu, or is Open.
func (e *Engine) startWriting(views *viewset.Set, tail commitlog.Tail) error {
	config := commitlog.WriterConfig{
		Limits: limitsOf(views.Settings), Mapped: e.config.Async, RoomLow: func() { e.allocator.RunWithin(0) },
		Synced: func(took time.Duration) { e.observe(func(o Observer) { o.Synced(took) }) },
	}
	if e.config.Cluster != nil {
		config.FirstBatchBytes = copyBatchBytes
	}
	w, err := e.Log.StartWriting(tail, config)
	if errors.Is(err, errs.NoSpace) && !errors.Is(err, vfs.ErrSync) {
		// Cutting the tail and writing it again take room on a file system that copies on write.
		if err := e.parts.Dir.SpendReserve(); err != nil {
			return err
		}
		w, err = e.Log.StartWriting(tail, config)
	}
	if err != nil {
		return err
	}
	e.writing.Store(w)
	e.applied.Store(int64(tail.End))
	e.checkpointed.Store(int64(views.Start))
	e.frozenTo = views.Start
	e.adoptSettings(views.Settings)
	if internal, _, err := views.Queues.Queues(commitlog.InternalPrefix, "", 1); len(internal) > 0 || err != nil {
		e.cleans = true
	}
	if err := e.measure(); err != nil {
		return err
	}
	e.replicated, err = e.findReplicated(views, tail.End)
	return err
}

// replay applies to the saved views what the log has gained since.
func (e *Engine) replay() (saved Saved, tail commitlog.Tail, err error) {
	if err = e.Log.CheckRepairComplete(); err == nil {
		saved, err = e.parts.Saved()
	}
	if err != nil {
		return saved, tail, err
	}
	// Nothing can mend the views while startWriting asks them this.
	if _, err := progressOf(saved.Views); errors.Is(err, view.ErrDamaged) {
		e.parts.StartOver(&saved, err)
	}
	for {
		saved.warn(e.config.Logger)
		e.views.Store(saved.Views)
		var progress Progress
		if saved.Views.Start == commitlog.Origin {
			progress = e.config.Progress
		}
		meter := e.parts.Meter(e.Closing, progress)
		tail, err = e.Log.Replay(saved.Views.Start, saved.Checkpoint.Position, e.builder(e.Closing, saved.Views, saved.Checkpoint, meter))
		meter.Done()
		if !errors.Is(err, commitlog.ErrCleaned) || saved.Views.Start == commitlog.Origin {
			return saved, tail, err
		}
		e.parts.StartOver(&saved, err)
	}
}

// tidy clears away what a crash left behind. None of it may keep a store on a full disk from opening.
func (e *Engine) tidy(saved Saved) error {
	// A file that cannot be removed yet is the cleaner's to retry and report.
	if err := e.Log.RemoveObsolete(); errors.Is(err, vfs.ErrSync) {
		return err
	}
	if err := e.SaveClock(); err != nil {
		return err
	}
	if err := e.fillReserve(); err != nil {
		return err
	}
	e.reserveLow.Store(true) // as it is if the disk is full now
	if !e.unsaved.Load() {
		return saved.Views.Sweep(saved.Checkpoint)
	}
	if err := e.Checkpoint(context.Background()); !errors.Is(err, errs.NoSpace) {
		return err
	}
	return nil
}
