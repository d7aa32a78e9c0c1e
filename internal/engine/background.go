package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/worker"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/scheduler"
)

// background is a writer's upkeep. Each worker calls a step that anyone may call, and that an append
// calls itself when it cannot go on without, so the workers only get ahead of need.
type background struct {
	allocator, syncer, ager, checkpointer, merger, sweeper *worker.Worker
	deliverer, timekeeper, clockSaver                      *worker.Worker
	running                                                sync.WaitGroup
	started                                                atomic.Bool
	dormant                                                bool // Start has left the workers to the first write; under mu

	// Under mu, these spare each append the workers' own locks.
	syncDue       bool
	cleans        bool // the store has a policy or a mark, so the cleaner has something to look at
	cleanDue      bool
	pressed       bool // a write has been refused for lack of space since the cleaner's last round
	checkpointDue urgency
	frozenTo      commitlog.Position // what the last checkpoint to start will cover

	purgeDue atomic.Bool // the next merge is to rewrite every file

	syncedTo       commitlog.Position // what had been applied at the syncer's last run; owned by it
	syncsSinceMark int                // owned by the syncer
	timeouts       scheduler.Timeouts // owned by the timekeeper
}

type urgency int

const (
	notDue urgency = iota
	dueByTime
	dueNow
)

func (e *Engine) newWorkers() {
	e.allocator = worker.New("allocate log space", func() error { return e.writer().AllocateAhead() })
	e.syncer = worker.New("sync the log", e.SyncInBackground)
	e.ager = worker.New("roll an aged segment", e.RollIfAged)
	e.checkpointer = worker.New("take a checkpoint", func() error { return e.Checkpoint(context.Background()) })
	e.merger = worker.New("merge view files", func() error { return e.Merge(e.Closing) })
	e.sweeper = worker.New("compact and reclaim", e.CleanRound)
	e.deliverer = worker.New("release scheduled messages", e.Deliver)
	e.clockSaver = worker.New("save the clock's state", e.SaveClock)
	e.timeouts = scheduler.Timeouts{Releaser: e.releaser(), Logger: e.config.Logger}
	e.timekeeper = worker.New("time out transactions", func() error { return e.TimeOut(e.config.Resolver) })
}

func (b *background) workers() []*worker.Worker {
	return []*worker.Worker{b.allocator, b.syncer, b.ager, b.checkpointer, b.merger, b.sweeper, b.deliverer, b.timekeeper, b.clockSaver}
}

// Start releases what is overdue, and runs the background steps until Close. A simulator calls the
// steps itself instead.
//
// A node that is opened outside its cluster stays dormant until the caller writes, since it can never rejoin
// with a record that the cluster has not ordered.
func (e *Engine) Start() {
	if e.config.ReadOnly {
		return
	}
	if e.config.Cluster == nil && e.parts.Dir.HasRaft() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.dormant = true
		return
	}
	e.endOverdue()
	e.mu.Lock()
	e.scheduleUpkeep() // for what recovery replayed
	e.mu.Unlock()
	if unfinished, err := cleaner.Erasing(e.Closing, &e.Runner); unfinished || err != nil {
		e.sweeper.RunWithin(0)
	}
	e.runWorkers()
}

// wake starts the workers of a dormant store. The caller holds mu.
func (e *Engine) wake() {
	if e.dormant {
		e.dormant = false
		e.TakeLead()
		e.runWorkers()
	}
}

func (e *Engine) runWorkers() {
	e.started.Store(true)
	e.ager.RunWithin(0)
	e.merger.RunWithin(0)
	for _, w := range e.workers() {
		e.running.Go(func() {
			w.Run(e.Closing, func(err error, repeated bool) bool {
				if e.noteDamage(err); !repeated && !errors.Is(err, errs.Closed) {
					e.config.Logger.Error("a background step failed", "step", w.Name(), "error", err)
				}
				return w != e.sweeper && !errors.Is(err, errs.WriteFailed) && !errors.Is(err, errs.Damaged)
			})
		})
	}
}

// scheduleUpkeep makes sure that a sync, a checkpoint and a round of cleaning will follow.
// The caller holds mu.
func (e *Engine) scheduleUpkeep() {
	if !e.syncDue {
		e.syncDue = true
		e.syncer.RunWithin(syncInterval)
	}
	if e.cleans && !e.cleanDue {
		e.cleanDue = true
		e.sweeper.RunWithin(e.backoff())
	}
	switch grown := int64(e.appliedTo() - e.frozenTo); {
	case e.checkpointDue < dueNow && grown >= e.config.CheckpointBytes:
		e.checkpointDue = dueNow
		e.checkpointer.RunWithin(0)
	case e.checkpointDue == notDue && grown > 0:
		e.checkpointDue = dueByTime
		e.checkpointer.RunWithin(checkpointInterval)
	}
}

// SyncInBackground syncs what has been appended since its last call. It syncs the durable mark too on every
// few calls, and once the store has fallen idle.
func (e *Engine) SyncInBackground() error {
	e.mu.Lock()
	idle := e.appliedTo() == e.syncedTo
	e.syncedTo = e.appliedTo()
	e.syncDue = !idle
	e.mu.Unlock()
	e.scheduleRoll()
	if !idle {
		e.syncer.RunWithin(syncInterval)
	}
	if err := e.writer().Sync(context.Background(), e.writer().Written()); err != nil {
		return err
	}
	e.syncsSinceMark++
	if !idle && e.syncsSinceMark < syncsPerDurableMark {
		return nil
	}
	e.syncsSinceMark = 0
	return e.writer().SyncDurableMark()
}

// RollIfAged rolls a segment that has reached segment.ms although no append has come to do it.
func (e *Engine) RollIfAged() error {
	before := e.writer().ActiveBase()
	if left, begun := e.writer().UntilAged(e.Now()); begun && left <= 0 {
		if !e.leads() {
			return nil
		}
		if err := e.roll(context.Background()); err != nil {
			return err
		}
	}
	e.scheduleRoll()
	if e.writer().ActiveBase() != before {
		e.mu.Lock()
		e.scheduleUpkeep() // which a sealed segment calls for as a new record does
		e.mu.Unlock()
	}
	return nil
}

func (e *Engine) scheduleRoll() {
	if left, begun := e.writer().UntilAged(e.Now()); begun {
		e.ager.RunWithin(min(left, clockCheckInterval))
	}
}
