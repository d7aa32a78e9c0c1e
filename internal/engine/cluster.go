package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
)

// A Cluster is the other copies of a store, as its engine needs them. It puts all commands in one order,
// and gives them to each copy's Apply. Its methods fail with errs.Unavailable if they cannot reach enough
// of the others in time.
type Cluster interface {
	// Propose returns what Apply has made of an encoded command on this node. It does not send the command once
	// the history that it was planned in has ended.
	Propose(ctx, history context.Context, encoded []byte) ([]command.Receipt, error)
	// Barrier returns once this node has applied all that was acknowledged, on any node, before the call.
	Barrier(ctx context.Context) error
	// Leads reports whether this node is the leader, and has applied all that came before its term.
	Leads() bool
	// AwaitLead waits until it is, and returns a context that ends when it no longer is.
	AwaitLead(ctx context.Context) (term context.Context, err error)
	// Delegate has the leader call Lead.
	Delegate(ctx context.Context, job Job) error
	// Scrub has each other node call Scrub once it has applied what this one has, and removes all that
	// from each node's Raft log.
	Scrub(ctx context.Context) error
	// Damaged says that this node's log has turned out damaged. It does not wait.
	Damaged(cause error)
	// History returns a context that ends, with the error for those who have read from it, when this node's log
	// is about to give way to one that lacks some of its records. A later call returns another.
	History() context.Context
	// Health returns what keeps the node from taking part, or needs the operator, or else nil.
	Health() error
	// Stop ends all calls of the engine's methods.
	Stop()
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

// Do has a job done, by this store or by its cluster's leader.
func (e *Engine) Do(ctx context.Context, job Job) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	if e.config.Cluster == nil {
		return e.Lead(ctx, job)
	}
	e.TrustClock()
	if err := e.config.Cluster.Delegate(ctx, job); err != nil || job.Kind != CompactJob || e.leads() {
		return err
	}
	if err := e.config.Cluster.Barrier(ctx); err != nil {
		return err
	}
	return e.cleaner.Reclaim(ctx)
}

// Lead does a job here.
func (e *Engine) Lead(ctx context.Context, job Job) error {
	switch job.Kind {
	case CompactJob:
		e.TrustClock()
		return e.cleaner.Compact(ctx, job.Prefix)
	case EraseJob:
		e.TrustClock()
		return e.erase(ctx)
	case ShedJob:
		return e.shed(ctx, job.Bytes)
	}
	return errs.Invalidf("%q is no job that this release knows", job.Kind)
}

// erase finishes the erasure whatever has been set aside, since only the operator removes that. A cluster's leader
// asks its members about theirs.
func (e *Engine) erase(ctx context.Context) error {
	if err := e.cleaner.Erase(ctx); err != nil || e.config.Cluster != nil {
		return err
	}
	if err := e.parts.Dir.CheckDiverged(); err != nil {
		return fmt.Errorf("all else is erased, but: %w", err)
	}
	return nil
}

// Scrub removes all that is dead from this store's files.
func (e *Engine) Scrub(ctx context.Context) error { return e.cleaner.Scrub(ctx) }

// leads reports whether it falls to this store to do what comes due by itself.
func (e *Engine) leads() bool { return e.config.Cluster == nil || e.config.Cluster.Leads() }

// TakeLead starts the work that a follower leaves to its leader.
func (e *Engine) TakeLead() {
	e.deliverer.RunWithin(0)
	e.timekeeper.RunWithin(0)
	e.ager.RunWithin(0)
	e.sweeper.RunWithin(0)
}

// Halt fails those who wait for messages, since none will come.
func (e *Engine) Halt(cause error) { e.halt(cause) }

// Once returns the context for a call that is made of many queries.
func (e *Engine) Once(ctx context.Context) context.Context {
	if e.config.Cluster == nil {
		return ctx
	}
	return query.BarrierOnce(e.Pin(ctx))
}

// prepareChange is Writable for a change that starts with queries, which no context may make stale.
func (e *Engine) prepareChange(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil || e.config.Cluster == nil {
		return err
	}
	return e.config.Cluster.Barrier(ctx)
}

// propose is submit for a store that is part of a cluster.
func (e *Engine) propose(ctx context.Context, c *command.Command, dst []command.Receipt) ([]command.Receipt, error) {
	if err := context.Cause(pinOf(ctx).held()); err != nil {
		return nil, err
	}
	for encoded := c.Encode(); ; {
		receipts, err := e.proposeOnce(ctx, c, encoded)
		if err == nil {
			return append(dst, receipts...), nil
		}
		if errors.Is(err, errs.StoreFull) {
			err = e.shed(ctx, growth(c.Records))
		}
		if err != nil {
			return nil, err
		}
	}
}

// proposeOnce withdraws a command that is still waiting when the log is set aside, unless it only has messages. Any
// other record, such as a deletion or a cursor's commit, names offsets that were read from that log.
func (e *Engine) proposeOnce(ctx context.Context, c *command.Command, encoded []byte) ([]command.Receipt, error) {
	history := context.Background()
	if slices.ContainsFunc(c.Records, func(r commitlog.Record) bool { return r.Kind != commitlog.KindMessage }) || len(c.Resolves) > 0 {
		history = e.history()
	}
	return e.config.Cluster.Propose(ctx, history, encoded)
}

// roll seals the active segment. Copies of a store keep each record at the same position, so in a
// cluster they all have to.
func (e *Engine) roll(ctx context.Context) error {
	w := e.writer()
	if e.config.Cluster == nil {
		return w.Roll(ctx, e.Now())
	}
	if _, err := e.submit(ctx, &command.Command{RollPast: w.Written()}, nil); err != nil {
		return err
	}
	return w.Sync(ctx, w.Written())
}

// noteDamage tells the cluster of damage to the log, which a copy from another node mends.
func (e *Engine) noteDamage(err error) {
	if e.config.Cluster != nil && errors.Is(err, errs.Damaged) && !errors.Is(err, view.ErrDamaged) {
		e.config.Cluster.Damaged(err)
	}
}
