package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// A scrubRequest asks a node to erase all that is dead as of an entry.
type scrubRequest struct {
	Cluster uint64 `json:"cluster"`
	Index   uint64 `json:"index"`
}

// A scrubAnswer says whether the node had anything left to erase.
type scrubAnswer struct {
	Worked bool `json:"worked"`
}

// Scrub implements engine.Cluster. It needs every member, because an erasure that misses one is incomplete.
//
// A node may join, or fetch a snapshot, from a node that has not erased yet. So Scrub repeats its round of calls until
// no member had anything to do. All were then clean when that round began, and so is every later snapshot.
func (n *Node) Scrub(ctx context.Context) error {
	index := n.appliedIndex().Index()
	n.mu.Lock()
	m := n.member
	if m == nil || m.leader.ctx == nil {
		defer n.mu.Unlock()
		return n.notLeader()
	}
	term := m.leader.ctx
	n.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)() // Otherwise two leaders could each wait for the other's cleaner.
	for {
		worked, err := n.scrubOthers(ctx, m, index)
		switch {
		case term.Err() != nil:
			return transport.NotLeader("")
		case err != nil:
			return err
		case !worked:
			return n.eraseLog(ctx, m, index)
		}
	}
}

// scrubOthers asks all other members to erase, concurrently, and reports whether any had work to do.
func (n *Node) scrubOthers(ctx context.Context, m *member, index uint64) (worked bool, _ error) {
	n.mu.Lock()
	r := m.roster
	n.mu.Unlock()
	answers, failures := make([]scrubAnswer, len(r.Members)), make([]error, len(r.Members))
	var calls sync.WaitGroup
	for i, other := range r.Members {
		if other.ID == m.id {
			continue
		}
		calls.Go(func() {
			err := n.callMember(ctx, m, other, func(ctx context.Context) (err error) {
				answers[i], err = scrubCall.Call(ctx, n.client, other.Addr, scrubRequest{r.Cluster, index})
				return err
			})
			if err != nil {
				failures[i] = fmt.Errorf("node %q has yet to erase: %w", other.Name, err)
			}
		})
	}
	calls.Wait()
	return slices.Contains(answers, scrubAnswer{Worked: true}), errors.Join(failures...)
}

// handleScrub runs on a follower. Once the entry at r.Index is applied, it erases what is dead from the store's files
// and from the Raft log, unless it has done so since its last snapshot.
func (n *Node) handleScrub(ctx context.Context, r scrubRequest) (answer scrubAnswer, err error) {
	m, err := n.memberOf(r.Cluster)
	if err != nil {
		return answer, err
	}
	if err := n.awaitApplied(ctx, m, r.Index); err != nil {
		return answer, err
	}
	n.snapshotMu.Lock() // This waits for a snapshot that is being fetched.
	snapshots := n.snapshots
	clean := n.scrubbed >= r.Index
	n.snapshotMu.Unlock()
	if clean {
		return answer, nil
	}
	if err := n.store.Replica.Scrub(ctx); err != nil {
		return answer, err
	}
	if err := n.eraseLog(ctx, m, r.Index); err != nil {
		return answer, err
	}
	n.snapshotMu.Lock()
	defer n.snapshotMu.Unlock()
	if n.snapshots == snapshots {
		n.scrubbed = max(n.scrubbed, r.Index)
	}
	return scrubAnswer{Worked: true}, nil
}

func (n *Node) awaitApplied(ctx context.Context, m *member, index uint64) error {
	waiting, cancel := n.withTimeout(ctx)
	defer cancel()
	return n.waitError(ctx, n.await(waiting, &n.progressed, func() bool { return m.applied >= index }))
}

// eraseLog removes the Raft log's entries up to index from the disk, once the store has them durably.
func (n *Node) eraseLog(ctx context.Context, m *member, index uint64) error {
	if err := n.awaitApplied(ctx, m, index); err != nil {
		return err
	}
	if err := n.store.Sync(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	ended := m.ctx.Err() != nil
	if !ended {
		m.workers.Add(1) // so that the log stays open
		defer m.workers.Done()
	}
	n.mu.Unlock()
	if ended {
		return errs.Unavailable
	}
	return m.log.Erase(index)
}

// reportSetAside fails with errs.Diverged if any member has a log that is set aside, because erasure does not touch
// those. It must run after the erasure has been recorded as finished, or the cleaner would repeat the erasure until
// that log is removed.
func (n *Node) reportSetAside(ctx context.Context, m *member) error {
	n.mu.Lock()
	r := m.roster
	n.mu.Unlock()
	var found []string
	for _, other := range r.Members {
		paths, err := n.setAsideAt(ctx, m, other)
		if err != nil {
			return fmt.Errorf("ask node %q what it has set aside: %w", other.Name, err)
		}
		for _, path := range paths {
			found = append(found, fmt.Sprintf("%s on node %q", path, other.Name))
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("all else is erased, but %w and is set aside in %s; "+
		"read what you need from there, and then remove it",
		errs.Diverged, strings.Join(found, " and "))
}

func (n *Node) setAsideAt(ctx context.Context, m *member, other Member) (paths []string, err error) {
	if other.ID == m.id {
		return n.dir.Diverged()
	}
	err = n.callMember(ctx, m, other, func(ctx context.Context) error {
		answer, err := divergedCall.Call(ctx, n.client, other.Addr, struct{}{})
		paths = answer.Paths
		return err
	})
	return paths, err
}

// A divergedAnswer lists the logs that a node has set aside.
type divergedAnswer struct {
	Paths []string `json:"paths"`
}

func (n *Node) handleDiverged(context.Context, struct{}) (divergedAnswer, error) {
	paths, err := n.dir.Diverged()
	return divergedAnswer{paths}, err
}
