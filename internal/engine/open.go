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
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/recordcache"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Open opens or creates a store and recovers it. It starts no goroutine: see Start.
func Open(c Config) (*Engine, error) {
	e := assemble(c)
	if err := e.open(); err != nil {
		return nil, errors.Join(err, e.closeFiles())
	}
	if c.Opened != nil {
		if err := c.Opened(e); err != nil {
			return nil, errors.Join(err, e.closeFiles())
		}
	}
	if c.Unlock != nil {
		e.unlockDir = c.Unlock
	}
	return e, nil
}

// Start releases what is overdue, and runs the background steps until Close.
func (e *Engine) Start() {
	if !e.config.ReadOnly {
		e.Background.start()
	}
}

// EndOverdue releases the scheduled messages that are due and ends the transactions that have timed out, as Start does.
// It starts no background step, and so no message expires, at Close either.
func (e *Engine) EndOverdue() { e.Background.endOverdue() }

// assemble makes an engine's parts, and gives each those that it needs. It touches no file.
func assemble(c Config) *Engine {
	s := &state{config: c, cache: recordcache.New(c.CacheBytes)}
	e := &Engine{
		state: s, appends: new(commitPipeline), maintenance: &maintenanceLock{state: s}, checkpoints: new(checkpointer),
		rebuilder: new(rebuilder), space: new(spaceManager), clock: new(savedClock), Background: new(Background), Replica: new(Replica),
	}
	s.queries = new(query.Runner)
	expiry := &query.Expiry{Now: s.Now, Unmarked: s.queries}
	s.coordinator = standalone{e}
	if c.Cluster != nil {
		s.coordinator = c.Cluster
	}
	var halt context.CancelCauseFunc
	s.halted, halt = context.WithCancelCause(context.Background())

	e.cleaner = cleaner.New(expiry, &cleanerStore{
		state: s, appends: e.appends, maintenance: e.maintenance, checkpoints: e.checkpoints, space: e.space, clock: e.clock,
		background: e.Background,
	}, c.TidyingBytes)
	*e.appends = commitPipeline{
		state: s, clock: e.clock, space: e.space, checkpoints: e.checkpoints, rebuilder: e.rebuilder, background: e.Background,
		replica: e.Replica,
	}
	*e.checkpoints = checkpointer{state: s, maintenance: e.maintenance, appends: e.appends, space: e.space, background: e.Background}
	*e.rebuilder = rebuilder{
		state: s, maintenance: e.maintenance, appends: e.appends, checkpoints: e.checkpoints, cleaner: e.cleaner,
		background: e.Background,
	}
	*e.space = spaceManager{state: s, maintenance: e.maintenance, cleaner: e.cleaner}
	*e.clock = savedClock{state: s, maintenance: e.maintenance, background: e.Background}
	*e.Background = Background{
		state: s, appends: e.appends, checkpoints: e.checkpoints, clock: e.clock, cleaner: e.cleaner,
		scheduler: scheduler.Scheduler{Queries: s.queries, Store: schedulerStore{e}},
	}
	*e.Replica = Replica{
		state: s, appends: e.appends, maintenance: e.maintenance, checkpoints: e.checkpoints, rebuilder: e.rebuilder,
		space: e.space, cleaner: e.cleaner, background: e.Background, halt: halt,
	}
	e.Groups = newGroups(s, e.appends)

	if c.ReadOnly {
		t := &tailer{state: s}
		e.source = t
		e.rebuilder.replace = t.reload
	} else {
		e.source = e.appends
		e.rebuilder.replace = e.rebuilder.rebuildFor
		e.Background.makeWorkers()
	}
	*s.queries = query.Runner{
		Views: &s.views, Codec: compression.New(), Snapshot: e.source.snapshot, WaitVisible: e.source.waitVisible,
		Visible: e.source.visible, Applied: s.applied.Load, Applying: e.source.applying(),
		RebuildViews: e.rebuilder.replaceDamaged, Failed: s.reportDamage,
	}
	if c.Cluster != nil {
		s.queries.CurrentHistory = c.Cluster.History
	}
	s.queries.Closing, e.beginClosing = context.WithCancel(query.AllowStale(context.Background()))
	e.Runner = *s.queries
	e.Expiry = expiry
	return e
}

func (e *Engine) open() error {
	dir, err := storedir.At(e.config.FS, e.config.Dir)
	if err != nil {
		return err
	}
	var id commitlog.StoreID
	if e.config.ReadOnly || e.config.Unlock != nil {
		id, err = dir.Identify()
	} else {
		id, e.unlockDir, err = dir.LockOrCreate(e.config.Random, e.config.Logger)
	}
	if err != nil {
		return err
	}
	e.parts, err = OpenParts(e.config, dir, id, e.cache)
	if err != nil {
		return err
	}
	e.Log = e.parts.Log
	e.queries.Log = e.Log
	if t, readOnly := e.source.(*tailer); readOnly {
		return t.reload(nil)
	}
	return e.recover()
}

