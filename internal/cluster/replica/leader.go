package replica

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braidlog/braid/internal/cluster/transport"
)

// A leader is the state that a member keeps during one term as the leader.
type leader struct {
	ctx           context.Context // ends when the member steps down; nil if it is not the leader
	cancel        context.CancelFunc
	since         time.Time
	epochProposed bool            // the term's epoch record is in the Raft log
	lastSerial    map[int64]int64 // of the last bundle that was proposed, by session
	// lastCommitted is the commit index at the previous leaderTick. A member that has that entry is caught up.
	lastCommitted uint64
}

// observeLeader handles a change of term or leader, if there has been one. It steps down or becomes the leader, and
// sends the node's outstanding bundle and read request to the new leader.
func (m *member) observeLeader() {
	s := m.raft.BasicStatus()
	if s.GetTerm() == m.term && memberID(s.Lead) == m.lead {
		return
	}
	m.stepDown()
	m.term = s.GetTerm()
	m.lead = memberID(s.Lead)
	if m.lead != 0 {
		m.refusingSince = time.Time{}
		leader, _ := m.roster.byID(m.lead)
		m.node.logger.Info("the cluster has a leader", "leader", leader.Name, "term", m.term)
	}
	if m.lead == m.id {
		m.becomeLeader()
	}
	m.planKeepalives()
	m.node.stateChanged.broadcast()
	m.node.resend(true)
	m.node.requestReadIndex(true)
}

// becomeLeader sets up the leader's state for a term that the member has just won.
func (m *member) becomeLeader() {
	m.leader = leader{since: time.Now(), lastSerial: map[int64]int64{}}
	m.leader.ctx, m.leader.cancel = context.WithCancel(m.ctx)
	m.proposeEpoch()
}

// stepDown discards the leader's state, if any, and cancels the work that runs only on a leader.
func (m *member) stepDown() {
	if m.leader.ctx != nil {
		m.leader.cancel()
	}
	m.leader = leader{}
}

// isRaftLeader reports whether Raft still has the member as the leader of m.term. It asks Raft, whose state may have
// changed since the last Ready.
func (m *member) isRaftLeader() bool {
	s := m.raft.BasicStatus()
	return m.leader.ctx != nil && s.RaftState == raft.StateLeader && s.GetTerm() == m.term
}

// stampEntry adds the leader's clock and its store's position to an entry, and encodes it.
func (m *member) stampEntry(e entry) []byte {
	e.clock = m.node.store.Clock()
	e.leaderHad = m.node.store.lastApplied()
	return e.encode()
}

// proposeEpoch proposes the term's epoch record unless that has been done. It reports whether other entries may now be
// proposed, since the epoch must be the term's first command.
func (m *member) proposeEpoch() bool {
	if !m.isRaftLeader() {
		return false
	}
	if !m.leader.epochProposed {
		epoch := epochCommand(m.term, m.node.config.Name, m.node.store.Replica.NewTimelineID())
		opening := bundle{term: m.term, commands: [][]byte{epoch.Encode()}}
		err := m.raft.Propose(m.stampEntry(entry{bundle: opening}))
		m.leader.epochProposed = err == nil
	}
	return m.leader.epochProposed
}

// proposeBundle appends a bundle to the Raft log. It silently drops a duplicate or a bundle of another term, because
// the sender resends until it learns the outcome. A command that would exceed the store's size limit is replaced by an
// empty one, which every node then refuses alike.
func (m *member) proposeBundle(b bundle) {
	if b.term != m.term || b.serial <= m.leader.lastSerial[b.session] {
		return
	}
	if !m.proposeEpoch() {
		return
	}
	m.expectStall(b.bytes())
	if store := m.node.store; store.Replica.Capped() {
		b.commands = slices.Clone(b.commands)
		var ahead int64
		for i, encoded := range b.commands {
			fits, err := store.Replica.Fits(encoded, &ahead)
			if err != nil {
				continue // Every node refuses it when it is applied.
			}
			if !fits {
				b.commands[i] = nil
			}
		}
	}
	if err := m.raft.Propose(m.stampEntry(entry{bundle: b})); err == nil {
		m.leader.lastSerial[b.session] = b.serial
	}
}

