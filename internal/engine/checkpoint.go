package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/flight"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A checkpointer moves the views' memory to files, merges those files, and names them in the checkpoint.
type checkpointer struct {
	*state
	maintenance *maintenanceLock
	appends     *commitPipeline
	space       *spaceManager
	background  *Background

	// running is the checkpoint that is being written. Callers that come meanwhile wait for it.
	running flight.Flight
	takers  atomic.Int32 // all who wait for a checkpoint, but for the background
	// merging lets one merge run at a time.
	merging  sync.Mutex
	mergers  atomic.Int32 // the merge that runs, and all who wait for it
	unsaved  atomic.Bool  // the checkpoint on disk does not name the views that are in use
	purgeDue atomic.Bool  // the next merge is to rewrite every file
	// everyBytes is Config.checkpointBytes for the settings that are in force.
	everyBytes atomic.Int64

	// expiry goes into each checkpoint once the store is closing, and savedExpiry is that of the one on disk.
	expiry, savedExpiry atomic.Pointer[checkpoint.Expiry]

	// The append lock guards these, so that an append can test them at no cost.
	frozenTo commitlog.Position // what the last checkpoint to start will cover
	due      urgency
}

type urgency int

const (
	notDue urgency = iota
	dueByTime
	dueNow
)

// isBacklogged reports whether appends have to wait for a checkpoint.
func (c *checkpointer) isBacklogged() bool {
	return int64(c.applied.Load()-c.checkpointed.Load()) >= backlogCheckpoints*c.everyBytes.Load()
}

// schedule makes sure that a checkpoint will cover what has been applied. The caller holds the append lock.
func (c *checkpointer) schedule() {
	switch grown := int64(c.applied.Load() - c.frozenTo); {
	case c.due < dueNow && grown >= c.everyBytes.Load():
		c.due = dueNow
		c.background.checkpointer.RunWithin(0)
	case c.due == notDue && grown > 0:
		c.due = dueByTime
		c.background.checkpointer.RunWithin(checkpointInterval)
	}
}

// scheduleCensus starts a checkpoint if a queue's counts need one. The caller holds the append lock.
func (c *checkpointer) scheduleCensus(views *viewset.Set) {
	if views.Marks.TakeCensusDue() && c.due < dueNow {
		c.due = dueNow
		c.background.checkpointer.RunWithin(0)
	}
}

// noteIdle starts a checkpoint now that no writer has to share the machine with it, so that a crash leaves little to
// replay. A short tail is replayed in no time, and is not worth new files.
func (c *checkpointer) noteIdle() {
	if int64(c.applied.Load()-c.checkpointed.Load()) >= c.everyBytes.Load()/idleCheckpointFraction {
		c.background.checkpointer.RunWithin(0)
	}
}

// take returns once a checkpoint covers all that has been written.
func (c *checkpointer) take(ctx context.Context) error {
	c.takers.Add(1)
	defer c.takers.Add(-1)
	return c.takePaced(ctx)
}

// takeLast is take for a store that applies no more records. It also saves until when retention has nothing to do.
func (c *checkpointer) takeLast(ctx context.Context, expiry checkpoint.Expiry) error {
	c.expiry.Store(&expiry)
	if err := c.take(ctx); err != nil {
		return err
	}
	if saved := c.savedExpiry.Load(); expiry.Until == saved.Until || expiry.Until == 0 {
		return nil
	}
	if err := c.saveMerged(); !isFullDisk(err) {
		return err
	}
	return nil
}

// takePaced is take for the background, which may rest while the store takes writes.
func (c *checkpointer) takePaced(ctx context.Context) error {
	target := c.writer().Written()
	for c.checkpointed.Load() < target || c.unsaved.Load() {
		if err := c.running.Do(ctx, c.writeShared); err != nil {
			return err
		}
	}
	return nil
}

// takeOrJoin takes one checkpoint, or waits for the one that is under way.
func (c *checkpointer) takeOrJoin(ctx context.Context) error {
	c.takers.Add(1)
	defer c.takers.Add(-1)
	return c.running.Do(ctx, c.writeShared)
}

func (c *checkpointer) writeShared() error { return c.maintenance.shared(c.write) }

// newFlushPacer returns the pacer of a checkpoint, which rests while the store takes writes. It stops doing so when the
// next one is a quarter due, and while someone waits for it.
func (c *checkpointer) newFlushPacer() *pace.Pacer {
	growing := pace.WhileGrowing(c.queries.Applied, commitlog.Position(c.everyBytes.Load()/4))
	return pace.New(func() bool { return growing() && c.takers.Load() == 0 }, time.Sleep)
}

// write syncs the log, then the views, then the checkpoint. In any other order a crash could leave a checkpoint that
// names what is not there. Appends go on meanwhile.
func (c *checkpointer) write() error {
	if c.space.reserveInUse() {
		return fmt.Errorf("%w: the last of it is in use for cleaning", errs.NoSpace)
	}
	views := c.views.Load()
	if views.Frozen == 0 { // Otherwise an attempt has failed, and this one finishes it.
		if err := views.Flush(nil); err != nil { // A rebuild may have had no room for its last layer.
			return err
		}
		c.freeze(views)
	}
	if err := errors.Join(c.writer().Sync(context.Background(), views.Frozen), c.writer().CheckLinked()); err != nil {
		return err
	}
	if err := views.Flush(c.newFlushPacer()); err != nil {
		return err
	}
	views.InFiles = views.Frozen
	views.Frozen = 0
	c.background.merger.RunWithin(0)
	if err := c.save(views); err != nil {
		return err
	}
	return c.space.topUpReserve()
}

