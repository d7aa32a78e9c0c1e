package replica

import (
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/errs"
)

// supervise runs one membership after another, for as long as what ends them is the loss of the Raft log.
func (n *Node) supervise(m *member) {
	for {
		cause := m.run()
		n.mu.Lock()
		n.member = nil
		peers := append(m.addrs(), n.config.Peers...)
		n.abandonFlight(cause)
		n.shifted.fire()
		n.mu.Unlock()
		if errors.Is(cause, errLogLost) {
			m, cause = n.rejoin(peers, cause)
		}
		if cause != nil {
			if n.ctx.Err() == nil {
				n.logger.Error("the node has stopped", "error", cause)
			}
			if !errors.Is(cause, errs.Removed) && !errors.Is(cause, errs.WriteFailed) {
				cause = fmt.Errorf("%w: %w", errs.WriteFailed, cause)
			}
			if n.halt(cause); n.ctx.Err() == nil {
				n.store.Halt(cause)
			}
			return
		}
	}
}

func (n *Node) rejoin(peers []string, lost error) (*member, error) {
	had, err := lineageOf(n.ctx, n.store)
	if errors.Is(err, errs.Damaged) { // which hides it, as it would at a start
		had = nil
	} else if err != nil {
		return nil, errors.Join(lost, err)
	}
	if err := n.join(n.ctx, peers, had, lost); err != nil {
		return nil, err
	}
	log, who, err := n.openLog()
	if err != nil {
		return nil, err
	}
	m, err := n.newMember(log, who)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.member = m
	return m, nil
}
