package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/limits"
)

const (
	// statusTimeout is how long a node has to report its status.
	statusTimeout = 2 * time.Second
	// adminTimeout bounds a change whose context has no deadline.
	adminTimeout = 15 * time.Second
)

// An Admin manages a cluster from outside.
type Admin struct {
	client *transport.Client
	peers  []string
}

// NewAdmin returns an Admin that reaches the cluster through any of the peers, or through DefaultAddr if there are
// none.
func NewAdmin(peers []string, s transport.Security) (*Admin, error) {
	if len(peers) == 0 {
		peers = []string{DefaultAddr}
	}
	if err := CheckAddrs(peers...); err != nil {
		return nil, err
	}
	if err := s.Check(); err != nil {
		return nil, err
	}
	return &Admin{transport.NewClient(s), peers}, nil
}

// Remove takes a member out of the cluster.
func (a *Admin) Remove(ctx context.Context, name string) error {
	if err := limits.Name("node", name); err != nil {
		return err
	}
	ctx, cancel := withAdminTimeout(ctx)
	defer cancel()
	member, err := adminCall(ctx, a, findCall, memberRequest{name})
	if err != nil {
		return err
	}
	_, err = adminCall(ctx, a, removeCall, member)
	return err
}

// Transfer makes a member the leader.
func (a *Admin) Transfer(ctx context.Context, name string) error {
	if err := limits.Name("node", name); err != nil {
		return err
	}
	ctx, cancel := withAdminTimeout(ctx)
	defer cancel()
	_, err := adminCall(ctx, a, transferCall, memberRequest{name})
	return err
}

// withAdminTimeout gives a context a deadline, unless it has one.
func withAdminTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, adminTimeout)
}

func adminCall[Request, Answer any](
	ctx context.Context, a *Admin, method transport.Method[Request, Answer], request Request,
) (Answer, error) {
	return askLeader(ctx, a.client, a.peers, adminTimeout/3, func(error) {}, method, request)
}

// A Report is a member with its status, or with the error that asking for it gave.
type Report struct {
	Member
	Status NodeStatus
	Err    error
}

// Status returns a report for every member. The list of members comes from the peer that has applied the most.
func (a *Admin) Status(ctx context.Context) ([]Report, error) {
	reports := make([]Report, len(a.peers))
	for i, addr := range a.peers {
		reports[i].Addr = addr
	}
	var best NodeStatus
	var failures []error
	for _, r := range a.ask(ctx, reports) {
		failures = append(failures, r.Err)
		if r.Err == nil && r.Status.Applied >= best.Applied {
			best = r.Status
		}
	}
	if len(best.Members) == 0 {
		return nil, errors.Join(append(failures, ctx.Err())...)
	}
	listed := make([]Report, len(best.Members))
	for i, m := range best.Members {
		listed[i].Member = m
		for _, r := range reports {
			if r.Addr == m.Addr {
				listed[i].Status = r.Status
				listed[i].Err = r.Err
			}
		}
	}
	return a.ask(ctx, listed), nil
}

// ask fills in, concurrently, the reports that have neither a status nor an error yet.
func (a *Admin) ask(ctx context.Context, reports []Report) []Report {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for i := range reports {
		if r := &reports[i]; r.Status.Name == "" && r.Err == nil {
			calls.Go(func() { r.Status, r.Err = statusCall.Call(ctx, a.client, r.Addr, struct{}{}) })
		}
	}
	calls.Wait()
	return reports
}
