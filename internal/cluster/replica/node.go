// Package replica runs a store as one node of a cluster, with etcd's Raft library.
//
// # The path of a write
//
// The node that takes a write adds it to a bundle of commands and sends the bundle to the leader (propose.go). The
// leader stamps the bundle with its clock and appends it to the Raft log (leader.go). Each node saves the entry and
// exchanges Raft's messages (loop.go). Once a majority has the entry, each node applies it to its own engine
// (apply.go), and the node that took the write returns its engine's result to the caller. A large entry makes
// some of these steps slow, and keepalives prevent an election meanwhile (keepalive.go).
//
// # Recovery
//
// A node that is too far behind for the Raft log, or whose store is corrupt, fetches a snapshot: the commit log of
// another node (snapshot.go, install.go). A node whose logs have diverged from its leader's detects that before it
// follows the leader (compare.go), and sets its own logs aside (realign.go).
//
// Each entry also says where the leader's log ended, and a node whose log ends elsewhere fetches a snapshot.
//
// # Memory for a batch
//
// A batch's size is that of its messages, with their names and about 12 bytes more for each. A node keeps none of the
// following once the batch is applied:
//
//   - Every node allocates one copy of that size, and 330 bytes for each message, or about 1,700 if the message has a
//     dedupe key. A new queue takes about 500 bytes more.
//   - The leader allocates two more copies, or one if it has taken the write itself.
//   - The node that takes the write allocates up to three more copies, and 320 bytes for each message.
//
// # Invariants
//
//   - Every node writes the same records at the same positions.
//   - A bundle enters the Raft log at most once.
//   - The Raft log is trimmed only up to an entry that the store has durably.
//   - A snapshot never overwrites records that it lacks. The old log is set aside first.
//
// # Locks
//
// Node.mu guards Raft's state machine and everything that is decided from it. No file or socket is written while it
// is held. Node.snapshotMu is taken before Node.mu.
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
	"github.com/braidlog/braid/internal/engine/storedir"
)

// A Node is a store's part in a cluster. It is the store's engine.Cluster.
type Node struct {
	config Config
	logger *slog.Logger
	dir    storedir.Dir
	store  *stateMachine
	client *transport.Client
	server *transport.Server

	ctx     context.Context // ends at Stop
	cancel  context.CancelFunc
	running sync.WaitGroup

	history atomic.Pointer[history]

	// snapshotMu is held while a snapshot is fetched and installed. It guards the next two fields.
	snapshotMu sync.Mutex
	snapshots  int    // how many snapshots have been installed
	scrubbed   uint64 // the last index as of which the node has erased; reset by a snapshot

	mu sync.Mutex
	// member is nil while the node has no usable Raft log: while it joins, and between two memberships.
	member *member
	proposer
	reader
	halted     error                  // why the node has stopped for good
	failing    map[string]stepFailure // the steps that are being retried, by name
	corruption error                  // what is wrong with the store; the next snapshot repairs it
	// snapshotUnchecked is set when a snapshot is installed, and cleared when a leader has compared logs with the node.
	snapshotUnchecked bool

	progressed   signal // an entry has been applied, or a read index has arrived
	stateChanged signal // the term, the leader or the members have changed, or the node has halted
	saved        signal // readyLoop has saved a Ready
}

// A signal is a condition variable that can be used in a select. Its methods need Node.mu.
type signal struct{ fired chan struct{} }

// next returns a channel that the next broadcast closes.
func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) broadcast() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// A notifier wakes one goroutine, now or when it next waits.
type notifier chan struct{}

func newNotifier() notifier { return make(notifier, 1) }

func (b notifier) notify() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// await waits until done returns true, and calls it under n.mu after each broadcast of s. It fails if the node halts or
// ctx ends.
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

// withTimeout bounds a wait for the cluster by Config.Timeout. Pass the wait's error to waitError.
func (n *Node) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, n.config.Timeout, errTimeout)
}

// waitError converts the error of a wait under withTimeout for the caller, whose own context is ctx. A timeout becomes
// errs.Unavailable, with the likely reason.
func (n *Node) waitError(ctx context.Context, err error) error {
	if !errors.Is(err, errTimeout) {
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return ctx.Err()
		}
		return err
	}
	cause := n.whyUnavailable()
	if cause == nil {
		cause = errors.New("the leader has not heard from a majority, or this node is far behind")
	}
	return fmt.Errorf("%w after %v: %w", errs.Unavailable, n.config.Timeout, cause)
}

var errNoLeader = errors.New("this node knows of no leader; a majority of the nodes must be up and in touch")

// Health implements engine.Cluster.
func (n *Node) Health() error { return errors.Join(n.whyUnavailable(), n.dir.CheckDiverged()) }

// whyUnavailable returns what keeps the node from taking part in the cluster, or nil. It takes n.mu.
func (n *Node) whyUnavailable() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.halted != nil {
		return n.halted
	}
	var err error
	if n.member != nil && n.member.lead == 0 {
		err = errNoLeader
	}
	for _, step := range slices.Sorted(maps.Keys(n.failing)) {
		err = errors.Join(err, fmt.Errorf("%s: %w", step, n.failing[step].err))
	}
	return err
}

// A stepFailure describes the consecutive failures of a step that is being retried.
type stepFailure struct {
	err    error // the last
	since  time.Time
	logged bool
}

// recordStep records the result of a step that is retried on failure, so that Health reports it. It logs only the first
// of several consecutive failures. It takes n.mu.
func (n *Node) recordStep(step string, err error) { n.recordAfter(0, step, err) }

// recordCall records the result of a call to another node, so that Health reports it. Calls fail briefly whenever a
// node starts, stops or is elected, so it logs a failure only once that has lasted for the idle timeout.
func (n *Node) recordCall(step string, err error) { n.recordAfter(n.config.idleTimeout(), step, err) }

// recordAfter records the result of a step, and logs once when the step has been failing for the grace period.
func (n *Node) recordAfter(grace time.Duration, step string, err error) {
	n.mu.Lock()
	t, running := n.failing[step]
	if !running {
		t.since = time.Now()
	}
	due := err != nil && !t.logged && time.Since(t.since) >= grace
	delete(n.failing, step)
	if err != nil {
		n.failing[step] = stepFailure{err, t.since, t.logged || due}
	}
	n.mu.Unlock()
	if due && n.ctx.Err() == nil {
		n.logger.Warn("a step has failed, and is tried again", "step", step, "error", err)
	}
}

// sleep waits for d, or returns the cause of ctx's end.
func sleep(ctx context.Context, d time.Duration) error {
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
	n.progressed.broadcast()
	n.stateChanged.broadcast()
}

// Stop implements engine.Cluster. A leader transfers leadership first, so that the others need not wait for an
// election.
func (n *Node) Stop() {
	n.transferLeadership()
	n.halt(errs.Closed)
	n.cancel()
	if n.server != nil {
		n.server.Close()
	}
	n.running.Wait()
}
