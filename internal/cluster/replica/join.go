package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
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

// join makes the node a new member. The leader adds it as a learner, it fetches a snapshot, and only then does it
// create a Raft log, so a node that is interrupted has promised nothing. had is the lineage of its store, for the
// leader to check, and lost is why its previous Raft log is unusable. Either may be nil.
func (n *Node) join(ctx context.Context, peers []string, had *lineage, lost error) error {
	if lost != nil {
		n.logger.Warn("the Raft log cannot be trusted, so the node joins anew", "error", lost)
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(addr string) bool { return addr == n.config.Addr })
	if len(peers) == 0 {
		return errors.Join(lost, errs.Invalidf("the node has to join its cluster, and knows no other member's address"))
	}
	request := joinRequest{Member: n.config.member(memberID(n.newID())), Lineage: had}
	if id, err := n.dir.Identify(); err == nil {
		request.Store = &id
	}
	const step = "join the cluster"
	failed := func(err error) { n.recordCall(step, err) }
	start, err := askLeader(ctx, n.client, peers, n.config.Timeout, failed, joinCall, request)
	n.recordStep(step, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	who := identity{request.Member.ID, start.Roster}
	own, err := n.localAppliedIndex(ctx)
	if err != nil {
		return err
	}
	sources := who.Roster.addrsBesides(who.Self, 0)
	if err := n.awaitSnapshot(ctx, sources, who, indexThrough(start.Point.Index), own); err != nil {
		return err
	}
	return n.retry(ctx, "write the Raft log", func() error { return n.createLog(start.Point, who) })
}

// appliedIndex returns the last entry and command that the store has applied, or zero if it is not open.
func (n *Node) appliedIndex() AppliedIndex {
	if n.store == nil {
		return 0
	}
	return n.store.lastApplied().Index
}

// updateListing waits until the roster's entry for this member differs from its configuration, in its address or in
// being a spare, and then asks the leader to correct it.
func (m *member) updateListing(ctx context.Context) {
	n := m.node
	var want Member
	var peers []string
	err := n.await(ctx, &n.stateChanged, func() bool {
		listed, member := m.roster.byID(m.id)
		peers = append(m.peerAddrs(), n.config.Addr)
		want = n.config.member(m.id)
		want.Voter = listed.Voter
		return member && want != listed
	})
	if err != nil {
		return
	}
	const step = "tell the cluster of a new address"
	failed := func(err error) { n.recordCall(step, err) }
	request := joinRequest{Member: want, Listed: true}
	_, err = askLeader(ctx, n.client, peers, n.config.Timeout, failed, joinCall, request)
	if ctx.Err() != nil {
		err = nil
	}
	n.recordStep(step, err)
}
