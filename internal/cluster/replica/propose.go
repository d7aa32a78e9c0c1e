package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// A node has one bundle in flight at a time, and the writes that arrive meanwhile form the next. Two rules let it
// resend that bundle safely, without a table of clients in the log:
//
//   - A bundle enters the log only in the term that it names, and that term's leader accepts it only once.
//   - Terms in the log never decrease. A node that applies an entry of a later term without having seen its bundle
//     therefore knows that the bundle is lost, and proposes the commands again.

const (
	// A bundle stays within these, unless it is a single command.
	bundleBytes    = raftlog.LargeBytes
	bundleCommands = EntryCommands - 1
)

// An outcome is the result of applying one command.
type outcome struct {
	receipts []dedupe.Receipt
	err      error
}

// A proposal is a write whose caller waits.
type proposal struct {
	command   []byte
	history   context.Context // in which it was planned
	done      chan struct{}
	abandoned bool
	outcome
}

func (p *proposal) finish(o outcome) {
	p.outcome = o
	close(p.done)
}

// An inflightBundle is a bundle that has been sent to the leader and has not been applied yet.
type inflightBundle struct {
	bundle
	proposals []*proposal
	resendAt  time.Time
	attempts  int
}

// A proposer holds a node's own writes until they are applied. Node.mu guards it.
type proposer struct {
	waiting    []*proposal
	inflight   *inflightBundle
	serial     int64
	writers    int      // how many writers there were when the last bundle was applied
	wakeSender notifier // there may be a bundle to send
}

// Propose implements engine.Cluster.
func (n *Node) Propose(ctx, history context.Context, encoded []byte) ([]dedupe.Receipt, error) {
	if len(encoded) > transport.MaxFrameBytes-bundleBytes {
		return nil, fmt.Errorf("%w: the write comes to %d bytes", errs.TooLarge, len(encoded))
	}
	p := &proposal{command: encoded, history: history, done: make(chan struct{})}
	n.mu.Lock()
	if err := n.halted; err != nil {
		n.mu.Unlock()
		return nil, err
	}
	n.waiting = append(n.waiting, p)
	if n.inflight == nil {
		n.wakeSender.notify()
	}
	n.mu.Unlock()
	timeout := time.NewTimer(n.config.timeoutFor(len(encoded)))
	defer timeout.Stop()
	select {
	case <-p.done:
		return p.receipts, p.err
	case <-ctx.Done():
		return n.withdraw(p, ctx.Err())
	case <-timeout.C:
		return n.withdraw(p, n.waitError(ctx, errTimeout))
	}
}

// withdraw ends a caller's wait for a proposal. If the proposal has been sent, it may still be stored, so the error is
// then errs.OutcomeUnknown. It takes n.mu.
func (n *Node) withdraw(p *proposal, cause error) ([]dedupe.Receipt, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case <-p.done:
		return p.receipts, p.err
	default:
	}
	if i := slices.Index(n.waiting, p); i >= 0 {
		n.waiting = slices.Delete(n.waiting, i, i+1)
		return nil, cause
	}
	p.abandoned = true
	return nil, outcomeUnknown(cause)
}

// outcomeUnknown returns the error of a write that has been sent. It must not match errs.Unavailable, which promises
// that nothing was written.
func outcomeUnknown(cause error) error {
	if errors.Is(cause, errs.Unavailable) {
		return fmt.Errorf("%w: %s", errs.OutcomeUnknown, cause.Error())
	}
	return fmt.Errorf("%w: %w", errs.OutcomeUnknown, cause)
}

// sendLoop sends a bundle whenever writes are waiting and none is in flight.
func (n *Node) sendLoop() {
	for {
		select {
		case <-n.wakeSender:
		case <-n.ctx.Done():
			return
		}
		n.mu.Lock()
		n.yieldToWriters()
		if m := n.member; m != nil {
			m.withRaft(n.dispatch)
		}
		n.mu.Unlock()
	}
}

// yieldToWriters gives the writers that the last bundle released a moment to propose again. Otherwise the first of
// them would get a bundle to itself, and bundles would alternate between one writer and all the others. The caller
// holds n.mu, which is released during each yield.
func (n *Node) yieldToWriters() {
	const maxIdleYields = 3
	count := len(n.waiting)
	for idle := 0; count < n.writers && idle < maxIdleYields; {
		n.mu.Unlock()
		runtime.Gosched()
		n.mu.Lock()
		idle++
		if len(n.waiting) > count {
			count = len(n.waiting)
			idle = 0
		}
	}
}

