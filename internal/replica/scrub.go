package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/peer"
)

// A scrubRequest asks a node to erase all that is dead as of an entry.
type scrubRequest struct {
	Cluster uint64 `json:"cluster"`
	Index   uint64 `json:"index"`
}

// Scrub implements engine.Cluster. It needs every member, since an erasure that has missed one is none.
func (n *Node) Scrub(ctx context.Context) error {
	index := n.progress().Index()
	n.mu.Lock()
	m := n.member
	if m == nil || m.office == nil {
		defer n.mu.Unlock()
		return n.notLeader()
	}
	r, office := m.roster, m.office
	n.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(office, cancel)() // or two leaders could each wait for the other's cleaner
	failures := make([]error, len(r.Members))
	var calls sync.WaitGroup
	for i, other := range r.Members {
		if other.ID != m.id {
			calls.Go(func() {
				if err := n.callMember(ctx, m, other, func(ctx context.Context) error {
					_, err := scrubCall.Call(ctx, n.client, other.Addr, scrubRequest{r.Cluster, index})
					return err
				}); err != nil {
					failures[i] = fmt.Errorf("node %q has yet to erase: %w", other.Name, err)
				}
			})
		}
	}
	if calls.Wait(); office.Err() != nil {
		return peer.NotLeader("")
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	n.mu.Lock()
	changed := m.roster.Index != r.Index
	n.mu.Unlock()
	if changed { // a node that has joined meanwhile may have copied one that had yet to erase
		return n.Scrub(ctx)
	}
	return n.eraseLog(ctx, m, index)
}

// scrub is a follower's side of Scrub.
func (n *Node) scrub(ctx context.Context, r scrubRequest) (done struct{}, err error) {
	m, err := n.memberOf(r.Cluster)
	if err == nil {
		err = n.awaitApplied(ctx, m, r.Index)
	}
	if err != nil {
		return done, err
	}
	n.copying.Lock()   // a copy that is on its way holds what was dead in its source
	n.copying.Unlock() //nolint:staticcheck // it waits for that
	if err := n.store.Scrub(ctx); err != nil {
		return done, err
	}
	return done, n.eraseLog(ctx, m, r.Index)
}

func (n *Node) awaitApplied(ctx context.Context, m *member, index uint64) error {
	waiting, cancel := n.withTimeout(ctx)
	defer cancel()
	return n.explain(ctx, n.await(waiting, &n.progressed, func() bool { return m.applied >= index }))
}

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
		m.working.Add(1) // so that the log stays open
		defer m.working.Done()
	}
	n.mu.Unlock()
	if ended {
		return errs.Unavailable
	}
	return m.log.Erase(index)
}
