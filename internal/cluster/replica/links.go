package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// A hello is the request that opens a link.
type hello struct {
	Cluster     uint64        `json:"cluster"`
	From        memberID      `json:"from"`
	To          memberID      `json:"to"`
	Addr        string        `json:"addr"` // of the sender, for a receiver whose roster is out of date
	RosterIndex uint64        `json:"roster_index"`
	IdleTimeout time.Duration `json:"patience_ns"`
}

// A link is the outgoing connection to one member. Replies come over that member's own link.
type link struct {
	*transport.Link
	addr  string
	close context.CancelFunc
}

// linkTo returns the link to a member, or nil if its address is not known.
func (m *member) linkTo(id memberID) *link {
	if listed, found := m.roster.byID(id); found && m.links[id] == nil {
		m.openLink(id, listed.Addr)
	}
	return m.links[id]
}

// openLink starts a link to a member at an address, in place of any other. The caller holds Node.mu.
func (m *member) openLink(id memberID, addr string) {
	n := m.node
	ctx, cancel := context.WithCancel(m.ctx)
	step := "connect to " + addr
	l := &link{addr: addr, close: cancel, Link: transport.NewLink(transport.LinkConfig{
		IdleTimeout: n.config.idleTimeout(), Backoff: n.config.tick() / 2,
		Connect: func(ctx context.Context) (io.ReadWriteCloser, error) {
			n.mu.Lock()
			h := hello{m.roster.Cluster, m.id, id, n.config.Addr, m.roster.Index, n.config.idleTimeout()}
			n.mu.Unlock()
			conn, err := linkStream.Open(ctx, n.client, addr, h)
			if err == nil {
				n.recordStep(step, nil)
			}
			return conn, err
		},
		Broken: func(err error) {
			n.recordCall(step, err)
			if errors.Is(err, errs.Removed) {
				m.end(errRemoved)
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			m.withRaft(func() { m.raft.ReportUnreachable(uint64(id)) })
		},
	})}
	if old := m.links[id]; old != nil {
		old.close()
	}
	m.links[id] = l
	m.planKeepalives()
	m.workers.Go(func() {
		l.Run(ctx)
		n.recordStep(step, nil)
	})
}

// send queues Raft's messages on their links, and reports to Raft those that it cannot. It runs inside withRaft.
func (m *member) send(messages []*raftpb.Message) {
	for _, message := range messages {
		frame, err := frameOf(m.withoutLargeProbe(message))
		l := m.linkTo(memberID(message.GetTo()))
		if l == nil || err != nil || !l.Send(frame) {
			m.raft.ReportUnreachable(message.GetTo())
		}
		if message.GetType() == raftpb.MsgSnap {
			// The message has only metadata. Reporting a failure makes Raft repeat it until the member has the data.
			m.raft.ReportSnapshot(message.GetTo(), raft.SnapshotFailure)
		}
	}
}

// withoutLargeProbe returns a message, but without its entry if that is large and Raft is still probing for the end of
// the receiver's log. Raft repeats a probe after each heartbeat, and heartbeats overtake a large entry, so it would be
// sent many times. Once the receiver has accepted the empty probe, Raft sends the entry once.
func (m *member) withoutLargeProbe(message *raftpb.Message) *raftpb.Message {
	if !hasLargeEntry(message) {
		return message
	}
	probing := false
	m.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		probing = probing || id == message.GetTo() && p.State == tracker.StateProbe
	})
	if !probing {
		return message
	}
	return withEntries(message, nil)
}

// serveLink reads frames from another member's link until it closes.
func (n *Node) serveLink(ctx context.Context, h hello, accept transport.Accept) error {
	m, err := n.registerLink(&h)
	if err != nil {
		return err
	}
	defer m.unregisterLink(&h)
	conn, err := accept()
	if err != nil {
		return err
	}
	defer m.campaignIfLeaderGone(h.From)
	// Close the link if the sender is removed. It learns of its removal when it connects again.
	go func() {
		// The wait fails only when the link has ended anyway.
		_ = n.await(ctx, &n.stateChanged, func() bool { return n.member != m || m.hasRemoved(h) })
		_ = conn.Close()
	}()
	return transport.Receive(ctx, conn, max(h.IdleTimeout, minElectionTimeout), func(f transport.Frame) error {
		return m.handleFrame(h.From, f)
	})
}

// registerLink checks the hello of an incoming link, records it, and makes sure that there is a link back to the
// sender's address. It takes n.mu.
func (n *Node) registerLink(h *hello) (*member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m := n.member
	if m == nil || m.ctx.Err() != nil {
		return nil, fmt.Errorf("%w: node %q takes no part at present", errs.Unavailable, n.config.Name)
	}
	switch runningAt := m.runningAt(h.From); {
	case h.Cluster != m.roster.Cluster:
		return nil, fmt.Errorf("%w: node %q belongs to another cluster", errs.Conflict, n.config.Name)
	case m.hasRemoved(*h):
		return nil, errs.Removed
	case h.To != m.id:
		return nil, fmt.Errorf("%w: node %q has joined anew", errs.Unavailable, n.config.Name)
	case runningAt != "" && runningAt != h.Addr: // as a copy of its directory would be
		sender, _ := m.roster.byID(h.From)
		return nil, errDuplicateNode(sender.Name, runningAt)
	}
	m.inbound[h.From] = h
	if m.following.id == h.From {
		m.following = leadership{} // It may have been restored from a copy, and have won the same term again.
	}
	if l := m.links[h.From]; l == nil || l.addr != h.Addr {
		m.openLink(h.From, h.Addr)
	}
	return m, nil
}

// unregisterLink forgets an incoming link that has closed. If the link back does not go to the roster's address, it
// closes that too, so that the next message uses the roster again. It takes Node.mu.
func (m *member) unregisterLink(h *hello) {
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	if m.inbound[h.From] != h {
		return
	}
	delete(m.inbound, h.From)
	if listed, _ := m.roster.byID(h.From); m.links[h.From] != nil && m.links[h.From].addr != listed.Addr {
		m.links[h.From].close()
		delete(m.links, h.From)
	}
}

// hasRemoved reports whether the sender of a hello has been removed from the cluster. A sender that is not listed but
// has a newer roster has just been added instead.
func (m *member) hasRemoved(h hello) bool {
	_, listed := m.roster.byID(h.From)
	return !listed && h.RosterIndex < m.roster.Index
}

// campaignIfLeaderGone starts an election early if the link that has closed was the leader's, as happens at once when
// its process dies. The voters wait for different times, to avoid a split vote. If the leader is alive after all, the
// others reject the pre-vote. It takes Node.mu.
func (m *member) campaignIfLeaderGone(id memberID) {
	n := m.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.lead != id {
		return
	}
	turn := slices.Index(slices.DeleteFunc(m.roster.voters(), func(voter memberID) bool { return voter == id }), m.id)
	term := m.term
	m.withRaft(func() {
		if err := m.raft.ForgetLeader(); err != nil || turn < 0 {
			return
		}
		m.workers.Go(func() {
			if err := sleep(m.ctx, time.Duration(1+4*turn)*n.config.tick()/8); err != nil {
				return
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			if s := m.raft.BasicStatus(); s.Lead == 0 && s.GetTerm() == term {
				m.withRaft(m.campaign)
			}
		})
	})
}
