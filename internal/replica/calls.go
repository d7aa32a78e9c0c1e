package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/peer"
)

// All that a node answers. Whoever has passed the handshake may make any of these.
const (
	linkStream   peer.Stream[hello]                   = "link"
	copyStream   peer.Stream[copyRequest]             = "copy"
	joinCall     peer.Method[joinRequest, snapshot]   = "join"
	jobCall      peer.Method[jobRequest, struct{}]    = "job"
	scrubCall    peer.Method[scrubRequest, struct{}]  = "scrub"
	statusCall   peer.Method[struct{}, NodeStatus]    = "status"
	removeCall   peer.Method[memberRequest, struct{}] = "remove"
	transferCall peer.Method[memberRequest, struct{}] = "transfer"
)

func (n *Node) serve() {
	linkStream.Handle(n.server, n.receive)
	copyStream.Handle(n.server, n.giveCopy)
	joinCall.Handle(n.server, n.admit)
	jobCall.Handle(n.server, n.doJob)
	scrubCall.Handle(n.server, n.scrub)
	statusCall.Handle(n.server, n.status)
	removeCall.Handle(n.server, n.remove)
	transferCall.Handle(n.server, n.transfer)
	n.server.Start()
}

// memberOf returns the node's membership, unless it has none in a cluster.
func (n *Node) memberOf(cluster uint64) (*member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.member == nil || n.roster.Cluster != cluster {
		return nil, fmt.Errorf("%w: node %q is no member of this cluster at present", errs.Unavailable, n.config.Name)
	}
	return n.member, nil
}

// A jobRequest is a job for the leader.
type jobRequest struct {
	Cluster uint64
	Job     engine.Job
}

// Delegate implements engine.Cluster. A job can be repeated, so it follows the lead from node to node.
func (n *Node) Delegate(ctx context.Context, job engine.Job) error {
	for {
		var m *member
		var leader Member
		var request jobRequest
		var term uint64
		waiting, cancel := n.withTimeout(ctx)
		err := n.await(waiting, &n.shifted, func() (known bool) {
			if m = n.member; m != nil && m.appliedTerm == m.term {
				leader, known = m.roster.byID(m.lead)
				request, term = jobRequest{m.roster.Cluster, job}, m.term
			}
			return known
		})
		if cancel(); err != nil {
			return n.explain(ctx, err)
		}
		if leader.ID == m.id {
			_, err = n.doJob(ctx, request)
		} else {
			err = n.callMember(ctx, m, leader, func(ctx context.Context) error {
				_, err := jobCall.Call(ctx, n.client, leader.Addr, request)
				return err
			})
		}
		if !passing(err) && !errors.Is(err, errs.OutcomeUnknown) || rest(ctx, n.config.tick()) != nil {
			return cmp.Or(ctx.Err(), err)
		}
		n.mu.Lock()
		same := m.term == term && m.lead == leader.ID
		n.mu.Unlock()
		if same && !errors.Is(err, peer.ErrNotLeader) {
			return err
		}
	}
}

func (n *Node) doJob(ctx context.Context, r jobRequest) (done struct{}, err error) {
	if _, err := n.memberOf(r.Cluster); err != nil {
		return done, err
	}
	if !n.Leads() {
		return done, peer.NotLeader("")
	}
	if err := n.Barrier(ctx); err != nil {
		return done, err
	}
	return done, n.store.Lead(ctx, r.Job)
}

// A memberRequest names a member.
type memberRequest struct{ Name string }

func (n *Node) named(name string) (Member, error) {
	m, found := n.roster.byName(name)
	if !found {
		var names []string
		for _, m := range n.roster.Members {
			names = append(names, m.Name)
		}
		return m, fmt.Errorf("node %q: %w; the members are %q", name, errs.NotFound, names)
	}
	return m, nil
}

// remove takes a member off the roster, unless the rest could not go on. A leader hands over first.
func (n *Node) remove(ctx context.Context, r memberRequest) (done struct{}, _ error) {
	var begun, self bool
	err := n.changeMembers(ctx, func() (*change, error) {
		m, err := n.named(r.Name)
		if err != nil && begun {
			return nil, nil
		}
		left := slices.DeleteFunc(n.roster.voters(), func(id memberID) bool { return id == m.ID })
		total := len(left)
		left = slices.DeleteFunc(left, func(id memberID) bool { return !n.heardWithin(id, n.config.patience()) })
		switch self = m.ID == n.id; {
		case err != nil:
			return nil, err
		case 2*len(left) <= total:
			return nil, fmt.Errorf("%w: without %q, %d of %d voters would be up, which is no majority", errs.Conflict, r.Name, len(left), total)
		case self:
			return nil, peer.NotLeader("")
		}
		begun = true
		return &change{Member: m, Removes: true}, nil
	})
	if self && errors.Is(err, peer.ErrNotLeader) {
		n.stepAside()
		n.mu.Lock()
		defer n.mu.Unlock()
		err = n.notLeader()
	}
	return done, err
}

// transfer starts to hand the lead to a member. It succeeds only on that member, once it has the lead.
func (n *Node) transfer(ctx context.Context, r memberRequest) (done struct{}, err error) {
	var m *member
	var to Member
	err = n.changeMembers(ctx, func() (_ *change, err error) {
		m = n.member
		switch to, err = n.named(r.Name); {
		case err != nil || to.ID == m.id:
		case !to.Voter || !m.heardWithin(to.ID, n.config.patience()):
			err = fmt.Errorf("%w: node %q is down, or still catching up", errs.Conflict, r.Name)
		case to.Spare && !n.config.Spare:
			err = fmt.Errorf("%w: node %q is a spare, and would pass the lead back", errs.Conflict, r.Name)
		default:
			m.drive(func() { m.raft.TransferLeader(to.ID) })
		}
		return nil, err
	})
	if err != nil || to.ID == m.id {
		return done, err
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.ElectionTimeout)
	defer cancel()
	_ = n.await(ctx, &n.shifted, func() bool { return m.lead == to.ID }) // or else the caller asks again
	return done, peer.NotLeader(to.Addr)
}

// NodeStatus is what one node says of itself.
type NodeStatus struct {
	Name     string
	Members  []Member
	Leader   string // its name, if known
	Term     uint64
	Applied  uint64
	Position commitlog.Position
	Trouble  string
}

func (n *Node) status(context.Context, struct{}) (s NodeStatus, _ error) {
	s.Name = n.config.Name
	if err := n.Health(); err != nil {
		s.Trouble = err.Error()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.member == nil {
		return s, fmt.Errorf("%w: node %q: %s", errs.Unavailable, s.Name, cmp.Or(s.Trouble, "it is joining"))
	}
	leader, _ := n.roster.byID(n.lead)
	s.Position = n.store.Replicated().End
	s.Members, s.Leader, s.Term, s.Applied = n.roster.Members, leader.Name, n.term, n.applied
	return s, nil
}
