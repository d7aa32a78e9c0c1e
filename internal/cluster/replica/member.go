package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// errLogLost ends a membership whose Raft log is damaged, or lacks what it has acknowledged.
var errLogLost = errors.New("the Raft log has lost entries")

// A member is a node under one identity, with one Raft log. Its fields are under the node's lock.
type member struct {
	node    *Node
	id      memberID
	session int64
	log     *raftlog.Log

	ctx     context.Context
	end     context.CancelCauseFunc
	working sync.WaitGroup

	stepped, committing, trimming bell // wake the loop, the applier and the trimmer

	raft   *raft.RawNode
	roster roster
	links  map[memberID]*link
	heard  map[memberID]time.Time
	// greeted has the hello of each member whose link to this one is open.
	greeted map[memberID]*hello
	// following is the leader that has last found the member's logs to fit its own, over its present link.
	following leadership
	// refusingSince is when the member first turned down a candidate that has diverged, since it last had a leader.
	refusingSince time.Time
	// savingSince is when the loop began to save, or zero if it is not.
	savingSince time.Time

	// As of the last Ready.
	term uint64
	lead memberID // zero if not known

	// applied <= committed, which the log has and Raft has handed over.
	committed, applied uint64
	appliedTerm        uint64
	// needed is an index that the store must have come to before a snapshot can be taken up.
	needed uint64

	leader // while it is one
}

func (n *Node) newMember(log *raftlog.Log, who identity) (m *member, err error) {
	base, vote, _ := log.Saved()
	m = &member{
		node: n, id: who.Self, session: int64(n.newID()), log: log, roster: who.Roster,
		stepped: newBell(), committing: newBell(), trimming: newBell(),
		links: map[memberID]*link{}, heard: map[memberID]time.Time{}, greeted: map[memberID]*hello{},
		term: vote.Term, committed: base.Index,
	}
	m.ctx, m.end = context.WithCancelCause(n.ctx)
	// Raft hands over all entries after the base again. The store and the roster know which they have had.
	m.drive(func() {
		m.raft, err = raft.NewRawNode(&raft.Config{
			ID: m.id, Storage: storage{log, m}, Applied: base.Index, Logger: raftLogger{n.logger},
			ElectionTick: electionTicks, HeartbeatTick: 1, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true,
			DisableProposalForwarding: true, // since a bundle has to be stamped, and held to its term
			MaxSizePerMsg:             bundleBytes, MaxCommittedSizePerReady: 4 * bundleBytes,
			MaxInflightMsgs: 256, MaxInflightBytes: 16 * bundleBytes,
		})
	})
	return m, errors.Join(err, context.Cause(m.ctx))
}

// run takes part in the cluster, and returns why it has stopped.
func (m *member) run() error {
	for _, work := range []func(context.Context) error{m.loop, m.keepTime, m.applyAll, m.keepTrimmed} {
		m.working.Go(func() { m.end(work(m.ctx)) })
	}
	m.working.Go(func() { m.keepListed(m.ctx) })
	<-m.ctx.Done()
	m.node.mu.Lock()
	m.resign() // and nothing is started from here on
	m.node.mu.Unlock()
	m.working.Wait()
	if err := m.log.Close(); err != nil {
		m.node.logger.Error("cannot close the Raft log", "error", err)
	}
	return context.Cause(m.ctx)
}

// drive runs a step of Raft's state machine, under the lock, unless the membership has ended. The library
// panics where its log cannot be read, or contradicts the leader.
func (m *member) drive(step func()) {
	if m.ctx.Err() != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.end(lossOf(cause))
		}
	}()
	step()
	m.stepped.ring()
}

func lossOf(cause any) error {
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

// addrs returns where the other members are, the leader first.
func (m *member) addrs() []string { return m.roster.addrsBesides(m.id, m.lead) }

func (m *member) heardWithin(id memberID, d time.Duration) bool {
	return id == m.id || time.Since(m.heard[id]) < d
}

// runningAt returns the address of a member that is in touch at this moment, or else "".
func (m *member) runningAt(id memberID) string {
	if id == m.id {
		return m.node.config.Addr
	}
	if h := m.greeted[id]; h != nil && m.heardWithin(id, m.node.config.patience()) {
		return h.Addr
	}
	return ""
}
