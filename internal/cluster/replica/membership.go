package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/limits"
)

// handleJoin runs on the leader. It adds a node as a learner, after removing any member of the same name, and returns
// the snapshot from which the node starts. For a member that is listed already, it only updates the address and role.
func (n *Node) handleJoin(ctx context.Context, r joinRequest) (s snapshotMeta, err error) {
	if err := n.checkJoiner(ctx, r); err != nil {
		return s, err
	}
	err = n.changeMembers(ctx, func() (*change, error) {
		if err := r.checkAgainst(n.member.roster); err != nil {
			return nil, err
		}
		want := r.Member
		listed, taken := n.member.roster.byName(want.Name)
		want.Voter = listed.Voter && listed.ID == want.ID
		other, shared := n.member.roster.find(func(m Member) bool { return m.Addr == want.Addr && m.Name != want.Name })
		runningAt := n.member.runningAt(listed.ID)
		switch {
		case shared:
			return nil, fmt.Errorf("%w: node %q has the address %s; remove that one first",
				errs.Conflict, other.Name, want.Addr)
		case listed == want:
			s.Point, err = n.member.snapshotPoint()
			s.Roster = n.member.roster
			return nil, err
		case runningAt != "" && (listed.ID != want.ID || runningAt != want.Addr):
			return nil, errDuplicateNode(listed.Name, runningAt)
		case !taken || listed.ID == want.ID:
			return &change{Member: want}, nil
		}
		return &change{Member: listed, Removes: true}, nil
	})
	return s, err
}

// checkAgainst refuses a request whose id is invalid for Raft, belongs to another node, or has been removed.
func (r joinRequest) checkAgainst(members roster) error {
	switch listed, found := members.byID(r.Member.ID); {
	case r.Member.ID == 0 || r.Member.ID > maxMemberID:
		return errs.Invalidf("%d is no member's id", r.Member.ID)
	case found && listed.Name != r.Member.Name:
		return fmt.Errorf("%w: the id is that of node %q", errs.Conflict, listed.Name)
	case r.Listed && !found: // Otherwise it would return, and remove any node that has replaced it.
		return errRemoved
	}
	if err := limits.Name("node", r.Member.Name); err != nil {
		return err
	}
	return CheckAddrs(r.Member.Addr)
}

func errDuplicateNode(name, addr string) error {
	return fmt.Errorf("%w: a node named %q is running at %s", errs.Unavailable, name, addr)
}

// checkJoiner refuses a node whose store has records that a snapshot of the cluster's would lack.
func (n *Node) checkJoiner(ctx context.Context, r joinRequest) error {
	if !n.Leads() {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.notLeader()
	}
	if r.Store != nil && *r.Store != n.store.ID() {
		return fmt.Errorf("%w: the directory holds another store than the cluster's; "+
			"start the node with an empty directory", errs.Conflict)
	}
	if r.Lineage == nil {
		return nil
	}
	// The leader's own errors are not wrapped, or the joiner could mistake them for its own.
	if err := n.Barrier(ctx); err != nil { // A deposed leader does not know of the later terms.
		return fmt.Errorf("%w: %s", errs.Unavailable, err.Error())
	}
	continues, err := r.Lineage.within(ctx, n.store)
	if err != nil {
		return fmt.Errorf("%w: %s", errs.Unavailable, err.Error())
	}
	if !continues {
		return fmt.Errorf("%w: the cluster has gone on from an earlier state than this directory's, so joining would "+
			"lose what only the directory has; keep it, and start the node with an empty one", errs.Conflict)
	}
	return nil
}

// A memberRequest names a member.
type memberRequest struct {
	Name string `json:"name"`
}

// memberNamed finds a member by its name. The caller holds n.mu, and n.member is not nil.
func (n *Node) memberNamed(name string) (Member, error) {
	m, found := n.member.roster.byName(name)
	if !found {
		var names []string
		for _, m := range n.member.roster.Members {
			names = append(names, m.Name)
		}
		return m, fmt.Errorf("node %q: %w; the members are %q", name, errs.NotFound, names)
	}
	return m, nil
}

// A listing says that a name was in the roster of some index.
type listing struct {
	Name  string `json:"name"`
	Index uint64 `json:"index"`
}

