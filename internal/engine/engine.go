// Package engine joins the log and its views into a store: one write path, recovery and the
// background steps.
//
// A message goes one way. Submit decides its offset, appends it to the log and applies it to the
// views' memory, all under one lock, and then waits for the sync if the mode asks for that. A
// checkpoint later moves that memory to files. After a crash, Open takes the files that the last
// checkpoint names, and applies the rest of the log with the same code.
package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/flight"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/recordcache"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/viewset"
)

// An Engine is an open store. It is safe for concurrent use.
type Engine struct {
	query.Runner

	config Config
	parts  *Parts
	cache  *recordcache.Cache
	views  atomic.Pointer[viewset.Set] // replaced under mu

	// applied is how far the views cover the log. checkpointed <= durable <= written, and applied
	// trails written only by seals and segment headers, or while mu is held.
	applied      atomic.Int64
	checkpointed atomic.Int64
	unsaved      atomic.Bool // the checkpoint on disk does not name the views that are in use

	observers atomic.Pointer[[]Observer] // replaced under mu

	beginClosing context.CancelFunc
	halted       context.Context // ends when its cluster will give the store nothing more
	halt         context.CancelCauseFunc
	closeOnce    sync.Once

	// mu is the append lock: whoever holds it may apply records to the views.
	mu    sync.Mutex
	batch command.Batch
	hub   watch.Hub
	groups
	reading // a read-only store's alone

	// The rest is a writer's alone.
	writing       atomic.Pointer[commitlog.Writer] // replaced under mu
	cleaner       *cleaner.Cleaner
	unlock        func() error
	clock         savedClock
	timelineBegun bool // this writer has appended its first batch; under mu
	background
	capacity
	reserve

	replicated Replicated // under mu
	replacing  atomic.Pointer[replacement]

	// maintenance is shared by all who write files but the log's. A rebuild and the end of Close
	// hold it alone.
	maintenance   sync.RWMutex
	released      bool       // Close has let go of the directory; under maintenance
	rolledBack    bool       // the views stop short of the log, after a failed sync; under maintenance
	merging       sync.Mutex // comes before maintenance
	checkpointing flight.Flight
	rebuilding    flight.Flight
	hopeless      hopeless // owned by that flight
}

func (e *Engine) writer() *commitlog.Writer { return e.writing.Load() }

func (e *Engine) appliedTo() commitlog.Position { return commitlog.Position(e.applied.Load()) }

func (e *Engine) checkpointedTo() commitlog.Position {
	return commitlog.Position(e.checkpointed.Load())
}

// Writable says why a call that changes the store cannot start, if it cannot.
func (e *Engine) Writable(ctx context.Context) error {
	if err := e.CheckOpen(ctx); err != nil || !e.config.ReadOnly {
		return err
	}
	return errs.ReadOnly
}

// visible returns the position below which messages have been acknowledged, or are about to be. The
// views run ahead of it, and it always lies between batches.
func (e *Engine) visible() commitlog.Position {
	if e.config.Async || e.config.ReadOnly {
		return e.appliedTo()
	}
	return min(e.appliedTo(), e.writer().Durable())
}

// snapshot is the Runner's Snapshot.
func (e *Engine) snapshot(ctx context.Context) (commitlog.Position, error) {
	if err := e.CheckOpen(ctx); err != nil {
		return 0, err
	}
	if e.config.ReadOnly {
		err := e.catchUp()
		return e.visible(), err
	}
	if e.config.Cluster != nil {
		if err := e.awaitCluster(ctx); err != nil {
			return 0, err
		}
	}
	if below := e.visible(); e.views.Load().Marks.LastMark() < below {
		return below, nil
	}
	// A mark hides messages from the moment it is applied, so wait until it has been acknowledged.
	if err := e.settleBatch(ctx); err != nil {
		return 0, err
	}
	return e.visible(), nil
}

// settleBatch is the Runner's Settle. Reads go on after a failed sync, so that is no error here.
func (e *Engine) settleBatch(ctx context.Context) error {
	e.mu.Lock()
	e.mu.Unlock() //nolint:staticcheck // it waits for the rest of a batch that is being applied
	err := e.settle(ctx)
	if errors.Is(err, errs.WriteFailed) {
		return e.rollBack()
	}
	return err
}

// extent returns how far the log is durable, and its end.
func (e *Engine) extent() (durable, written commitlog.Position) {
	if e.config.Cluster != nil {
		applied := e.appliedTo()
		return applied, applied
	}
	if !e.config.ReadOnly {
		return e.writer().Durable(), e.writer().Written()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tail.Durable(), e.tail.End
}

// ID returns the store's identity.
func (e *Engine) ID() commitlog.StoreID { return e.parts.ID }

// settle waits until queries see all that has been applied so far.
func (e *Engine) settle(ctx context.Context) error {
	if e.config.ReadOnly || e.config.Async {
		return nil
	}
	return e.writer().Sync(ctx, e.appliedTo())
}
