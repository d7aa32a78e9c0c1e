package replica

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/limits"
)

const (
	// statusTimeout is how long a node has to say how it is.
	statusTimeout = 2 * time.Second
	// adminTimeout bounds a change, where the caller has not.
	adminTimeout = 15 * time.Second
)

// An Admin manages a cluster from outside.
type Admin struct {
	client *transport.Client
	peers  []string
}

// NewAdmin returns an Admin that asks at some addresses.
func NewAdmin(peers []string, s transport.Security) (*Admin, error) {
	if len(peers) == 0 {
		peers = []string{DefaultAddr}
	}
	if err := cmp.Or(CheckAddrs(peers...), s.Check()); err != nil {
		return nil, err
	}
	return &Admin{transport.NewClient(s), peers}, nil
}

// Remove takes a member out of the cluster.
func (a *Admin) Remove(ctx context.Context, name string) error {
	return a.change(ctx, removeCall, name)
}

// Transfer makes a member the leader.
func (a *Admin) Transfer(ctx context.Context, name string) error {
	return a.change(ctx, transferCall, name)
}

func (a *Admin) change(ctx context.Context, method transport.Method[memberRequest, struct{}], name string) error {
	if err := limits.Name("node", name); err != nil {
		return err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, adminTimeout)
		defer cancel()
	}
	_, err := askLeader(ctx, a.client, a.peers, adminTimeout/3, func(error) {}, method, memberRequest{name})
	return err
}

// A Report is a member, and what it says of itself or why it does not.
type Report struct {
	Member
	Status NodeStatus
	Err    error
}

// Status asks every member, as the node that has come furthest lists them.
func (a *Admin) Status(ctx context.Context) ([]Report, error) {
	reports := make([]Report, len(a.peers))
	for i, addr := range a.peers {
		reports[i].Addr = addr
	}
	var best NodeStatus
	var failures []error
	for _, r := range a.ask(ctx, reports) {
		if failures = append(failures, r.Err); r.Err == nil && r.Status.Applied >= best.Applied {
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
				listed[i].Status, listed[i].Err = r.Status, r.Err
			}
		}
	}
	return a.ask(ctx, listed), nil
}

// ask completes the reports that are not yet, side by side.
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
