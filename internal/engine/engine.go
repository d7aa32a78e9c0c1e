package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/engine/watch"
)

// An Engine is an open store. It is safe for concurrent use.
type Engine struct {
	query.Runner
	*state

	Background *Background
	Groups     *Groups
	Replica    *Replica

	source      source
	appends     *commitPipeline
	maintenance *maintenanceLock
	checkpoints *checkpointer
	rebuilder   *rebuilder
	space       *spaceManager
	clock       *savedClock
	cleaner     *cleaner.Cleaner

	unlockDir    func() error
	beginClosing context.CancelFunc
	closeOnce    sync.Once
}

// A source is where the views get their records: the commitPipeline of a writer, or the tailer of a read-only store.
type source interface {
	// snapshot returns the position below which a query that starts now sees messages. Every mark that has been
	// applied lies below it.
	snapshot(context.Context) (commitlog.Position, error)
	// visible returns the position below which messages have been acknowledged, or are about to be. It lies
	// between batches, and the views may be ahead of it.
	visible() commitlog.Position
	// waitVisible waits until queries see all that has been applied, or until that has been rolled back.
	waitVisible(context.Context) error
	// extent returns how far the log is durable, and its end.
	extent() (durable, written commitlog.Position)
	// applying returns the lock that is held while a record is being applied.
	applying() sync.Locker
	// await returns when a queue may have a visible message at or after an offset.
	await(context.Context, commitlog.QueueName, commitlog.Offset) error
	// follow calls advance until a feed has reached the end of the log, and then waits for more records. It returns
	// at once if advance returns false.
	follow(ctx context.Context, f *query.Feed, advance func() (more bool)) error
	// withHub runs a function on the hub of waiting readers, while no record is being applied.
	withHub(func(*watch.Hub))
}

// ID returns the store's identity.
func (e *Engine) ID() commitlog.StoreID { return e.parts.ID }

// Dir returns the store's directory, as an absolute path.
func (e *Engine) Dir() string { return e.parts.Dir.Path }

// Logger returns where the store logs.
func (e *Engine) Logger() *slog.Logger { return e.config.Logger }

// SameStore reports whether two engines, open or closed, show one store: they have opened one directory, or are nodes
// of a cluster. A backup and what is restored from it have their source's identity, but are stores of their own.
func (e *Engine) SameStore(other *Engine) bool {
	if e == other {
		return true
	}
	nodes := e.isReplica() && other.isReplica()
	return e.ID() == other.ID() && (nodes || e.Dir() == other.Dir())
}

// Clock reads a writer's clock for a step by which time destroys something.
func (e *Engine) Clock() command.Clock { return e.clock.Read() }

// TrustClock ends the hold that follows a leap of the clock, if there is one.
func (e *Engine) TrustClock() { e.clock.trust() }

// Submit carries out a command, and appends the receipts of its messages to dst.
//
// An error that matches errs.OutcomeUnknown came after the batch reached the log. After any other,
// nothing was written.
func (e *Engine) Submit(ctx context.Context, c *command.Command, dst []dedupe.Receipt) ([]dedupe.Receipt, error) {
	var began time.Time
	if e.observers.present() {
		began = time.Now()
	}
	var receipts []dedupe.Receipt
	var err error
	if len(c.Deletions) == 0 {
		receipts, err = e.appends.submit(ctx, c, dst)
	} else {
		receipts, err = e.submitWithDeletions(ctx, c, dst)
	}
	if !began.IsZero() && !errors.Is(err, command.ErrOutdated) {
		e.observers.wrote(time.Since(began), receipts[min(len(dst), len(receipts)):], err)
	}
	if err != nil && errors.Is(err, errs.NoSpace) {
		e.Background.NotifyLowSpace()
	}
	return receipts, err
}

