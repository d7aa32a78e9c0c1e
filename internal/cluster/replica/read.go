package replica

import (
	"bytes"
	"context"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/braidlog/braid/internal/wire"
)

// A round asks the leader for its commit index, which it gives once a majority has confirmed that it still
// leads. No clock is trusted. All barriers that began before the round did share it.
type round struct {
	token    []byte
	askedAt  time.Time
	answered bool
	index    uint64
	// term must have been applied too: a lone voter answers before it has committed what it was left with.
	term uint64
}

// reader is a node's barriers. It is under the node's lock.
type reader struct {
	asking, upcoming *round
	rounds           int64
}

// Barrier implements engine.Cluster.
func (n *Node) Barrier(ctx context.Context) error {
	n.mu.Lock()
	if n.upcoming == nil {
		n.upcoming = new(round)
	}
	r := n.upcoming
	if m := n.member; m != nil {
		m.drive(func() { n.askRead(false) })
	}
	n.mu.Unlock()
	waiting, cancel := n.withTimeout(ctx)
	defer cancel()
	return n.explain(ctx, n.await(waiting, &n.progressed, func() bool {
		return r.answered && n.member != nil && n.applied >= r.index && n.appliedTerm >= r.term
	}))
}

// askRead starts a round if none is under way, or asks again: at once, or if that is due. It runs inside drive.
func (n *Node) askRead(now bool) {
	if n.asking == nil && n.upcoming != nil {
		n.asking, n.upcoming = n.upcoming, nil
		n.rounds++
		n.asking.token = wire.Buffer(nil).Int(n.session).Int(n.rounds)
	}
	if r := n.asking; r != nil && n.lead != 0 && (now || time.Since(r.askedAt) >= 2*n.config.tick()) {
		r.askedAt = time.Now()
		n.raft.ReadIndex(r.token)
	}
}

func (n *Node) answerRead(answer raft.ReadState) {
	if r := n.asking; r != nil && bytes.Equal(r.token, answer.RequestCtx) {
		r.answered, r.index, r.term, n.asking = true, answer.Index, n.term, nil
		n.progressed.fire()
		n.askRead(false)
	}
}
