package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/peer"
)

// A joinRequest asks the leader to list a member, in place of any other of its name.
type joinRequest struct {
	Member Member
	// Store is the identity of the store that the node has already, if any.
	Store *commitlog.StoreID
	// Lineage is that store's, if it is known.
	Lineage *engine.Lineage
}

// join makes the node a new member: it is listed as a learner, takes a copy, and only then gets a Raft log. So
// whatever interrupts it, it has promised nothing. lost is what has become of its last log, if it had one.
func (n *Node) join(ctx context.Context, peers []string, lineage *engine.Lineage, lost error) error {
	if lost != nil {
		n.logger.Warn("the Raft log cannot be trusted, so the node joins anew", "error", lost)
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(addr string) bool { return addr == n.config.Addr })
	if len(peers) == 0 {
		return errors.Join(lost, errs.Invalidf("the node has to join its cluster, and knows no other member's address"))
	}
	request := joinRequest{Member: n.config.member(n.newID()), Lineage: lineage}
	if id, err := n.dir.Identify(); err == nil {
		request.Store = &id
	}
	const step = "join the cluster"
	start, err := askLeader(ctx, n.client, peers, n.config.Timeout, func(err error) { n.noteCall(step, err) }, joinCall, request)
	if n.note(step, nil); err != nil {
		return fmt.Errorf("%s: %w", step, err)
	}
	who := identity{request.Member.ID, start.Roster}
	if err := n.awaitCopy(ctx, who, max(command.Through(start.Point.Index), n.progress())); err != nil {
		return err
	}
	return n.createLog(start.Point, who)
}

// progress returns how far the store has come, or zero if it is not open.
func (n *Node) progress() command.Progress {
	if n.store == nil {
		return 0
	}
	return n.store.Replicated().Progress
}

// admit is the leader's side of join. A member that is listed already only changes its address.
func (n *Node) admit(ctx context.Context, r joinRequest) (s snapshot, err error) {
	if err := CheckAddrs(r.Member.Addr); err != nil {
		return s, err
	}
	if err := n.checkJoiner(ctx, r); err != nil {
		return s, err
	}
	err = n.changeMembers(ctx, func() (*change, error) {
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
			s.Roster, s.Store = n.roster, n.store.ID()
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
		return fmt.Errorf("%w: the folder holds another store than the cluster's; start the node with an empty folder", errs.Conflict)
	}
	if r.Lineage == nil {
		return nil
	}
	err := n.Barrier(ctx) // a deposed leader does not know of the later terms
	var continues bool
	if err == nil {
		continues, err = n.store.Continues(ctx, *r.Lineage)
	}
	switch {
	case err != nil: // which must not be taken for the joiner's trouble
		return fmt.Errorf("%w: %s", errs.Unavailable, err.Error())
	case !continues:
		return fmt.Errorf("%w: the cluster has been founded anew on an earlier state than this folder's, so joining would lose what only "+
			"the folder has; keep it, and start the node with an empty one", errs.Conflict)
	}
	return nil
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
		_, err = askLeader(ctx, n.client, peers, n.config.Timeout, func(err error) { n.noteCall(step, err) }, joinCall, joinRequest{Member: want})
		if ctx.Err() != nil {
			err = nil
		}
		n.note(step, err)
	}
}

// supervise runs one membership after another, for as long as what ends them is the loss of the Raft log.
func (n *Node) supervise(m *member) {
	for {
		cause := m.run()
		n.mu.Lock()
		n.member = nil
		peers := append(m.addrs(), n.config.Peers...)
		n.abandonFlight(cause)
		n.shifted.fire()
		n.mu.Unlock()
		if errors.Is(cause, errLogLost) {
			m, cause = n.rejoin(peers, cause)
		}
		if cause != nil {
			if n.ctx.Err() == nil {
				n.logger.Error("the node has stopped", "error", cause)
			}
			if !errors.Is(cause, errs.Removed) && !errors.Is(cause, errs.WriteFailed) {
				cause = fmt.Errorf("%w: %w", errs.WriteFailed, cause)
			}
			if n.halt(cause); n.ctx.Err() == nil {
				n.store.Halt(cause)
			}
			return
		}
	}
}

func (n *Node) rejoin(peers []string, lost error) (*member, error) {
	if err := n.join(n.ctx, peers, nil, lost); err != nil {
		return nil, err
	}
	log, who, err := n.openLog()
	if err != nil {
		return nil, err
	}
	m, err := n.newMember(log, who)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.member = m
	return m, nil
}

// askLeader makes a call that only a leader takes, at whichever of some nodes can say who that is. It tries
// until ctx ends, unless the answer is a refusal or all of them refuse the connection.
func askLeader[Request, Answer any](ctx context.Context, client *peer.Client, peers []string, timeout time.Duration,
	failed func(error), method peer.Method[Request, Answer], request Request,
) (answer Answer, _ error) {
	call := func(addr string) (Answer, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return method.Call(ctx, client, addr, request)
	}
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		var failures []error
		refusals := 0
		for _, addr := range peers {
			answer, err := call(addr)
			if f, ok := errors.AsType[*peer.Failure](err); ok && f.Leader != "" {
				answer, err = call(f.Leader)
			}
			switch {
			case errors.Is(err, peer.ErrRefused):
				refusals++
			case !passing(err):
				return answer, err
			case errors.Is(err, peer.ErrNotLeader):
				err = fmt.Errorf("%w: %s knows of no leader", errs.Unavailable, addr)
			}
			failures = append(failures, err)
		}
		if ctx.Err() == nil || last == nil {
			last = errors.Join(failures...)
		}
		if refusals == len(peers) {
			return answer, last
		}
		if failed(last); rest(ctx, pause) != nil {
			return answer, errors.Join(ctx.Err(), last)
		}
	}
}

// passing reports whether a call has failed in a way that time, or another leader, may mend.
func passing(err error) bool {
	return errors.Is(err, errs.Unavailable) || errors.Is(err, peer.ErrNotLeader)
}
