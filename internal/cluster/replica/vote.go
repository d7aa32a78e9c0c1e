package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// refusalTimeouts is for how many election timeouts a member turns down a candidate that lacks committed entries.
const refusalTimeouts = 10

// mayGrantPreVote reports whether Raft may be given a request for a pre-vote. It may call the candidate, so it runs
// without Node.mu.
//
// A node that has diverged may have a log as long, or a later term. Raft would elect it, and the majority that has
// continued without it would set aside everything written since. So a member rejects a candidate that lacks entries
// which the member knows to be committed. It stops rejecting if no other leader is elected in time, because the cluster
// would otherwise stay down. This only chooses which history continues, so any failure counts as a yes.
func (m *member) mayGrantPreVote(request *raftpb.Message) bool {
	n := m.node
	last, _ := m.log.LastIndex()
	lastTerm, err := m.log.Term(last)
	// Equal ends do not show equal logs, since a term may have been held twice.
	behind := request.GetLogTerm() < lastTerm || request.GetLogTerm() == lastTerm && request.GetIndex() < last
	n.mu.Lock()
	link := m.inbound[memberID(request.GetFrom())]
	n.mu.Unlock()
	if behind || link == nil || err != nil {
		return true // Raft itself rejects a candidate that is behind.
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
	if m.lead != 0 { // The cluster is not down, so the time does not run.
		return false
	}
	if m.refusingSince.IsZero() {
		m.refusingSince = time.Now()
	}
	return time.Since(m.refusingSince) > refusalTimeouts*n.config.ElectionTimeout
}

// handleCandidateCheck runs on a candidate. It reports whether the candidate lacks entries that a voter knows to be
// committed, or that may be.
func (n *Node) handleCandidateCheck(ctx context.Context, r compareRequest) (compareAnswer, error) {
	m, err := n.memberOf(r.Cluster)
	if err != nil {
		return compareAnswer{}, err
	}
	has, err := m.hasCommitted(ctx, r)
	if err != nil {
		return compareAnswer{}, err
	}
	// The voter may not have learnt yet that its last entries are committed. If the candidate has others of the same
	// index and term, that term was held twice, which shows a divergence as well.
	conflicts, err := m.conflictsWithAny(r.Uncommitted)
	return compareAnswer{Lacks: !has || conflicts}, err
}
