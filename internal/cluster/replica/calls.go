package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// These are all the calls that a node answers. Any peer that has passed the handshake may make any of them.
const (
	linkStream     transport.Stream[hello]                         = "link"
	snapshotStream transport.Stream[snapshotRequest]               = "copy"
	joinCall       transport.Method[joinRequest, snapshotMeta]     = "join"
	compareCall    transport.Method[compareRequest, compareAnswer] = "compare"
	candidateCall  transport.Method[compareRequest, compareAnswer] = "candidate"
	jobCall        transport.Method[jobRequest, struct{}]          = "job"
	scrubCall      transport.Method[scrubRequest, scrubAnswer]     = "scrub"
	divergedCall   transport.Method[struct{}, divergedAnswer]      = "diverged"
	statusCall     transport.Method[struct{}, NodeStatus]          = "status"
	findCall       transport.Method[memberRequest, listing]        = "find"
	removeCall     transport.Method[listing, struct{}]             = "remove"
	transferCall   transport.Method[memberRequest, struct{}]       = "transfer"
)

func (n *Node) serve() {
	linkStream.Handle(n.server, n.serveLink)
	snapshotStream.Handle(n.server, n.serveSnapshot)
	joinCall.Handle(n.server, n.handleJoin)
	compareCall.Handle(n.server, n.handleCompare)
	candidateCall.Handle(n.server, n.handleCandidateCheck)
	jobCall.Handle(n.server, n.handleJob)
	scrubCall.Handle(n.server, n.handleScrub)
	divergedCall.Handle(n.server, n.handleDiverged)
	statusCall.Handle(n.server, n.handleStatus)
	findCall.Handle(n.server, n.handleFind)
	removeCall.Handle(n.server, n.handleRemove)
	transferCall.Handle(n.server, n.handleTransfer)
	n.server.Start()
}

// memberOf returns the node's membership, and fails unless it is in the given cluster. It takes n.mu.
func (n *Node) memberOf(cluster uint64) (*member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.member == nil || n.member.roster.Cluster != cluster {
		return nil, fmt.Errorf("%w: node %q is no member of this cluster at present", errs.Unavailable, n.config.Name)
	}
	return n.member, nil
}

// askLeader makes a call that only the leader accepts. It tries each peer, follows a redirect to the leader, and
// retries with backoff, passing each round's error to failed. It stops when ctx ends, when an error is not retryable,
// or when every peer refuses the connection.
func askLeader[Request, Answer any](
	ctx context.Context, client *transport.Client, peers []string, timeout time.Duration,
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
			case !isRetryable(err):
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
		failed(last)
		if err := sleep(ctx, pause); err != nil {
			return answer, errors.Join(ctx.Err(), last)
		}
	}
}

// isRetryable reports whether a failed call may succeed later or at another leader.
func isRetryable(err error) bool {
	return errors.Is(err, errs.Unavailable) || errors.Is(err, transport.ErrNotLeader)
}

// callMember runs a call to another member that has no deadline of its own. It cancels the call if that member sends
// nothing for the idle timeout.
func (n *Node) callMember(ctx context.Context, m *member, other Member, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for sleep(ctx, n.config.idleTimeout()) == nil {
			n.mu.Lock()
			if !m.heardWithin(other.ID, n.config.idleTimeout()) {
				cancel(errSilent)
			}
			n.mu.Unlock()
		}
	}()
	return call(ctx)
}

var errSilent = errors.New("the node has fallen silent")
