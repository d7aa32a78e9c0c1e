package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// refusalTimeouts is for how many election timeouts a member turns down a candidate that lacks committed entries.
const refusalTimeouts = 10

// maySupport reports whether Raft may be given a request for a pre-vote.
//
// A node that has diverged may have the longer log or the later term. Raft would elect it, and the majority that has
// gone on without it would set aside all that it has written since. So a member turns down a candidate that lacks
// what it knows to be committed. It gives in if no other leader comes of that, since the cluster would otherwise stay
// down. This only chooses which history goes on, so any failure counts as a yes.
func (m *member) maySupport(request *raftpb.Message) bool {
	n := m.node
	last, _ := m.log.LastIndex()
	lastTerm, err := m.log.Term(last)
	ahead := request.GetLogTerm() > lastTerm || request.GetLogTerm() == lastTerm && request.GetIndex() > last
	n.mu.Lock()
	link := m.greeted[request.GetFrom()]
	n.mu.Unlock()
	if !ahead || link == nil || err != nil {
		return true // Raft turns down one that is behind, and the usual candidate is level and should not have to wait.
	}
	ctx, cancel := context.WithTimeout(m.ctx, n.config.ElectionTimeout)
	defer cancel()
	logs, err := m.describeLogs(ctx, request.GetTerm())
	if err != nil {
		return true
	}
	answer, err := candidateCall.Call(ctx, n.client, link.Addr, logs)
	if !answer.Lacks || err != nil {
		return true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.refusingSince.IsZero() {
		m.refusingSince = time.Now()
	}
	return time.Since(m.refusingSince) > refusalTimeouts*n.config.ElectionTimeout
}

// answerVoter is the candidate's side of maySupport.
func (n *Node) answerVoter(ctx context.Context, r compareRequest) (compareAnswer, error) {
	m, err := n.memberOf(r.Cluster)
	if err != nil {
		return compareAnswer{}, err
	}
	has, err := m.hasCommitted(ctx, r)
	return compareAnswer{Lacks: !has}, err
}
