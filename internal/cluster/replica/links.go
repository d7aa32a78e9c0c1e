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
	"google.golang.org/protobuf/proto"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// A hello opens a link.
type hello struct {
	Cluster     uint64        `json:"cluster"`
	From        memberID      `json:"from"`
	To          memberID      `json:"to"`
	Addr        string        `json:"addr"` // of the sender, for a receiver whose roster is out of date
	RosterIndex uint64        `json:"roster_index"`
	Patience    time.Duration `json:"patience_ns"`
}

// A link is the way to one member.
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

func (m *member) openLink(id memberID, addr string) {
	n := m.node
	ctx, cancel := context.WithCancel(m.ctx)
	step := "connect to " + addr
	l := &link{addr: addr, close: cancel, Link: transport.NewLink(transport.LinkConfig{
		Patience: n.config.patience(), Pause: n.config.tick() / 2,
		Connect: func(ctx context.Context) (io.ReadWriteCloser, error) {
			n.mu.Lock()
			h := hello{m.roster.Cluster, m.id, id, n.config.Addr, m.roster.Index, n.config.patience()}
			n.mu.Unlock()
			conn, err := linkStream.Open(ctx, n.client, addr, h)
			if err == nil {
				n.note(step, nil)
			}
			return conn, err
		},
		Broken: func(err error) {
			if n.noteCall(step, err); errors.Is(err, errs.Removed) {
				m.end(errRemoved)
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			m.drive(func() { m.raft.ReportUnreachable(id) })
		},
	})}
	if old := m.links[id]; old != nil {
		old.close()
	}
	m.links[id] = l
	m.working.Go(func() {
		l.Run(ctx)
		n.note(step, nil)
	})
}

// send passes Raft's messages on. It runs inside drive.
func (m *member) send(messages []*raftpb.Message) {
	for _, message := range messages {
		payload, err := proto.Marshal(message)
		if l := m.linkTo(message.GetTo()); l == nil || err != nil || !l.Send(transport.Frame{Kind: raftFrame, Payload: payload}) {
			m.raft.ReportUnreachable(message.GetTo())
		}
		if message.GetType() == raftpb.MsgSnap { // it is only a note, and comes again until the copy is there
			m.raft.ReportSnapshot(message.GetTo(), raft.SnapshotFailure)
		}
	}
}

// receive serves a link from another member.
func (n *Node) receive(ctx context.Context, h hello, accept transport.Accept) error {
	m, err := n.greet(&h)
	if err != nil {
		return err
	}
	defer m.part(&h)
	conn, err := accept()
	if err != nil {
		return err
	}
	defer m.suspect(h.From)
	go func() { // a member that has been removed learns of it when it connects again
		_ = n.await(ctx, &n.shifted, func() bool { return n.member != m || m.hasRemoved(h) }) // or else the link has ended
		_ = conn.Close()
	}()
	return transport.Receive(ctx, conn, max(h.Patience, minElectionTimeout), func(f transport.Frame) error { return m.take(h.From, f) })
}

func (n *Node) greet(h *hello) (*member, error) {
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
		return nil, errTwin(sender.Name, runningAt)
	}
	m.greeted[h.From] = h
	if m.following.id == h.From {
		m.following = leadership{} // It may have been put back from a copy, and have won the same term again.
	}
	if l := m.links[h.From]; l == nil || l.addr != h.Addr {
		m.openLink(h.From, h.Addr)
	}
	return m, nil
}

// part undoes greet. The way back then goes by the roster again, if that has another address.
func (m *member) part(h *hello) {
	m.node.mu.Lock()
	defer m.node.mu.Unlock()
	if m.greeted[h.From] != h {
		return
	}
	delete(m.greeted, h.From)
	if listed, _ := m.roster.byID(h.From); m.links[h.From] != nil && m.links[h.From].addr != listed.Addr {
		m.links[h.From].close()
		delete(m.links, h.From)
	}
}

// hasRemoved tells a sender that has been removed from one that was added after this member's roster.
func (m *member) hasRemoved(h hello) bool {
	_, listed := m.roster.byID(h.From)
	return !listed && h.RosterIndex < m.roster.Index
}

// suspect starts an election early if the leader's link has ended, as it does at once when its process dies.
// The voters take turns. If the leader is alive after all, the others turn the candidate down.
func (m *member) suspect(id memberID) {
	n := m.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.lead != id {
		return
	}
	turn := slices.Index(slices.DeleteFunc(m.roster.voters(), func(voter memberID) bool { return voter == id }), m.id)
	term := m.term
	m.drive(func() {
		if m.raft.ForgetLeader() != nil || turn < 0 {
			return
		}
		m.working.Go(func() {
			if rest(m.ctx, time.Duration(1+4*turn)*n.config.tick()/8) != nil {
				return
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			if s := m.raft.BasicStatus(); s.Lead == 0 && s.GetTerm() == term {
				m.drive(m.campaign)
			}
		})
	})
}
