package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
)

// A joinRequest asks the leader to list a member, in place of any other of its name.
type joinRequest struct {
	Member Member `json:"member"`
	// Store is the identity of the store that the node has already, if any.
	Store *commitlog.StoreID `json:"store"`
	// Lineage is that store's, if it is known.
	Lineage *lineage `json:"lineage"`
	// Listed says that the member has joined before, and asks only for another address or role.
	Listed bool `json:"listed"`
}

// join makes the node a new member: it is listed as a learner, takes a copy, and only then gets a Raft log. So
// whatever interrupts it, it has promised nothing. lost is what has become of its last log, if it had one.
func (n *Node) join(ctx context.Context, peers []string, had *lineage, lost error) error {
	if lost != nil {
		n.logger.Warn("the Raft log cannot be trusted, so the node joins anew", "error", lost)
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(addr string) bool { return addr == n.config.Addr })
	if len(peers) == 0 {
		return errors.Join(lost, errs.Invalidf("the node has to join its cluster, and knows no other member's address"))
	}
	request := joinRequest{Member: n.config.member(n.newID()), Lineage: had}
	if id, err := n.dir.Identify(); err == nil {
		request.Store = &id
	}
	const step = "join the cluster"
	start, err := askLeader(ctx, n.client, peers, n.config.Timeout, func(err error) { n.noteCall(step, err) }, joinCall, request)
	if n.note(step, nil); err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	who := identity{request.Member.ID, start.Roster}
	held, err := n.held(ctx)
	if err != nil {
		return err
	}
	if err := n.awaitCopy(ctx, who.Roster.addrsBesides(who.Self, 0), who, command.Through(start.Point.Index), held); err != nil {
		return err
	}
	return n.retry(ctx, "write the Raft log", func() error { return n.createLog(start.Point, who) })
}

// progress returns how far the store has come, or zero if it is not open.
func (n *Node) progress() command.AppliedIndex {
	if n.store == nil {
		return 0
	}
	return n.store.Replicated().Progress
}

// keepListed tells the cluster when the node has come back with another address, or as a spare or no longer one.
func (m *member) keepListed(ctx context.Context) {
	n := m.node
	var want Member
	var peers []string
	err := n.await(ctx, &n.shifted, func() bool {
		listed, member := m.roster.byID(m.id)
		want, peers = n.config.member(m.id), append(m.addrs(), n.config.Addr)
		want.Voter = listed.Voter
		return member && want != listed
	})
	if err == nil {
		const step = "tell the cluster of a new address"
		_, err = askLeader(ctx, n.client, peers, n.config.Timeout, func(err error) { n.noteCall(step, err) }, joinCall, joinRequest{Member: want, Listed: true})
		if ctx.Err() != nil {
			err = nil
		}
		n.note(step, err)
	}
}
