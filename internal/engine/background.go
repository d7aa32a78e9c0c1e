package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/worker"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Background is a writer's upkeep. Each worker runs a step that anyone may call, and that an append calls itself when
// it cannot go on without it, so the workers only get ahead of need. A simulator starts none, and calls the steps.
type Background struct {
	*state
	appends     *commitPipeline
	checkpoints *checkpointer
	clock       *savedClock
	cleaner     *cleaner.Cleaner
	scheduler   scheduler.Scheduler

	allocator, syncer, roller, checkpointer, merger, cleaning *worker.Worker
	deliverer, timekeeper, clockSaver, sorter, expirer        *worker.Worker

	running sync.WaitGroup
	started atomic.Bool
	dormant atomic.Bool // start has left the workers to the first write

	// These save each append the workers' own locks.
	syncDue  atomic.Bool
	cleanDue atomic.Bool
	cleans   atomic.Bool // the store has a policy or a mark, so the cleaner has something to look at
	lowSpace atomic.Bool // a write has been refused for lack of space since the cleaner's last round

	hasPolicy      bool                     // the messages of some topic die by themselves; under the append lock
	syncedTo       commitlog.Position       // what had been applied at the syncer's last run; owned by it
	syncsSinceMark int                      // owned by the syncer
	sealedTo       commitlog.AtomicPosition // for which the sorter has been scheduled
	timeouts       scheduler.Timeouts       // owned by the timekeeper
}

func (b *Background) makeWorkers() {
	b.timeouts = scheduler.Timeouts{Scheduler: b.scheduler, Logger: b.config.Logger}
	b.allocator = worker.New("allocate log space", func() error { return b.writer().AllocateAhead() })
	b.syncer = worker.New("sync the log", b.Sync)
	b.roller = worker.New("roll an aged segment", b.RollIfAged)
	b.checkpointer = worker.New("take a checkpoint", func() error {
		return b.checkpoints.takePaced(context.Background())
	})
	b.merger = worker.New("merge view files", func() error { return b.checkpoints.mergeDue(b.queries.Closing) })
	b.cleaning = worker.New("compact and reclaim", b.Clean)
	b.expirer = worker.New("expire messages", b.Expire)
	b.sorter = worker.New("sort segments by queue", b.Sort)
	b.deliverer = worker.New("release scheduled messages", b.Deliver)
	b.timekeeper = worker.New("time out transactions", func() error { return b.TimeOut(b.config.Resolver) })
	b.clockSaver = worker.New("save the clock's state", b.clock.save)
}

func (b *Background) workers() []*worker.Worker {
	return []*worker.Worker{
		b.allocator, b.syncer, b.roller, b.checkpointer, b.merger, b.cleaning, b.deliverer, b.timekeeper, b.clockSaver,
		b.sorter, b.expirer,
	}
}

// start releases what is overdue, and runs the workers until the store closes.
//
// A node that is opened outside its cluster stays dormant until the caller writes, since it can never rejoin
// with a record that the cluster has not ordered.
func (b *Background) start() {
	if !b.isReplica() && b.parts.Dir.HasRaft() {
		b.dormant.Store(true)
		return
	}
	b.endOverdue()
	b.syncer.RunWithin(0)             // which finishes the log's recovery
	b.appends.exclusive(b.noteAppend) // for what recovery has replayed
	if unfinished, err := cleaner.Erasing(b.queries.Closing, b.queries); unfinished || err != nil {
		b.cleaning.RunWithin(0)
	}
	b.runWorkers()
}

// wake starts the workers of a dormant store. The caller holds the append lock, so Close has yet to wait for them.
func (b *Background) wake() {
	if b.dormant.Swap(false) {
		b.TakeLead()
		b.runWorkers()
	}
}

// failureLevel returns the level at which a step's failure is logged. A write that the cluster has not answered, as
// happens to a leader that is deposed, needs nobody's attention: whoever leads next takes the step again.
func failureLevel(err error) slog.Level {
	unanswered := errors.Is(err, errs.Unavailable) || errors.Is(err, errs.OutcomeUnknown)
	if unanswered && !errors.Is(err, errs.WriteFailed) && !errors.Is(err, errs.Damaged) {
		return slog.LevelWarn
	}
	return slog.LevelError
}