// submitWithDeletions has the cleaner plan a command's deletions, and write them with the rest.
func (e *Engine) submitWithDeletions(
	ctx context.Context, c *command.Command, dst []dedupe.Receipt,
) ([]dedupe.Receipt, error) {
	if err := e.prepareChange(ctx); err != nil {
		return dst, err
	}
	// Without the copy, the compiler would put every command's records on the heap.
	own := new(command.Command)
	own.Append(c)
	receipts, err := e.cleaner.Write(ctx, own)
	return append(dst, receipts...), err
}

// SubmitUnsynced is Submit for moves of cursors that have to outlast the process, but not a power cut.
// It waits for no sync, so queries may not see them yet. In a cluster it waits as Submit does, since it is another
// node that has to find them.
func (e *Engine) SubmitUnsynced(ctx context.Context, c *command.Command) error {
	if e.isReplica() {
		_, err := e.Submit(ctx, c, nil)
		return err
	}
	if err := e.Writable(ctx); err != nil {
		return err
	}
	_, err := e.appends.append(ctx, c, new(attempt), nil)
	if errors.Is(err, errs.NoSpace) {
		e.Background.NotifyLowSpace()
	}
	return err
}

// Prepare stores a command's records as an open transaction.
func (e *Engine) Prepare(ctx context.Context, c command.Command, name string, timeout time.Duration) error {
	if len(c.Deletions) > 0 {
		return errs.Invalidf("a transaction cannot hold a deletion")
	}
	c.Txn = &command.TxnOp{Kind: commitlog.KindBegin, Name: name, Timeout: timeout, HasResolver: e.config.Resolver != nil}
	_, err := e.Submit(ctx, &c, nil)
	return err
}

// Sync makes all that has been appended durable.
func (e *Engine) Sync(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	return e.syncAll(ctx)
}

// Checkpoint returns once a checkpoint covers all that has been written.
func (e *Engine) Checkpoint(ctx context.Context) error { return e.checkpoints.take(ctx) }

// Merge does the merges of view files that are due.
func (e *Engine) Merge(ctx context.Context) error { return e.checkpoints.mergeDue(ctx) }

// Rebuild makes all views again from the log. Queries and appends go on with the old ones, which
// stay in force, on disk too, unless it succeeds.
func (e *Engine) Rebuild(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	if err := e.rebuilder.rebuild(ctx); err != nil {
		return err
	}
	return e.checkpoints.take(ctx)
}

// Await returns when a queue may have a visible message at or after an offset.
func (e *Engine) Await(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) error {
	return e.source.await(ctx, queue, offset)
}

// CatchUp calls advance until a feed has reached the end of the log, and then waits for more records. It returns at
// once if advance returns false.
func (e *Engine) CatchUp(ctx context.Context, f *query.Feed, advance func() (more bool)) error {
	return e.source.follow(ctx, f, advance)
}

// Cleaner returns what deletes, unless the store takes no writes.
func (e *Engine) Cleaner(ctx context.Context) (*cleaner.Cleaner, error) {
	return e.cleaner, e.prepareChange(ctx)
}

// Scheduler returns what ends pending records, unless the store takes no writes.
func (e *Engine) Scheduler(ctx context.Context) (scheduler.Scheduler, error) {
	return e.Background.scheduler, e.prepareChange(ctx)
}

// prepareChange comes before a change that is planned from queries. It brings a replica up to date, whatever the
// context allows, so that the plan is not stale.
func (e *Engine) prepareChange(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	return e.coordinator.Barrier(ctx)
}

// schedulerStore is the engine as a scheduler.Store.
type schedulerStore struct{ engine *Engine }

func (s schedulerStore) Now() commitlog.Stamp { return s.engine.Now() }
func (s schedulerStore) Clock() command.Clock { return s.engine.Clock() }

func (s schedulerStore) Submit(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error) {
	return s.engine.Submit(ctx, c, nil)
}

func (s schedulerStore) Deleting(queue commitlog.QueueName, write func([]commitlog.Record) error) error {
	return s.engine.cleaner.Deleting(queue, write)
}
