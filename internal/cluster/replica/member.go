package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// errLogLost ends a membership whose Raft log is corrupt, or lacks entries that it has acknowledged.
var errLogLost = errors.New("the Raft log has lost entries")

// A member is one membership of a node: one Raft identity with one Raft log. When it ends, Node.supervise starts the
// next. Node.mu guards its mutable fields, and its unexported methods need that lock unless they take it.
type member struct {
	node    *Node
	id      memberID
	session int64
	log     *raftlog.Log

	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	wakeLoop, wakeApplier, wakeTrimmer, wakeKeepalives notifier

	// keepalives is nil unless a large entry may stall the member. It is read without Node.mu.
	keepalives atomic.Pointer[keepalives]

	raft      *raft.RawNode
	roster    roster
	links     map[memberID]*link
	lastHeard map[memberID]time.Time
	// inbound holds the hello of each member whose link to this one is open.
	inbound map[memberID]*hello
	// following is the leader that last confirmed, over its present link, that the member's logs match its own.
	following leadership
	// refusingSince is when the member first turned down a candidate that has diverged, since it last had a leader.
	refusingSince time.Time
	// savingSince is when readyLoop began the save that is in progress, or zero.
	savingSince time.Time

	// As of the last Ready.
	term uint64
	lead memberID // zero if not known

	// committed is the last entry that is saved and that Raft has reported as committed. applied <= committed.
	committed, applied uint64
	appliedTerm        uint64
	// snapshotNeeded is the index that the store must reach before Raft may be given the leader's MsgSnap.
	snapshotNeeded uint64

	leader leader // zero unless the member is the leader
}

// newMember starts Raft's state machine from a Raft log. Nothing runs until member.run is called.
func (n *Node) newMember(log *raftlog.Log, who identity) (m *member, err error) {
	base, vote, _ := log.Saved()
	m = &member{
		node: n, id: who.Self, session: int64(n.newID()), log: log, roster: who.Roster,
		wakeLoop: newNotifier(), wakeApplier: newNotifier(), wakeTrimmer: newNotifier(), wakeKeepalives: newNotifier(),
		links: map[memberID]*link{}, lastHeard: map[memberID]time.Time{}, inbound: map[memberID]*hello{},
		term: vote.Term, committed: base.Index,
	}
	m.ctx, m.end = context.WithCancelCause(n.ctx)
	// Raft delivers all entries after the base again. The store and the roster skip those that they have applied.
	m.withRaft(func() {
		m.raft, err = raft.NewRawNode(&raft.Config{
			ID: uint64(m.id), Storage: storage{log, m}, Applied: base.Index, Logger: raftLogger{n.logger},
			ElectionTick: electionTicks, HeartbeatTick: 1, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true,
			DisableProposalForwarding: true, // since a bundle has to be stamped, and held to its term
			MaxSizePerMsg:             bundleBytes, MaxCommittedSizePerReady: 4 * bundleBytes,
			MaxInflightMsgs: 256, MaxInflightBytes: 16 * bundleBytes,
		})
	})
	return m, errors.Join(err, context.Cause(m.ctx))
}

// run starts the membership's goroutines and waits until it ends. It then closes the Raft log and returns the cause.
func (m *member) run() error {
	loops := []func(context.Context) error{m.readyLoop, m.tickLoop, m.keepaliveLoop, m.applyLoop, m.trimLoop}
	for _, work := range loops {
		m.workers.Go(func() { m.end(work(m.ctx)) })
	}
	m.workers.Go(func() { m.updateListing(m.ctx) })
	<-m.ctx.Done()
	m.node.mu.Lock()
	m.stepDown() // Having held the lock after the end, we know that no more workers start.
	m.node.mu.Unlock()
	m.workers.Wait()
	if err := m.log.Close(); err != nil {
		m.node.logger.Error("cannot close the Raft log", "error", err)
	}
	return context.Cause(m.ctx)
}

// withRaft runs a step that uses Raft's state machine, and then wakes readyLoop. It does nothing once the membership
// has ended. The caller holds Node.mu.
//
// The library panics if its log cannot be read or contradicts the leader. Such a panic ends the membership.
func (m *member) withRaft(step func()) {
	if m.ctx.Err() != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.end(errorFromPanic(cause))
		}
	}()
	step()
	m.wakeLoop.notify()
}

// errorFromPanic converts a panic of the Raft library. The result matches errLogLost if the Raft log is at fault.
func errorFromPanic(cause any) error {
	err, isError := cause.(error)
	if _, ours := cause.(raftPanic); ours || isError && errors.Is(err, errs.Damaged) {
		return fmt.Errorf("%w: %v", errLogLost, cause)
	}
	if isError {
		return fmt.Errorf("the Raft library has failed: %w", err)
	}
	return fmt.Errorf("the Raft library has failed: %v", cause)
}

func (m *member) self() Member {
	self, _ := m.roster.byID(m.id)
	return self
}

// peerAddrs returns the addresses of the other members, the leader's first.
func (m *member) peerAddrs() []string { return m.roster.addrsBesides(m.id, m.lead) }

// heardWithin reports whether a frame has come from a member within the last d. It is true of the member itself.
func (m *member) heardWithin(id memberID, d time.Duration) bool {
	return id == m.id || time.Since(m.lastHeard[id]) < d
}

// runningAt returns the address from which a member is connected at this moment, or "" if it is not.
func (m *member) runningAt(id memberID) string {
	if id == m.id {
		return m.node.config.Addr
	}
	if h := m.inbound[id]; h != nil && m.heardWithin(id, m.node.config.idleTimeout()) {
		return h.Addr
	}
	return ""
}
