package replica

import (
	"bytes"
	"context"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/braidlog/braid/internal/wire"
)

// A readRound is one ReadIndex request. The leader answers with its commit index once a majority has confirmed that it
// still leads, so no clock is trusted. All barriers that began before the request was sent share the round.
type readRound struct {
	token    []byte
	askedAt  time.Time
	answered bool
	index    uint64
	// term must have been applied too: a lone voter answers before it has committed what it was left with.
	term uint64
}

// A reader holds the rounds for which a node's barriers wait. Node.mu guards it.
type reader struct {
	currentRound *readRound // has been sent, so no new barrier may join it
	nextRound    *readRound // is sent when currentRound has been answered
	rounds       int64
}

// Barrier implements engine.Cluster.
func (n *Node) Barrier(ctx context.Context) error {
	n.mu.Lock()
	if n.nextRound == nil {
		n.nextRound = new(readRound)
	}
	r := n.nextRound
	if m := n.member; m != nil {
		m.withRaft(func() { n.requestReadIndex(false) })
	}
	n.mu.Unlock()
	waiting, cancel := n.withTimeout(ctx)
	defer cancel()
	return n.waitError(ctx, n.await(waiting, &n.progressed, func() bool {
		return r.answered && n.member != nil && n.member.applied >= r.index && n.member.appliedTerm >= r.term
	}))
}

// requestReadIndex starts the next round if none is under way. It sends the current round's request if now is set, or
// if that has not been sent for two ticks. It runs inside withRaft.
func (n *Node) requestReadIndex(now bool) {
	if n.currentRound == nil && n.nextRound != nil {
		n.currentRound = n.nextRound
		n.nextRound = nil
		n.rounds++
		n.currentRound.token = wire.Buffer(nil).Int(n.member.session).Int(n.rounds)
	}
	r := n.currentRound
	if r != nil && n.member.lead != 0 && (now || time.Since(r.askedAt) >= 2*n.config.tick()) {
		r.askedAt = time.Now()
		n.member.raft.ReadIndex(r.token)
	}
}

// handleReadState completes the current round if the answer is for it, and starts the next. It runs inside withRaft.
func (n *Node) handleReadState(answer raft.ReadState) {
	if r := n.currentRound; r != nil && bytes.Equal(r.token, answer.RequestCtx) {
		r.answered = true
		r.index = answer.Index
		r.term = n.member.term
		n.currentRound = nil
		n.progressed.broadcast()
		n.requestReadIndex(false)
	}
}
