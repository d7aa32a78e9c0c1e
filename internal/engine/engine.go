// Package engine joins the log and its views into a store: one write path, the queries, recovery
// and the background steps.
//
// A message goes one way. Write decides its offset, appends it to the log and applies it to the
// views' memory, all under one lock, and then waits for the sync if the mode asks for that. A
// checkpoint later moves that memory to files. After a crash, Open takes the files that the last
// checkpoint names, and applies the rest of the log with the same code.
package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/flight"
	"github.com/braidlog/braid/internal/recordcache"
	"github.com/braidlog/braid/internal/settings"
	"github.com/braidlog/braid/internal/vfs"
	"github.com/braidlog/braid/internal/view"
)

// Config is all that an Engine takes from outside. Start from Defaults.
type Config struct {
	Dir        string
	Async      bool
	ReadOnly   bool
	CacheBytes int64
	Logger     *slog.Logger

	FS     vfs.FS
	Now    func() time.Time
	Random func() uint64 // safe for concurrent use
	Hash   func(commitlog.StoreID) view.Hash

	// BuiltIn replaces the defaults of settings, and is not held to their ranges.
	BuiltIn map[settings.ID]settings.Value
	// CheckpointBytes is how much the log grows before a checkpoint starts. Appends wait once it
	// has grown by backlogCheckpoints times as much, which bounds replay and the views' memory.
	CheckpointBytes int64
	MaxOpenSegments int
}

// An Engine is an open store. It is safe for concurrent use.
type Engine struct {
	config  Config
	id      commitlog.StoreID
	log     *commitlog.Log
	cache   *recordcache.Cache
	folders folders
	views   atomic.Pointer[viewSet] // replaced under mu

	// applied is how far the views cover the log. checkpointed <= durable <= written, and applied
	// trails written only by witnesses and segment headers, or while mu is held.
	applied      atomic.Int64
	checkpointed atomic.Int64
	unsaved      atomic.Bool // the checkpoint on disk names views that a rebuild has replaced

	closing context.Context // ends when Close begins
	close   context.CancelFunc

	// mu is the append lock: whoever holds it may apply records to the views.
	mu      sync.Mutex
	batch   batch
	waiters map[commitlog.QueueName]*waiter
	reading // a read-only store's alone

	// The rest is a writer's alone.
	writer *commitlog.Writer
	unlock func() error
	background

	// maintenance is shared by checkpoints and merges. A rebuild and the end of Close hold it alone.
	maintenance   sync.RWMutex
	released      bool // Close has let go of the folder; under maintenance
	checkpointing flight.Flight
	rebuilding    flight.Flight
}

func (e *Engine) now() commitlog.Stamp { return commitlog.StampOf(e.config.Now()) }

func (e *Engine) appliedTo() commitlog.Position { return commitlog.Position(e.applied.Load()) }

func (e *Engine) checkpointedTo() commitlog.Position {
	return commitlog.Position(e.checkpointed.Load())
}

// admitCall says why a call cannot start, if it cannot.
func (e *Engine) admitCall(ctx context.Context) error {
	if e.closing.Err() != nil {
		return errs.Closed
	}
	return ctx.Err()
}

// admitWrite is admitCall for calls that change the store.
func (e *Engine) admitWrite(ctx context.Context) error {
	if err := e.admitCall(ctx); err != nil || !e.config.ReadOnly {
		return err
	}
	return errs.ReadOnly
}

// snapshot returns the position below which a query that starts now sees records. The views run
// ahead of it by whatever has not been acknowledged yet, and it always lies between batches.
func (e *Engine) snapshot(ctx context.Context) (commitlog.Position, error) {
	if err := e.admitCall(ctx); err != nil {
		return 0, err
	}
	switch {
	case e.config.ReadOnly:
		err := e.catchUp()
		return e.appliedTo(), err
	case e.config.Async:
		return e.appliedTo(), nil
	default:
		return min(e.appliedTo(), e.writer.Durable()), nil
	}
}

// settle waits until queries see all that has been applied so far.
func (e *Engine) settle(ctx context.Context) error {
	if e.config.ReadOnly || e.config.Async {
		return nil
	}
	return e.writer.Sync(ctx, e.appliedTo())
}