func (b *Background) runWorkers() {
	b.started.Store(true)
	b.roller.RunWithin(0)
	b.merger.RunWithin(0)
	b.scheduleSort()
	b.scheduleExpiry(b.cleaner.NextExpiry())
	for _, w := range b.workers() {
		b.running.Go(func() {
			w.Run(b.queries.Closing, func(err error, repeated bool) (retry bool) {
				b.reportDamage(err)
				if !repeated && !errors.Is(err, errs.Closed) {
					b.config.Logger.Log(context.Background(), failureLevel(err), "a background step failed",
						"step", w.Name(), "error", err)
				}
				// Clean schedules its own retries.
				return w != b.cleaning && !errors.Is(err, errs.WriteFailed) && !errors.Is(err, errs.Damaged)
			})
		})
	}
}

// failures returns the errors of the steps whose last run has failed.
func (b *Background) failures() (err error) {
	for _, w := range b.workers() {
		if failure := w.Err(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", w.Name(), failure))
		}
	}
	return err
}

// TakeLead starts the work that a cluster's follower leaves to its leader.
func (b *Background) TakeLead() {
	b.deliverer.RunWithin(0)
	b.timekeeper.RunWithin(0)
	b.roller.RunWithin(0)
	b.cleaning.RunWithin(0) // which schedules the next expiry
}

// NotifyLowSpace schedules a round of the cleaner within a second, since a write has been refused for lack of space.
func (b *Background) NotifyLowSpace() {
	b.lowSpace.Store(true)
	if b.cleans.Load() {
		b.cleaning.RunWithin(min(b.cleanerBackoff(), time.Second))
	}
}

// noteAppend makes sure that a sync, a checkpoint and a round of cleaning will follow what has been applied. The
// caller holds the append lock.
func (b *Background) noteAppend() {
	if !b.syncDue.Load() {
		b.syncDue.Store(true)
		b.syncer.RunWithin(syncInterval)
	}
	if b.cleans.Load() && !b.cleanDue.Load() {
		b.cleanDue.Store(true)
		b.cleaning.RunWithin(b.cleanerBackoff())
	}
	b.checkpoints.schedule()
}

// noteRecord schedules what a record other than a message calls for.
func (b *Background) noteRecord(r *commitlog.Record) {
	b.cleans.Store(true)
	switch r.Kind {
	case commitlog.KindScheduled:
		b.runAt(b.deliverer, new(pending.EnvelopeOf(r).Due))
	case commitlog.KindBegin:
		b.runAt(b.timekeeper, new(pending.EnvelopeOf(r).Due))
	}
}

// noteSettings schedules the steps again after the settings have changed.
func (b *Background) noteSettings(views *viewset.Set) {
	b.hasPolicy = cleaner.HasPolicy(views.Settings)
	if b.hasPolicy || views.Marks.LastMark() != 0 {
		b.cleans.Store(true)
	}
	b.cleanDue.Store(false) // The backoff may have become shorter.
	b.roller.RunWithin(0)
}

// noteHoldEnded runs the steps that a leap of the clock has held up.
func (b *Background) noteHoldEnded() {
	b.cleaning.RunWithin(0)
	b.timekeeper.RunWithin(0)
}

// Sync syncs what has been appended since its last call. It syncs the durable mark too on every few calls, and once
// the store has fallen idle.
func (b *Background) Sync() error {
	// In this order, an append that this call does not see finds the flag clear, and schedules the next.
	b.syncDue.Store(false)
	applied := b.applied.Load()
	idle := applied == b.syncedTo
	b.syncedTo = applied
	b.scheduleSort()
	b.scheduleRoll()
	if !idle {
		b.syncDue.Store(true)
		b.syncer.RunWithin(syncInterval)
	}
	if err := b.syncAll(context.Background()); err != nil {
		return err
	}
	if idle {
		b.checkpoints.noteIdle()
	}
	b.syncsSinceMark++
	if !idle && b.syncsSinceMark < syncsPerDurableMark {
		return nil
	}
	b.syncsSinceMark = 0
	return b.writer().SyncDurableMark()
}

