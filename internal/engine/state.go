package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/recordcache"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// state is what all parts of an Engine share. Its fields are set once by Open, or are atomic.
type state struct {
	config      Config
	parts       *Parts
	cache       *recordcache.Cache
	queries     *query.Runner
	coordinator Coordinator
	// halted ends when a replica's cluster will give it no more records.
	halted context.Context

	views     atomic.Pointer[viewset.Set]
	logWriter atomic.Pointer[commitlog.Writer] // nil in a read-only store
	// applied is how far the views cover the log, and checkpointed how far their files do.
	applied, checkpointed commitlog.AtomicPosition

	observers observers
}

func (s *state) writer() *commitlog.Writer { return s.logWriter.Load() }

// Now reads the store's clock.
func (s *state) Now() commitlog.Stamp { return commitlog.StampOf(s.config.Now()) }

// isReplica reports whether the store is one of a cluster's. It then appends only what the cluster has ordered, so
// that each record has the same position on every node.
func (s *state) isReplica() bool { return s.config.Cluster != nil }

func (s *state) isClosing() bool { return s.queries.Closing.Err() != nil }

// Writable returns why a call that changes the store cannot start, or nil.
func (s *state) Writable(ctx context.Context) error {
	if err := s.queries.CheckOpen(ctx); err != nil {
		return err
	}
	if s.config.ReadOnly {
		return errs.ReadOnly
	}
	return nil
}

// syncAll makes all that has been written to the log durable.
func (s *state) syncAll(ctx context.Context) error {
	w := s.writer()
	return w.Sync(ctx, w.Written())
}

// reportDamage tells the cluster if an error is damage to the log, which a snapshot from another node repairs.
func (s *state) reportDamage(err error) {
	if errors.Is(err, errs.Damaged) && !errors.Is(err, view.ErrDamaged) {
		s.coordinator.Damaged(err)
	}
}

// waitFor waits for an event. It fails if the context ends, the store closes or halts, or the log that the context
// is pinned to is set aside.
func waitFor[T struct{} | time.Time](ctx context.Context, s *state, event <-chan T) error {
	history := pinOf(ctx).context()
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.queries.Closing.Done():
		return errs.Closed
	case <-history.Done():
		return context.Cause(history)
	case <-s.halted.Done():
		return context.Cause(s.halted)
	}
}

// isFullDisk reports whether an error is a lack of space that has left the writer working.
func isFullDisk(err error) bool {
	return errors.Is(err, errs.NoSpace) && !errors.Is(err, errs.WriteFailed)
}
