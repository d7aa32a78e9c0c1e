package replica

import (
	"context"
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
)

// A jobRequest is a job for the leader.
type jobRequest struct {
	Cluster uint64     `json:"cluster"`
	Job     engine.Job `json:"job"`
}

// Delegate implements engine.Cluster. Jobs are idempotent, so it runs the job again if the leader changes.
func (n *Node) Delegate(ctx context.Context, job engine.Job) error {
	for {
		var m *member
		var leader Member
		var request jobRequest
		var term uint64
		waiting, cancel := n.withTimeout(ctx)
		err := n.await(waiting, &n.stateChanged, func() (known bool) {
			m = n.member
			if m != nil && m.appliedTerm == m.term {
				leader, known = m.roster.byID(m.lead)
				request = jobRequest{m.roster.Cluster, job}
				term = m.term
			}
			return known
		})
		cancel()
		if err != nil {
			return n.waitError(ctx, err)
		}
		if leader.ID == m.id {
			_, err = n.handleJob(ctx, request)
		} else {
			err = n.callMember(ctx, m, leader, func(ctx context.Context) error {
				_, err := jobCall.Call(ctx, n.client, leader.Addr, request)
				return err
			})
		}
		retryable := isRetryable(err) || errors.Is(err, errs.OutcomeUnknown)
		if !retryable {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return err
		}
		if err := sleep(ctx, n.config.tick()); err != nil {
			return ctx.Err()
		}
		n.mu.Lock()
		same := m.term == term && m.lead == leader.ID
		n.mu.Unlock()
		if same && !errors.Is(err, transport.ErrNotLeader) {
			return err
		}
	}
}

// handleJob runs a job on the leader, once its store has everything that is committed.
func (n *Node) handleJob(ctx context.Context, r jobRequest) (done struct{}, err error) {
	m, err := n.memberOf(r.Cluster)
	if err != nil {
		return done, err
	}
	if !n.Leads() {
		return done, transport.NotLeader("")
	}
	if err := n.Barrier(ctx); err != nil {
		return done, err
	}
	if err := n.store.Lead(ctx, r.Job); err != nil {
		return done, err
	}
	if r.Job.Kind != engine.EraseJob {
		return done, nil
	}
	return done, n.reportSetAside(ctx, m)
}
