package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// All that a node answers. Whoever has passed the handshake may make any of these.
const (
	linkStream    transport.Stream[hello]                         = "link"
	copyStream    transport.Stream[copyRequest]                   = "copy"
	joinCall      transport.Method[joinRequest, raftSnapshot]     = "join"
	compareCall   transport.Method[compareRequest, compareAnswer] = "compare"
	candidateCall transport.Method[compareRequest, compareAnswer] = "candidate"
	jobCall       transport.Method[jobRequest, struct{}]          = "job"
	scrubCall     transport.Method[scrubRequest, scrubAnswer]     = "scrub"
	divergedCall  transport.Method[struct{}, divergedAnswer]      = "diverged"
	statusCall    transport.Method[struct{}, NodeStatus]          = "status"
	removeCall    transport.Method[memberRequest, struct{}]       = "remove"
	transferCall  transport.Method[memberRequest, struct{}]       = "transfer"
)

func (n *Node) serve() {
	linkStream.Handle(n.server, n.receive)
	copyStream.Handle(n.server, n.giveCopy)
	joinCall.Handle(n.server, n.admit)
	compareCall.Handle(n.server, n.compare)
	candidateCall.Handle(n.server, n.answerVoter)
	jobCall.Handle(n.server, n.doJob)
	scrubCall.Handle(n.server, n.scrub)
	divergedCall.Handle(n.server, n.listSetAside)
	statusCall.Handle(n.server, n.status)
	removeCall.Handle(n.server, n.remove)
	transferCall.Handle(n.server, n.transfer)
	n.server.Start()
}

// memberOf returns the node's membership, unless it has none in a cluster.
func (n *Node) memberOf(cluster uint64) (*member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.member == nil || n.roster.Cluster != cluster {
		return nil, fmt.Errorf("%w: node %q is no member of this cluster at present", errs.Unavailable, n.config.Name)
	}
	return n.member, nil
}

// askLeader makes a call that only a leader takes, at whichever of some nodes can say who that is. It tries
// until ctx ends, unless the answer is a refusal or all of them refuse the connection.
func askLeader[Request, Answer any](ctx context.Context, client *transport.Client, peers []string, timeout time.Duration,
	failed func(error), method transport.Method[Request, Answer], request Request,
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
			if f, ok := errors.AsType[*transport.Failure](err); ok && f.Leader != "" {
				answer, err = call(f.Leader)
			}
			switch {
			case errors.Is(err, transport.ErrRefused):
				refusals++
			case !passing(err):
				return answer, err
			case errors.Is(err, transport.ErrNotLeader):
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
	return errors.Is(err, errs.Unavailable) || errors.Is(err, transport.ErrNotLeader)
}

// callMember makes a call that may take long, for as long as the member is heard from.
func (n *Node) callMember(ctx context.Context, m *member, other Member, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for rest(ctx, n.config.patience()) == nil {
			n.mu.Lock()
			if !m.heardWithin(other.ID, n.config.patience()) {
				cancel(errSilent)
			}
			n.mu.Unlock()
		}
	}()
	return call(ctx)
}

var errSilent = errors.New("the node has fallen silent")
