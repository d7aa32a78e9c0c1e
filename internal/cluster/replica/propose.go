package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine/command"
)

// A node has one bundle on its way at a time, and the writes that come meanwhile make the next. Two rules let
// it send that bundle again and again, with no table of clients in the log:
//
//   - A bundle enters the log only in the term that it names, and that term's leader takes it only once.
//   - Terms in the log never fall. So a node that applies an entry of a later term, and has not met its bundle,
//     knows that it never will, and proposes the commands anew.

const (
	// A bundle stays within these, unless it is a single command.
	bundleBytes    = 1 << 20
	bundleCommands = command.EntryCommands - 1
)

// An outcome is what has become of a command.
type outcome struct {
	receipts []command.Receipt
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

// A flight is the bundle that is on its way.
type flight struct {
	bundle
	proposals []*proposal
	resendAt  time.Time
	attempts  int
}

// proposer is a node's own writes. It is under the node's lock.
type proposer struct {
	waiting []*proposal
	flight  *flight
	serial  int64
	crowd   int  // how many writers there were when the last bundle came back
	waited  bell // there may be a bundle to send
}

// Propose implements engine.Cluster.
func (n *Node) Propose(ctx, history context.Context, encoded []byte) ([]command.Receipt, error) {
	if len(encoded) > transport.MaxFrameBytes-bundleBytes {
		return nil, fmt.Errorf("%w: the write comes to %d bytes", errs.TooLarge, len(encoded))
	}
	p := &proposal{command: encoded, history: history, done: make(chan struct{})}
	n.mu.Lock()
	if err := n.halted; err != nil {
		n.mu.Unlock()
		return nil, err
	}
	if n.waiting = append(n.waiting, p); n.flight == nil {
		n.waited.ring()
	}
	n.mu.Unlock()
	timeout := time.NewTimer(n.config.Timeout)
	defer timeout.Stop()
	select {
	case <-p.done:
		return p.receipts, p.err
	case <-ctx.Done():
		return n.withdraw(p, ctx.Err())
	case <-timeout.C:
		return n.withdraw(p, n.explain(ctx, errTimeout))
	}
}

// withdraw ends the wait for a proposal. Only one that has not left is certain not to be stored.
func (n *Node) withdraw(p *proposal, cause error) ([]command.Receipt, error) {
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
	return nil, unknown(cause)
}

// unknown returns the error of a write that has left. It must not match errs.Unavailable, which promises
// that nothing was written.
func unknown(cause error) error {
	if errors.Is(cause, errs.Unavailable) {
		return fmt.Errorf("%w: %s", errs.OutcomeUnknown, cause.Error())
	}
	return fmt.Errorf("%w: %w", errs.OutcomeUnknown, cause)
}

// gatherBundles sends a bundle whenever there are writes and none is on its way. It first lets the writers that
// the last one released come back, or they would take turns as one and all the rest.
func (n *Node) gatherBundles() {
	const patience = 3 // yields without a newcomer
	for {
		select {
		case <-n.waited:
		case <-n.ctx.Done():
			return
		}
		n.mu.Lock()
		for idle, count := 0, len(n.waiting); count < n.crowd && idle < patience; idle++ {
			n.mu.Unlock()
			runtime.Gosched()
			if n.mu.Lock(); len(n.waiting) > count {
				idle, count = -1, len(n.waiting)
			}
		}
		if m := n.member; m != nil {
			m.drive(n.dispatch)
		}
		n.mu.Unlock()
	}
}

// dispatch sends the next bundle. A node that is still behind waits, since it could not tell what became of it.
func (n *Node) dispatch() {
	n.dropOutdated()
	if n.flight != nil || len(n.waiting) == 0 || n.lead == 0 || n.appliedTerm != n.term || n.needed > n.applied {
		return
	}
	n.serial++
	f := &flight{bundle: bundle{session: n.session, serial: n.serial, term: n.term}}
	for i, bytes := 0, 0; i < min(len(n.waiting), bundleCommands); i++ {
		if bytes += len(n.waiting[i].command); bytes > bundleBytes && i > 0 {
			break
		}
		f.commands = append(f.commands, n.waiting[i].command)
	}
	f.proposals = slices.Clone(n.waiting[:len(f.commands)])
	n.flight, n.waiting = f, slices.Delete(n.waiting, 0, len(f.commands))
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

// resend sends the bundle that is on its way, at once or if that is due. It runs inside drive.
func (n *Node) resend(now bool) {
	f := n.flight
	if f == nil {
		if len(n.waiting) > 0 {
			n.waited.ring()
		}
		return
	}
	if f.term != n.term || n.lead == 0 || !now && time.Now().Before(f.resendAt) {
		return
	}
	if n.lead == n.id {
		n.accept(f.bundle)
	} else if l := n.linkTo(n.lead); l != nil && (f.attempts == 0 || !l.Busy()) {
		l.Send(transport.Frame{Kind: bundleFrame, Payload: f.forwarded()})
	}
	f.attempts++
	f.resendAt = time.Now().Add(n.config.tick() * time.Duration(min(f.attempts, electionTicks)+f.bytes()/bundleBytes))
}

// settle is told of each entry that has been applied, and of its bundle's outcomes unless the store had it already.
func (n *Node) settle(term uint64, b *bundle, outcomes []outcome) {
	f := n.flight
	switch {
	case f == nil:
	case b != nil && b.session == f.session && b.serial == f.serial && outcomes == nil:
		n.abandonFlight(errOvertaken)
	case b != nil && b.session == f.session && b.serial == f.serial:
		for i, p := range f.proposals {
			p.finish(outcomes[i])
		}
		n.flight, n.crowd = nil, len(f.proposals)+len(n.waiting)
	case term > f.term:
		again := slices.DeleteFunc(f.proposals, func(p *proposal) bool { return p.abandoned })
		n.flight, n.waiting = nil, append(again, n.waiting...)
	}
	if n.flight == nil && len(n.waiting) > 0 {
		n.waited.ring()
	}
}

var errOvertaken = errors.New("this node has caught up from a copy meanwhile")

// abandonFlight gives up on a bundle whose fate the node has no way to learn.
func (n *Node) abandonFlight(cause error) {
	if f := n.flight; f != nil {
		for _, p := range f.proposals {
			p.finish(outcome{err: unknown(cause)})
		}
		n.flight = nil
	}
}

func (n *Node) failProposals(cause error) {
	n.abandonFlight(cause)
	for _, p := range n.waiting {
		p.finish(outcome{err: cause})
	}
	n.waiting = nil
}