// handleFind runs on the leader, and fails unless a name is a member's.
func (n *Node) handleFind(ctx context.Context, r memberRequest) (found listing, _ error) {
	err := n.changeMembers(ctx, func() (*change, error) {
		found = listing{r.Name, n.member.roster.Index}
		_, err := n.memberNamed(r.Name)
		return nil, err
	})
	return found, err
}

// handleRemove runs on the leader. It removes a member, unless the voters that are up would then be no majority. Asked
// to remove itself, the leader transfers leadership and redirects the caller. It succeeds if the member has gone since
// it was listed, so a caller may repeat a call whose outcome it did not learn.
func (n *Node) handleRemove(ctx context.Context, r listing) (done struct{}, _ error) {
	var self bool
	err := n.changeMembers(ctx, func() (*change, error) {
		if n.member.roster.Index < r.Index { // This leader has been deposed.
			return nil, transport.NotLeader("")
		}
		m, listed := n.member.roster.byName(r.Name)
		if !listed {
			return nil, nil
		}
		voters := slices.DeleteFunc(n.member.roster.voters(), func(id memberID) bool { return id == m.ID })
		up := 0
		for _, id := range voters {
			if n.member.heardWithin(id, n.config.idleTimeout()) {
				up++
			}
		}
		majority := 2*up > len(voters)
		self = m.ID == n.member.id
		switch {
		case !majority && len(voters) > 0 && !n.member.hasLedLongEnough():
			self = false
			return nil, transport.NotLeader("") // so the caller asks again
		case !majority:
			return nil, fmt.Errorf("%w: without %q, %d of %d voters would be up, which is no majority",
				errs.Conflict, r.Name, up, len(voters))
		case self:
			return nil, transport.NotLeader("")
		}
		return &change{Member: m, Removes: true}, nil
	})
	if self && errors.Is(err, transport.ErrNotLeader) {
		n.transferLeadership()
		n.mu.Lock()
		defer n.mu.Unlock()
		err = n.notLeader()
	}
	return done, err
}

// handleTransfer starts to transfer leadership to a member, and redirects the caller there. The call succeeds only on
// that member, once it is the leader.
func (n *Node) handleTransfer(ctx context.Context, r memberRequest) (done struct{}, err error) {
	var m *member
	var to Member
	err = n.changeMembers(ctx, func() (_ *change, err error) {
		m = n.member
		to, err = n.memberNamed(r.Name)
		switch {
		case err != nil || to.ID == m.id:
		case to.Voter && !m.heardWithin(to.ID, n.config.idleTimeout()) && !m.hasLedLongEnough():
			err = transport.NotLeader("")
		case !to.Voter || !m.heardWithin(to.ID, n.config.idleTimeout()):
			err = fmt.Errorf("%w: node %q is down, or still catching up", errs.Conflict, r.Name)
		case to.Spare && !n.config.Spare:
			err = fmt.Errorf("%w: node %q is a spare, and would pass the lead back", errs.Conflict, r.Name)
		default:
			m.withRaft(func() { m.raft.TransferLeader(uint64(to.ID)) })
		}
		return nil, err
	})
	if err != nil || to.ID == m.id {
		return done, err
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.ElectionTimeout)
	defer cancel()
	_ = n.await(ctx, &n.stateChanged, func() bool { return m.lead == to.ID }) // or else the caller asks again
	return done, transport.NotLeader(to.Addr)
}

// changeMembers proposes the changes that plan returns, one at a time, until it returns none. It calls plan again after
// each change or tick, under n.mu, and only while the node is the active leader.
func (n *Node) changeMembers(ctx context.Context, plan func() (*change, error)) error {
	for deadline := time.Now().Add(n.config.Timeout); time.Now().Before(deadline); {
		n.mu.Lock()
		var c *change
		err := n.notLeader()
		if m := n.member; m != nil && m.isActiveLeader() {
			c, err = plan()
			if c != nil {
				m.withRaft(func() { m.proposeChange(*c) })
			}
		}
		changed := n.stateChanged.next()
		n.mu.Unlock()
		if c == nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(n.config.tick()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("%w: the change of members has not reached a majority", errs.Unavailable)
}