// proposeChange proposes a change of membership. Raft ignores it while another is pending, so the caller repeats it
// until the roster shows it. Each change is therefore computed from the roster to which it is applied.
func (m *member) proposeChange(c change) {
	if m.proposeEpoch() {
		_ = m.raft.ProposeConfChange(c.confChange(m.stampEntry(entry{change: &c})))
	}
}

// leaderTick does the leader's periodic work. It promotes a learner that has caught up to voter, and a leader that is a
// spare transfers leadership to a node that runs the application.
func (m *member) leaderTick() {
	if !m.proposeEpoch() {
		return
	}
	if !m.isActiveLeader() {
		return
	}
	for _, other := range m.caughtUp() {
		if !other.Voter {
			other.Voter = true
			m.proposeChange(change{Member: other})
			break
		}
		if m.node.config.Spare && !other.Spare {
			m.raft.TransferLeader(uint64(other.ID))
			break
		}
	}
	m.leader.lastCommitted = m.committed
}

// caughtUp returns the other members that are connected and nearly up to date. The spares come last.
func (m *member) caughtUp() []Member {
	var members, spares []Member
	m.raft.WithProgress(func(raftID uint64, _ raft.ProgressType, p tracker.Progress) {
		id := memberID(raftID)
		other, listed := m.roster.byID(id)
		if !listed || id == m.id {
			return
		}
		if p.Match < max(m.leader.lastCommitted, m.roster.Index) || !m.heardWithin(id, 3*m.node.config.tick()) {
			return
		}
		if other.Spare {
			spares = append(spares, other)
		} else {
			members = append(members, other)
		}
	})
	return append(members, spares...)
}

// startTransfer begins to transfer leadership to a voter that is caught up, and reports whether it has done so.
func (m *member) startTransfer() (found bool) {
	m.withRaft(func() {
		others := m.caughtUp()
		if i := slices.IndexFunc(others, func(other Member) bool { return other.Voter }); i >= 0 && m.isRaftLeader() {
			m.raft.TransferLeader(uint64(others[i].ID))
			found = true
		}
	})
	return found
}

// transferLeadership passes leadership to another voter if the node is the leader, and waits up to one election timeout
// for that. It takes n.mu.
func (n *Node) transferLeadership() {
	n.mu.Lock()
	m := n.member
	started := false
	if m != nil {
		started = m.startTransfer()
	}
	n.mu.Unlock()
	if !started {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, n.config.ElectionTimeout)
	defer cancel()
	// If the transfer fails, an ordinary election follows.
	_ = n.await(ctx, &n.stateChanged, func() bool { return m.lead != m.id && m.lead != 0 })
}

// isActiveLeader reports whether the member is the leader and has applied an entry of its own term. Its store then has
// everything that earlier leaders committed.
func (m *member) isActiveLeader() bool { return m.leader.ctx != nil && m.appliedTerm == m.term }

// hasLedLongEnough reports whether the leader has had time to hear from every member that is up. A new leader has not:
// as a follower it heard only its leader, and a majority was enough to elect it.
func (m *member) hasLedLongEnough() bool {
	return time.Since(m.leader.since) >= m.node.config.idleTimeout()
}

// Leads implements engine.Cluster.
func (n *Node) Leads() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.member != nil && n.member.isActiveLeader()
}

// AwaitLead implements engine.Cluster.
func (n *Node) AwaitLead(ctx context.Context) (leading context.Context, err error) {
	err = n.await(ctx, &n.stateChanged, func() bool {
		if n.member != nil && n.member.isActiveLeader() {
			leading = n.member.leader.ctx
		}
		return leading != nil
	})
	return leading, err
}

// notLeader returns the error for a call that only the leader accepts, with the leader's address if that is known. The
// caller holds n.mu.
func (n *Node) notLeader() error {
	if n.member == nil || n.member.lead == n.member.id {
		return transport.NotLeader("")
	}
	leader, _ := n.member.roster.byID(n.member.lead)
	return transport.NotLeader(leader.Addr)
}