// RollIfAged rolls a segment that has reached segment.ms although no append has come to do it.
func (b *Background) RollIfAged() error {
	before := b.writer().ActiveBase()
	if left, begun := b.writer().UntilAged(b.Now()); begun && left <= 0 {
		if !b.coordinator.Leads() {
			return nil
		}
		if err := b.appends.roll(context.Background()); err != nil {
			return err
		}
	}
	b.scheduleRoll()
	if b.writer().ActiveBase() != before {
		b.appends.exclusive(b.noteAppend) // A sealed segment calls for the same steps as a new record.
	}
	return nil
}

func (b *Background) scheduleRoll() {
	if left, begun := b.writer().UntilAged(b.Now()); begun {
		b.roller.RunWithin(min(left, clockCheckInterval))
	}
}

func (b *Background) cleanerBackoff() time.Duration {
	return max(b.views.Load().Settings.Get("", settings.CleanerBackoffMs).Duration(), time.Millisecond)
}

// Clean runs one round of the cleaner. It schedules the next if this one has failed, or if anything will come due by
// time alone. An append schedules one too.
func (b *Background) Clean() error {
	b.cleanDue.Store(false)
	lowSpace := b.lowSpace.Swap(false)
	began := time.Now()
	next, err := b.cleaner.Round(context.Background(), lowSpace)
	b.observers.each(func(o Observer) { o.Cleaned(time.Since(began), err) })
	b.sorter.RunWithin(0)
	b.scheduleExpiry(b.cleaner.NextExpiry())
	switch {
	case errors.Is(err, errs.WriteFailed):
	case err != nil:
		b.cleaning.RunWithin(max(b.cleanerBackoff(), time.Second))
	case next != commitlog.Never:
		b.cleaning.RunWithin(max(b.cleanerBackoff(), min(time.Duration(next-b.Now()), clockCheckInterval)))
	}
	return err
}

// Deliver releases the scheduled messages that are due, and sets the timer for the next.
func (b *Background) Deliver() error {
	if !b.coordinator.Leads() {
		return nil
	}
	next, err := b.scheduler.Deliver(b.queries.Closing)
	b.runAt(b.deliverer, next)
	return err
}

// TimeOut ends the transactions that are past their deadlines, and sets the timer for the next.
func (b *Background) TimeOut(resolve scheduler.Resolver) error {
	if !b.coordinator.Leads() {
		return nil
	}
	next, retry, err := b.timeouts.Run(b.queries.Closing, resolve)
	if !retry.IsZero() {
		b.timekeeper.RunWithin(time.Until(retry))
	}
	b.runAt(b.timekeeper, next)
	return err
}

// runAt makes a worker run at a time of day, if there is one.
func (b *Background) runAt(w *worker.Worker, t *commitlog.Time) {
	if t != nil {
		w.RunWithin(firstPiece(t.Std().Sub(b.config.Now())))
	}
}

// firstPiece cuts short a long wait for a time of day, since timers ignore steps of the clock and the machine's sleep.
func firstPiece(wait time.Duration) time.Duration {
	const pieces = 16
	return min(wait, max(wait/pieces, time.Minute), clockCheckInterval)
}

// endOverdue does for a store that has just opened what fell due while it was closed. A failure is
// left to the workers, which retry and report it, so that a full disk cannot keep the store shut.
func (b *Background) endOverdue() {
	if err := b.Deliver(); err != nil {
		b.deliverer.RunWithin(0)
	}
	if err := b.TimeOut(nil); err != nil || b.config.Resolver != nil {
		b.timekeeper.RunWithin(0)
	}
}

// finish releases and expires what is due as a running store closes, so that a short-lived writer leaves nothing
// overdue. What it cannot do waits for the next.
func (b *Background) finish() {
	if !b.started.Load() {
		return
	}
	if err := b.Deliver(); err != nil && !errors.Is(err, errs.WriteFailed) {
		b.config.Logger.Warn("scheduled messages that are due wait for the next Open", "error", err)
	}
	if err := b.cleaner.ExpireAtClose(b.queries.Closing); err != nil && !errors.Is(err, errs.WriteFailed) {
		b.config.Logger.Warn("messages that have expired stay until the next Open", "error", err)
	}
}
