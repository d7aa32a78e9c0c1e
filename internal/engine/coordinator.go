package engine

import (
	"context"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// A Coordinator says which of a store's replicas may act. Its methods fail with errs.Unavailable if they cannot reach
// enough of the others in time.
type Coordinator interface {
	// Barrier returns once this node has applied all that was acknowledged, on any node, before the call.
	Barrier(ctx context.Context) error
	// Leads reports whether this node is the leader, and has applied all that earlier leaders ordered.
	Leads() bool
	// AwaitLead waits until it is, and returns a context that ends when it no longer is.
	AwaitLead(ctx context.Context) (leading context.Context, err error)
	// Delegate has the leader call Lead.
	Delegate(ctx context.Context, job Job) error
	// Scrub has each other node call Replica.Scrub once it has applied what this one has, and removes all that
	// from each node's replicated log.
	Scrub(ctx context.Context) error
	// Damaged says that this node's log has turned out damaged. It does not wait.
	Damaged(cause error)
	// History returns a context that ends, with the error for those who have read from it, when this node's log
	// is about to give way to one that lacks some of its records. A later call returns another.
	History() context.Context
	// Health returns what keeps the node from taking part, or needs the operator, or else nil.
	Health() error
	// Stop comes first in Close, while the store still takes writes. It ends all calls of the engine's methods.
	Stop()
}

// A Cluster puts all commands in one order, and gives them to each node's Replica.Apply.
type Cluster interface {
	Coordinator
	// Propose returns what Apply has made of an encoded command on this node. It does not send the command once
	// the history that it was planned in has ended.
	Propose(ctx, history context.Context, encoded []byte) ([]dedupe.Receipt, error)
}

// standalone is the Coordinator of a store without a cluster, which always leads.
type standalone struct{ engine *Engine }

func (standalone) Barrier(context.Context) error { return nil }
func (standalone) Leads() bool                   { return true }
func (standalone) AwaitLead(context.Context) (context.Context, error) {
	return context.Background(), nil
}
func (standalone) Scrub(context.Context) error { return nil }
func (standalone) Damaged(error)               {}
func (standalone) History() context.Context    { return context.Background() }
func (s standalone) Stop()                     { s.engine.Background.finish() }

// Health reports the logs that the directory has had set aside as a node.
func (s standalone) Health() error { return s.engine.parts.Dir.CheckDiverged() }

// Delegate lets an erasure finish whatever has been set aside, since only the operator removes that.
func (s standalone) Delegate(ctx context.Context, job Job) error {
	if err := s.engine.Lead(ctx, job); err != nil {
		return err
	}
	if job.Kind != EraseJob {
		return nil
	}
	if err := s.Health(); err != nil {
		return fmt.Errorf("all else is erased, but: %w", err)
	}
	return nil
}

// A Job is a caller's request for marks that only a leader works out.
type Job struct {
	Kind   JobKind             `json:"kind"`
	Prefix commitlog.QueueName `json:"prefix"` // of the queues to compact
	Bytes  int64               `json:"bytes"`  // to make room for
}

// A JobKind says what a Job is for.
type JobKind string

// The kinds of Job.
const (
	CompactJob JobKind = "compact"
	EraseJob   JobKind = "erase"
	ShedJob    JobKind = "shed"
)

// Do has a job done, by this store or by its cluster's leader. After a compaction by another node, it reclaims the
// space here too.
func (e *Engine) Do(ctx context.Context, job Job) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	e.clock.trust()
	if err := e.coordinator.Delegate(ctx, job); err != nil {
		return err
	}
	if job.Kind != CompactJob || e.coordinator.Leads() {
		return nil
	}
	if err := e.coordinator.Barrier(ctx); err != nil {
		return err
	}
	return e.cleaner.Reclaim(ctx)
}

// Lead does a job on this node, which is the leader.
func (e *Engine) Lead(ctx context.Context, job Job) error {
	switch job.Kind {
	case CompactJob:
		e.clock.trust()
		return e.cleaner.Compact(ctx, job.Prefix)
	case EraseJob:
		e.clock.trust()
		return e.cleaner.Erase(ctx)
	case ShedJob:
		return e.space.makeRoom(ctx, job.Bytes)
	}
	return errs.Invalidf("%q is no job that this release knows", job.Kind)
}