// recover brings a writer's views to the end of the log, cuts a torn tail, and readies the log for appends.
func (e *Engine) recover() error {
	saved, tail, err := e.replay()
	if err != nil {
		return err
	}
	if err := e.clock.start(tail.End); err != nil {
		return err
	}
	if err := e.appends.startWriting(saved.Views, saved.Views.Start, tail); err != nil {
		return err
	}
	e.checkpoints.unsaved.Store(saved.Unusable != nil || saved.Views.InFiles == 0)
	e.checkpoints.savedExpiry.Store(&saved.Checkpoint.Expiry)
	if saved.Unusable == nil && saved.Checkpoint.Position == tail.End {
		e.cleaner.ResumeExpiry(saved.Checkpoint.Expiry)
	}
	return e.cleanUpAfterCrash(saved)
}

// replay applies to the checkpoint's views what the log has gained since. If cleaning has passed the checkpoint, it
// starts over from the log's origin.
func (e *Engine) replay() (saved Saved, tail commitlog.Tail, err error) {
	if err := e.Log.CheckRepairComplete(); err != nil {
		return saved, tail, err
	}
	saved, err = e.parts.Saved()
	if err != nil {
		return saved, tail, err
	}
	for {
		logRebuild(e.config.Logger, saved.Unusable)
		e.views.Store(saved.Views)
		fromOrigin := saved.Views.Start == commitlog.Origin
		var progress Progress
		if fromOrigin {
			progress = e.config.Progress
		}
		meter := e.parts.Meter(e.Closing, progress)
		apply := e.rebuilder.applier(e.Closing, saved.Views, saved.Checkpoint, meter)
		tail, err = e.Log.ReplayRuns(saved.Views.Start, saved.Checkpoint.Position, apply)
		meter.Done()
		if fromOrigin || !errors.Is(err, commitlog.ErrCleaned) {
			return saved, tail, err
		}
		e.parts.StartOver(&saved, err)
	}
}

// startWriting has the log cut its torn tail and start a writer, given the views that are in use and where their
// replay stopped. The caller holds mu, or is Open.
func (p *commitPipeline) startWriting(views *viewset.Set, replayedFrom commitlog.Position, tail commitlog.Tail) error {
	config := commitlog.WriterConfig{
		Limits:  limitsOf(views.Settings),
		Mapped:  p.config.Async,
		RoomLow: func() { p.background.allocator.RunWithin(0) },
		Synced:  func(took time.Duration) { p.observers.each(func(o Observer) { o.Synced(took) }) },
	}
	if p.isReplica() {
		config.FirstBatchBytes = replicaBatchBytes
	} else {
		// In durable mode queries show only what is durable, and must show all that an earlier writer has acknowledged.
		// That may lie past the durable mark, after a power cut or an async writer.
		config.RecoverLater = p.config.Async || tail.Durable() >= tail.End
	}
	w, err := p.parts.Log.StartWriting(tail, config)
	if errors.Is(err, errs.NoSpace) && !errors.Is(err, vfs.ErrSync) {
		// Cutting the tail and writing it again take room on a file system that copies on write.
		if err := p.parts.Dir.ReleaseReserve(); err != nil {
			return err
		}
		w, err = p.parts.Log.StartWriting(tail, config)
	}
	if err != nil {
		return err
	}
	p.logWriter.Store(w)
	p.applied.Store(tail.End)
	p.checkpointed.Store(replayedFrom)
	p.checkpoints.frozenTo = replayedFrom
	p.adoptSettings(views)
	if internal, _, err := views.Queues.Queues(commitlog.InternalPrefix, "", 1); len(internal) > 0 || err != nil {
		p.background.cleans.Store(true)
	}
	if receipts, _, err := views.Queues.Queues(dedupe.Queues, "", 1); len(receipts) > 0 || err != nil {
		p.changes.HasReceipts.Store(true)
	}
	return p.space.measure()
}

// cleanUpAfterCrash removes the files that a crash has left, and saves rebuilt views. None of that may keep a store on
// a full disk from opening.
func (e *Engine) cleanUpAfterCrash(saved Saved) error {
	// A file that cannot be removed yet is the cleaner's to retry and report.
	if err := e.Log.RemoveObsolete(); errors.Is(err, vfs.ErrSync) {
		return err
	}
	if err := e.clock.save(); err != nil {
		return err
	}
	if err := e.space.fillReserve(); err != nil {
		return err
	}
	e.space.reserveLow.Store(true) // It is, if the disk is full now.
	if !e.checkpoints.unsaved.Load() {
		return saved.Views.Sweep(saved.Checkpoint)
	}
	if err := e.checkpoints.take(context.Background()); !errors.Is(err, errs.NoSpace) {
		return err
	}
	return nil
}
