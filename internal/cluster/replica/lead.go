package replica

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine/command"
)

// leader is what a member keeps for one term as the leader. It is zero otherwise.
type leader struct {
	office    context.Context // ends with the term
	leave     context.CancelFunc
	since     time.Time
	announced bool            // the term's epoch is in the log
	taken     map[int64]int64 // the last serial of each session
	// What govern has last seen committed. A member that has that much is keeping up.
	recently uint64
}

func (m *member) takeOffice() {
	m.leader = leader{since: time.Now(), taken: map[int64]int64{}}
	m.office, m.leave = context.WithCancel(m.ctx)
	m.announce()
}

func (m *member) resign() {
	if m.office != nil {
		m.leave()
	}
	m.leader = leader{}
}

// inOffice reports whether Raft has the member as the leader of the term that it knows of. Raft may have
// moved on since the last Ready.
func (m *member) inOffice() bool {
	s := m.raft.BasicStatus()
	return m.office != nil && s.RaftState == raft.StateLeader && s.GetTerm() == m.term
}

func (m *member) stamped(e entry) []byte {
	clock := m.node.store.Clock()
	e.at, e.held = clock.Now, time.Duration(clock.Now-clock.Expiry)
	e.leaderHad = m.node.store.Replicated()
	return e.encode()
}

// announce makes the term's epoch its first command, and reports whether it is.
func (m *member) announce() bool {
	if !m.inOffice() {
		return false
	}
	if !m.announced {
		epoch := command.Epoch(m.term, m.node.config.Name, m.node.store.NewTimelineID())
		opening := bundle{term: m.term, commands: [][]byte{epoch.Encode()}}
		m.announced = m.raft.Propose(m.stamped(entry{bundle: opening})) == nil
	}
	return m.announced
}

// accept appends a bundle to the log, unless it has been or must not be. Its origin sends it until it knows.
func (m *member) accept(b bundle) {
	if b.term != m.term || b.serial <= m.taken[b.session] || !m.announce() {
		return
	}
	if store := m.node.store; store.Capped() {
		b.commands = slices.Clone(b.commands)
		var ahead int64
		for i, encoded := range b.commands {
			if c := new(command.Command); c.Decode(encoded) == nil && !store.Fits(c, &ahead) {
				b.commands[i] = nil
			}
		}
	}
	if m.raft.Propose(m.stamped(entry{bundle: b})) == nil {
		m.taken[b.session] = b.serial
	}
}

// proposeChange has no effect while another change is under way, so whoever wants one asks until it is made.
// So each is worked out from the roster that it is applied to.
func (m *member) proposeChange(c change) {
	if m.announce() {
		_ = m.raft.ProposeConfChange(c.confChange(m.stamped(entry{change: &c})))
	}
}

// govern is a leader's round: a learner that keeps up gets its vote, and a spare gives way to a node that
// runs the application.
func (m *member) govern() {
	if !m.announce() || !m.leads() {
		return
	}
	for _, other := range m.keepingUp() {
		if !other.Voter {
			other.Voter = true
			m.proposeChange(change{Member: other})
			break
		}
		if m.node.config.Spare && !other.Spare {
			m.raft.TransferLeader(other.ID)
			break
		}
	}
	m.recently = m.committed
}

// keepingUp returns the other members that are in touch and nearly level, spares last.
func (m *member) keepingUp() (members []Member) {
	m.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		other, listed := m.roster.byID(id)
		if listed && id != m.id && p.Match >= max(m.recently, m.roster.Index) && m.heardWithin(id, 3*m.node.config.tick()) {
			if members = append(members, other); !other.Spare {
				members[0], members[len(members)-1] = other, members[0]
			}
		}
	})
	return members
}

// handOver starts to pass the lead to a voter that keeps up, and reports whether there is one.
func (m *member) handOver() (found bool) {
	m.drive(func() {
		others := m.keepingUp()
		if i := slices.IndexFunc(others, func(other Member) bool { return other.Voter }); i >= 0 && m.inOffice() {
			m.raft.TransferLeader(others[i].ID)
			found = true
		}
	})
	return found
}

// stepAside hands over the lead, if the node has it, and waits a while for that.
func (n *Node) stepAside() {
	n.mu.Lock()
	m := n.member
	handing := m != nil && m.handOver()
	n.mu.Unlock()
	if handing {
		ctx, cancel := context.WithTimeout(m.ctx, n.config.ElectionTimeout)
		defer cancel()
		_ = n.await(ctx, &n.shifted, func() bool { return m.lead != m.id && m.lead != 0 }) // or else an election will do
	}
}

func (m *member) leads() bool { return m.office != nil && m.appliedTerm == m.term }

// settled reports whether the leader has been one for long enough to have heard from all who are up. A
// follower hears only its leader, and a majority is enough to begin a term.
func (m *member) settled() bool { return time.Since(m.since) >= m.node.config.patience() }

// Leads implements engine.Cluster.
func (n *Node) Leads() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.member != nil && n.leads()
}

// AwaitLead implements engine.Cluster.
func (n *Node) AwaitLead(ctx context.Context) (term context.Context, err error) {
	err = n.await(ctx, &n.shifted, func() bool {
		if n.member != nil && n.leads() {
			term = n.office
		}
		return term != nil
	})
	return term, err
}

// notLeader is the answer to a call that only a leader takes. The caller holds the lock.
func (n *Node) notLeader() error {
	if n.member == nil || n.lead == n.id {
		return transport.NotLeader("")
	}
	leader, _ := n.roster.byID(n.lead)
	return transport.NotLeader(leader.Addr)
}
