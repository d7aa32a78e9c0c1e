package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/limits"
)

// admit is the leader's side of join. A member that is listed already only changes its address.
func (n *Node) admit(ctx context.Context, r joinRequest) (s raftSnapshot, err error) {
	if err := n.checkJoiner(ctx, r); err != nil {
		return s, err
	}
	err = n.changeMembers(ctx, func() (*change, error) {
		if err := r.checkAgainst(n.roster); err != nil {
			return nil, err
		}
		want := r.Member
		listed, taken := n.roster.byName(want.Name)
		want.Voter = listed.Voter && listed.ID == want.ID
		other, shared := n.roster.find(func(m Member) bool { return m.Addr == want.Addr && m.Name != want.Name })
		runningAt := n.runningAt(listed.ID)
		switch {
		case shared:
			return nil, fmt.Errorf("%w: node %q has the address %s; remove that one first", errs.Conflict, other.Name, want.Addr)
		case listed == want:
			s.Point, err = n.snapshotPoint()
			s.Roster = n.roster
			return nil, err
		case runningAt != "" && (listed.ID != want.ID || runningAt != want.Addr):
			return nil, errTwin(listed.Name, runningAt)
		case !taken || listed.ID == want.ID:
			return &change{Member: want}, nil
		}
		return &change{Member: listed, Removes: true}, nil
	})
	return s, err
}

// checkAgainst refuses a member that Raft could not take, or that would take a place which is not its own.
func (r joinRequest) checkAgainst(members roster) error {
	switch listed, found := members.byID(r.Member.ID); {
	case r.Member.ID == 0 || r.Member.ID > maxMemberID:
		return errs.Invalidf("%d is no member's id", r.Member.ID)
	case found && listed.Name != r.Member.Name:
		return fmt.Errorf("%w: the id is that of node %q", errs.Conflict, listed.Name)
	case r.Listed && !found: // it would come back, and oust any node that has replaced it
		return errRemoved
	}
	return cmp.Or(limits.Name("node", r.Member.Name), CheckAddrs(r.Member.Addr))
}

func errTwin(name, addr string) error {
	return fmt.Errorf("%w: a node named %q is running at %s", errs.Unavailable, name, addr)
}

// checkJoiner refuses a node whose store holds what a copy of the cluster's would not.
func (n *Node) checkJoiner(ctx context.Context, r joinRequest) error {
	if !n.Leads() {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.notLeader()
	}
	if r.Store != nil && *r.Store != n.store.ID() {
		return fmt.Errorf("%w: the directory holds another store than the cluster's; start the node with an empty directory", errs.Conflict)
	}
	if r.Lineage == nil {
		return nil
	}
	err := n.Barrier(ctx) // a deposed leader does not know of the later terms
	var continues bool
	if err == nil {
		continues, err = r.Lineage.within(ctx, n.store)
	}
	switch {
	case err != nil: // which must not be taken for the joiner's trouble
		return fmt.Errorf("%w: %s", errs.Unavailable, err.Error())
	case !continues:
		return fmt.Errorf("%w: the cluster has gone on from an earlier state than this directory's, so joining would lose what only "+
			"the directory has; keep it, and start the node with an empty one", errs.Conflict)
	}
	return nil
}

// A memberRequest names a member.
type memberRequest struct {
	Name string `json:"name"`
}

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
		case 2*len(left) <= total && 0 < total && !n.settled():
			self = false
			return nil, transport.NotLeader("") // so the caller asks again
		case 2*len(left) <= total:
			return nil, fmt.Errorf("%w: without %q, %d of %d voters would be up, which is no majority", errs.Conflict, r.Name, len(left), total)
		case self:
			return nil, transport.NotLeader("")
		}
		begun = true
		return &change{Member: m, Removes: true}, nil
	})
	if self && errors.Is(err, transport.ErrNotLeader) {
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
		case to.Voter && !m.heardWithin(to.ID, n.config.patience()) && !m.settled():
			err = transport.NotLeader("")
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
	return done, transport.NotLeader(to.Addr)
}

// changeMembers makes the changes that plan asks for, one at a time, until it asks for none. plan runs under the
// lock, on the leader, and is asked again after each step.
func (n *Node) changeMembers(ctx context.Context, plan func() (*change, error)) error {
	for deadline := time.Now().Add(n.config.Timeout); time.Now().Before(deadline); {
		n.mu.Lock()
		var c *change
		err := n.notLeader()
		if m := n.member; m != nil && m.leads() {
			if c, err = plan(); c != nil {
				m.drive(func() { m.proposeChange(*c) })
			}
		}
		shifted := n.shifted.next()
		n.mu.Unlock()
		if c == nil {
			return err
		}
		select {
		case <-shifted:
		case <-time.After(n.config.tick()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("%w: the change of members has not reached a majority", errs.Unavailable)
}