// freeze ends the views' layer in memory, between two batches.
func (c *checkpointer) freeze(views *viewset.Set) {
	c.appends.exclusive(func() {
		views.Freeze()
		views.Frozen = c.writer().Written()
		c.frozenTo = views.Frozen
		c.due = notDue
		c.space.unflushed.Store(0)
	})
}

// save writes a checkpoint of the views' files as they are, and removes the files that it no longer names. It runs
// inside the running flight.
func (c *checkpointer) save(views *viewset.Set) error {
	saved := views.Describe(c.parts.ID)
	if expiry := c.expiry.Load(); expiry != nil {
		saved.Expiry = *expiry
	}
	if err := checkpoint.Write(c.parts.Dir.FS, c.parts.Dir.Path, saved); err != nil {
		return err
	}
	c.savedExpiry.Store(&saved.Expiry)
	c.checkpointed.Store(saved.Position)
	c.unsaved.Store(false)
	return errors.Join(views.Sweep(saved), c.space.measure())
}

// mergeDue does the merges that are due, or the purge if one has been asked for.
func (c *checkpointer) mergeDue(ctx context.Context) error {
	if c.purgeDue.Swap(false) {
		return c.purge(ctx)
	}
	return c.mergeOrRebuild(ctx, mergeBy(ctx, view.Merging{MaxBytes: maxMergeBytes, Pacer: c.newMergePacer()}))
}

// newMergePacer returns the pacer of a background merge, which rests while the store takes writes. It stops doing so
// when the next checkpoint is half due, and while someone waits for it.
func (c *checkpointer) newMergePacer() *pace.Pacer {
	growing := pace.WhileGrowing(c.queries.Applied, commitlog.Position(c.everyBytes.Load()/2))
	return pace.New(func() bool { return growing() && c.mergers.Load() == 1 }, time.Sleep)
}

// purge rewrites all views without the entries of records that are gone. If it fails, the cleaner's next round asks
// again.
func (c *checkpointer) purge(ctx context.Context) error {
	if err := c.take(ctx); err != nil { // Only files are rewritten, so the memory has to be in one.
		return err
	}
	return c.mergeOrRebuild(ctx, mergeBy(ctx, view.Merging{MaxBytes: maxMergeBytes, All: true}))
}

// eraseNames is the part of a purge that an erasure needs.
func (c *checkpointer) eraseNames(ctx context.Context, ofQueues bool) error {
	if err := c.take(ctx); err != nil {
		return err
	}
	err := c.mergeOrRebuild(ctx, func(views *viewset.Set, _ *commitlog.RemovedSet) (bool, error) {
		// No removal may be left out. None has to be, since the checkpoint above has followed the last rewrite.
		m := view.Merging{MaxBytes: maxMergeBytes, RemovedSet: c.parts.Log.Removed()}
		err := views.EraseNames(ctx, m, ofQueues, c.config.TidyingBytes/int64(2*len(views.All)))
		return true, errors.Join(err, m.RemovedSet.Close())
	})
	if err != nil || !c.unsaved.Load() {
		return err
	}
	return c.take(ctx) // The old files stay until a checkpoint names the new ones.
}

// A mergeStep merges some of the views' files, and reports whether it may have.
type mergeStep func(*viewset.Set, *commitlog.RemovedSet) (merged bool, err error)

// mergeBy returns the step that merges each view.
func mergeBy(ctx context.Context, m view.Merging) mergeStep {
	return func(views *viewset.Set, removed *commitlog.RemovedSet) (bool, error) {
		m.RemovedSet = removed
		return views.Merge(ctx, m)
	}
}

// mergeOrRebuild merges, and has the views rebuilt first if it finds one of them damaged.
func (c *checkpointer) mergeOrRebuild(ctx context.Context, step mergeStep) error {
	return c.queries.WithViews(ctx, func(*viewset.Set) error { return c.merge(step) })
}

// merge merges view files, and saves a checkpoint that names the results.
func (c *checkpointer) merge(step mergeStep) error {
	c.mergers.Add(1)
	defer c.mergers.Add(-1)
	c.merging.Lock()
	defer c.merging.Unlock()
	var merged bool
	err := c.maintenance.shared(func() (err error) {
		// An entry has to stay until the mark that killed it is in a file: see compaction/census.go.
		var inFiles commitlog.Position
		if !c.unsaved.Load() {
			inFiles = c.checkpointed.Load()
		}
		removed := c.parts.Log.RemovedBy(inFiles)
		merged, err = step(c.views.Load(), removed)
		return errors.Join(err, removed.Close())
	})
	if err != nil {
		return errors.Join(err, c.space.measure()) // Some of the views may have been merged.
	}
	if !merged {
		return nil
	}
	return c.saveMerged()
}

// saveMerged saves a checkpoint, which frees the inputs of merges, without cutting a new layer from the views' memory.
func (c *checkpointer) saveMerged() error {
	saveFiles := func() error {
		views := c.views.Load()
		if views.InFiles == 0 { // They have been rebuilt, or a checkpoint has failed, and another is due.
			c.unsaved.Store(true)
			return nil
		}
		return c.save(views)
	}
	var ran bool
	save := func() error {
		ran = true
		return c.maintenance.shared(saveFiles)
	}
	if err := c.running.Do(context.Background(), save); err != nil || ran {
		return err
	}
	// That run was under way already, and may have missed the merges. The next has not, whoever starts it. Waiting for
	// one of our own would hold up all merges for as long as one checkpoint follows another.
	return c.running.Do(context.Background(), save)
}
