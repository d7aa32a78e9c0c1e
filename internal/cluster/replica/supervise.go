package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// supervise runs one membership after another, for as long as the node can recover from what ends them.
func (n *Node) supervise(m *member) {
	for {
		cause := m.run()
		n.mu.Lock()
		n.member = nil
		n.abandonInflight(cause)
		n.stateChanged.broadcast()
		n.mu.Unlock()
		next, err := n.successor(m, cause)
		if err != nil {
			n.fail(err)
			return
		}
		m = next
	}
}

// successor starts the membership that follows one which has ended with cause, or returns why the node cannot go on.
func (n *Node) successor(old *member, cause error) (m *member, err error) {
	err = cause
	if d, diverged := errors.AsType[*divergence](cause); diverged {
		m, err = n.realign(old, d)
	} else if isShortage(cause) {
		// Raft cannot go on from a read of its log that has failed, but it can start again from that log.
		n.logger.Warn("the Raft log cannot be read for the moment, so the node restarts its part in the cluster",
			"error", cause)
		if err := sleep(n.ctx, n.config.tick()); err != nil {
			return nil, err
		}
		m, err = n.resume()
	}
	if errors.Is(err, errLogLost) {
		return n.rejoin(append(old.peerAddrs(), n.config.Peers...), err)
	}
	return m, err
}

// fail stops the node for good, and makes the store refuse further writes.
func (n *Node) fail(cause error) {
	if n.ctx.Err() == nil {
		n.logger.Error("the node has stopped", "error", cause)
	}
	if !errors.Is(cause, errs.Removed) && !errors.Is(cause, errs.WriteFailed) {
		cause = fmt.Errorf("%w: %w", errs.WriteFailed, cause)
	}
	n.halt(cause)
	if n.ctx.Err() == nil {
		n.store.Replica.Halt(cause)
	}
}

// rejoin makes the node a new member after its Raft log is lost. The leader is not asked to check the store's lineage,
// because installing the snapshot sets the store's log aside if necessary.
func (n *Node) rejoin(peers []string, lost error) (*member, error) {
	if err := n.join(n.ctx, peers, nil, lost); err != nil {
		return nil, err
	}
	return n.resume()
}

// resume starts a membership from the Raft log on disk.
func (n *Node) resume() (m *member, err error) {
	err = n.retry(n.ctx, "open the Raft log", func() error {
		log, who, err := n.openLog()
		if errors.Is(err, errs.Damaged) {
			return fmt.Errorf("%w: %w", errLogLost, err)
		}
		if err != nil {
			return err
		}
		if m, err = n.newMember(log, who); err != nil {
			return errors.Join(err, log.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.member = m
	return m, nil
}

// isShortage reports whether a step has failed for want of descriptors or disk space, and has broken nothing.
func isShortage(err error) bool {
	broken := errors.Is(err, errs.WriteFailed) || errors.Is(err, vfs.ErrSync)
	return !broken && (vfs.NoDescriptors(err) || errors.Is(err, errs.NoSpace))
}

// retry runs a step, and repeats it with backoff for as long as it fails for lack of descriptors or disk space. Health
// reports the failure meanwhile.
func (n *Node) retry(ctx context.Context, name string, step func() error) error {
	err := step()
	if !isShortage(err) {
		return err
	}
	defer n.recordStep(name, nil)
	for backoff := n.config.tick(); isShortage(err); backoff = min(2*backoff, n.config.ElectionTimeout) {
		n.recordStep(name, err)
		if errors.Is(err, errs.NoSpace) && n.store != nil {
			n.store.Background.NotifyLowSpace()
		}
		if err := sleep(ctx, backoff); err != nil {
			return err
		}
		err = step()
	}
	return err
}
