// Package replica makes a store one of several copies, with etcd's Raft library.
//
// A write goes one way. Its node adds it to a bundle (propose.go), and sends that to the leader, which stamps
// it with its clock and appends it to the Raft log (lead.go). Raft's loop makes that durable and passes it on
// (loop.go). Once a majority has it, each node gives it to its own engine (apply.go), and the node that it came
// from answers with what its engine made of it. A node that the log cannot bring up to date takes a copy of
// another's commit log instead (copy.go). One whose logs have diverged from its leader's finds that out before it follows
// (compare.go), and sets its own aside (realign.go, install.go).
//
// One mutex covers Raft's state machine and all that is decided from it. No file or socket is written under it.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// A Node is a store's part in a cluster. It is the store's engine.Cluster.
type Node struct {
	config Config
	logger *slog.Logger
	dir    storedir.Dir
	store  *engine.Engine
	client *transport.Client
	server *transport.Server

	ctx     context.Context // ends at Stop
	cancel  context.CancelFunc
	running sync.WaitGroup

	history atomic.Pointer[history]

	// copying is held while a copy is fetched and installed, and covers the next two fields.
	copying  sync.Mutex
	copies   int    // that have been installed
	scrubbed uint64 // the last index as of which the node has erased, since the last of those

	mu sync.Mutex
	// member is nil while the node has no Raft log to go by.
	*member
	proposer
	reader
	halted   error              // why the node has stopped for good
	troubles map[string]trouble // what it is trying again, by step
	damage   error              // to the store, which a copy will mend
	// copied says that the store has been replaced by a copy since a leader last compared its logs with the node's.
	copied bool

	progressed signal // an entry has been applied, or a barrier's index has come
	shifted    signal // the leader, the members or the troubles have changed
	saved      signal // the loop has saved a Ready
}

// A signal wakes all who wait for something that is under the node's lock.
type signal struct{ fired chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// A bell wakes one goroutine, now or when it next waits.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// await returns when done, which runs under the lock, says so, or else why it never will.
func (n *Node) await(ctx context.Context, s *signal, done func() bool) error {
	for {
		n.mu.Lock()
		if err := n.halted; err != nil || done() {
			n.mu.Unlock()
			return err
		}
		fired := s.next()
		n.mu.Unlock()
		select {
		case <-fired:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

var errTimeout = errors.New("timeout")

// withTimeout bounds a wait for the cluster. explain takes what that has ended with.
func (n *Node) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, n.config.Timeout, errTimeout)
}

// explain turns the end of a wait into an error that says what the node was waiting for.
func (n *Node) explain(ctx context.Context, err error) error {
	if !errors.Is(err, errTimeout) {
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return ctx.Err()
		}
		return err
	}
	cause := n.trouble()
	if cause == nil {
		cause = errors.New("the leader has not heard from a majority, or this node is far behind")
	}
	return fmt.Errorf("%w after %v: %w", errs.Unavailable, n.config.Timeout, cause)
}

var errNoLeader = errors.New("this node knows of no leader; a majority of the nodes must be up and in touch")

// Health implements engine.Cluster.
func (n *Node) Health() error { return errors.Join(n.trouble(), n.dir.CheckDiverged()) }

// trouble returns what keeps the node from taking part, or nil.
func (n *Node) trouble() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.halted != nil {
		return n.halted
	}
	var err error
	if n.member != nil && n.lead == 0 {
		err = errNoLeader
	}
	for _, step := range slices.Sorted(maps.Keys(n.troubles)) {
		err = errors.Join(err, fmt.Errorf("%s: %w", step, n.troubles[step].err))
	}
	return err
}

// A trouble is a step's run of failures.
type trouble struct {
	err    error // the last
	since  time.Time
	logged bool
}

// note records how a step that will be tried again has gone, and logs the first failure of a run.
func (n *Node) note(step string, err error) { n.noteAfter(0, step, err) }

// noteCall is note for a step that fails for a moment whenever another node starts, stops or is elected.
func (n *Node) noteCall(step string, err error) { n.noteAfter(n.config.patience(), step, err) }

func (n *Node) noteAfter(grace time.Duration, step string, err error) {
	n.mu.Lock()
	t, running := n.troubles[step]
	if !running {
		t.since = time.Now()
	}
	due := err != nil && !t.logged && time.Since(t.since) >= grace
	if delete(n.troubles, step); err != nil {
		n.troubles[step] = trouble{err, t.since, t.logged || due}
	}
	n.mu.Unlock()
	if due && n.ctx.Err() == nil {
		n.logger.Warn("a step has failed, and is tried again", "step", step, "error", err)
	}
}

// rest waits before a step is tried again.
func rest(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// halt fails every call that waits for the cluster, and all later ones.
func (n *Node) halt(cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.halted == nil {
		n.halted = cause
	}
	n.failProposals(n.halted)
	n.progressed.fire()
	n.shifted.fire()
}

// Stop implements engine.Cluster. A leader hands over first, so that the others need not wait for an election.
func (n *Node) Stop() {
	n.stepAside()
	n.halt(errs.Closed)
	n.cancel()
	if n.server != nil {
		n.server.Close()
	}
	n.running.Wait()
}