// dispatch makes a bundle of the waiting proposals and sends it. A node that has not caught up with the current term
// holds them back, since a snapshot might skip the bundle and hide its outcome. It runs inside withRaft.
func (n *Node) dispatch() {
	n.dropOutdated()
	m := n.member
	if n.inflight != nil || len(n.waiting) == 0 {
		return
	}
	if m.lead == 0 || m.appliedTerm != m.term || m.snapshotNeeded > m.applied {
		return
	}
	n.serial++
	f := &inflightBundle{bundle: bundle{session: m.session, serial: n.serial, term: m.term}}
	for i, bytes := 0, 0; i < min(len(n.waiting), bundleCommands); i++ {
		bytes += len(n.waiting[i].command)
		if bytes > bundleBytes && i > 0 {
			break
		}
		f.commands = append(f.commands, n.waiting[i].command)
	}
	f.proposals = slices.Clone(n.waiting[:len(f.commands)])
	n.inflight = f
	n.waiting = slices.Delete(n.waiting, 0, len(f.commands))
	n.resend(true)
}

// dropOutdated fails the waiting proposals that were planned from a log which has since been set aside.
func (n *Node) dropOutdated() {
	n.waiting = slices.DeleteFunc(n.waiting, func(p *proposal) bool {
		if p.history.Err() == nil {
			return false
		}
		p.finish(outcome{err: context.Cause(p.history)})
		return true
	})
}

// resend sends the bundle in flight to the leader, if now is set or its backoff has passed. It runs inside withRaft.
func (n *Node) resend(now bool) {
	f := n.inflight
	if f == nil {
		if len(n.waiting) > 0 {
			n.wakeSender.notify()
		}
		return
	}
	if f.term != n.member.term || n.member.lead == 0 || !now && time.Now().Before(f.resendAt) {
		return
	}
	if n.member.lead == n.member.id {
		n.member.proposeBundle(f.bundle)
	} else if l := n.member.linkTo(n.member.lead); l != nil && (f.attempts == 0 || !l.Busy()) {
		l.Send(f.forwarded())
	}
	f.attempts++
	ticks := min(f.attempts, electionTicks) + f.bytes()/bundleBytes
	f.resendAt = time.Now().Add(n.config.tick() * time.Duration(ticks))
}

// completeProposals is called under n.mu for each applied entry. If the entry holds the bundle in flight, the proposals
// get their outcomes, which are nil if the store had the entry already. If the entry is of a later term, the bundle is
// lost, and its proposals wait for the next one.
func (n *Node) completeProposals(term uint64, b *bundle, outcomes []outcome) {
	f := n.inflight
	switch {
	case f == nil:
	case b != nil && b.session == f.session && b.serial == f.serial && outcomes == nil:
		n.abandonInflight(errSkippedBySnapshot)
	case b != nil && b.session == f.session && b.serial == f.serial:
		for i, p := range f.proposals {
			p.finish(outcomes[i])
		}
		n.inflight = nil
		n.writers = len(f.proposals) + len(n.waiting)
	case term > f.term:
		again := slices.DeleteFunc(f.proposals, func(p *proposal) bool { return p.abandoned })
		n.inflight = nil
		n.waiting = append(again, n.waiting...)
	}
	if n.inflight == nil && len(n.waiting) > 0 {
		n.wakeSender.notify()
	}
}

var errSkippedBySnapshot = errors.New("this node has caught up from a snapshot meanwhile")

// abandonInflight fails the bundle in flight with errs.OutcomeUnknown, when the node can no longer learn its outcome.
// The caller holds n.mu.
func (n *Node) abandonInflight(cause error) {
	if f := n.inflight; f != nil {
		for _, p := range f.proposals {
			p.finish(outcome{err: outcomeUnknown(cause)})
		}
		n.inflight = nil
	}
}

// failProposals fails every proposal, in flight or waiting. The caller holds n.mu.
func (n *Node) failProposals(cause error) {
	n.abandonInflight(cause)
	for _, p := range n.waiting {
		p.finish(outcome{err: cause})
	}
	n.waiting = nil
}
