package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
)

// install replaces the store's log with the staged one. Every snapshot passes through here, whatever it was fetched
// for, so this is the one place that sets the old log aside if the snapshot lacks any of its records.
func (n *Node) install(ctx context.Context, staged logSummary) error {
	diverged, err := n.setAsideUnlessContinued(ctx, staged)
	if err != nil {
		return errors.Join(fmt.Errorf("compare the store with a snapshot, or set it aside: %w", err), n.dir.Unstage())
	}
	if err := n.replaceLog(ctx, diverged); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.corruption = nil
	n.snapshotUnchecked = true
	if n.member != nil {
		// Compare logs again: the snapshot may have come from a node that has diverged and does not know it yet.
		n.member.following = leadership{}
	}
	return nil
}

// replaceLog moves the staged log into place. If the old one has diverged, it also fails the calls that have read from
// it.
func (n *Node) replaceLog(ctx context.Context, diverged bool) error {
	if n.store == nil {
		return n.retry(ctx, "install a snapshot", n.dir.ResumeInstall)
	}
	// The end of a membership must not interrupt this, or the store would be left without views.
	return n.store.restore(n.ctx, func() error {
		if diverged {
			n.endHistory()
			diverged = false // The engine may call again.
		}
		return n.dir.ResumeInstall()
	})
}

// setAsideUnlessContinued sets the node's commit log aside unless the staged log has all of its records, and reports
// whether it has done so.
func (n *Node) setAsideUnlessContinued(ctx context.Context, staged logSummary) (diverged bool, err error) {
	if n.store != nil {
		resume := n.store.Replica.PauseCleaning()
		defer resume()
	}
	own, err := n.summarizeOwnLog(ctx)
	if err != nil {
		return false, err
	}
	continued, err := n.stagedContinues(own, staged)
	if continued || err != nil {
		return false, err
	}
	path, err := n.dir.SetAsideLog(own.label())
	if err != nil {
		return false, err
	}
	n.logger.Error("the store has records that the cluster's lacks, so its log is set aside", "path", path)
	return true, nil
}

// A history is a period in which a node's log only grows, or is replaced by snapshots that have all of its records. It
// ends when the log is set aside.
type history struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func newHistory() *history {
	ctx, end := context.WithCancelCause(context.Background())
	return &history{ctx, end}
}

// History implements engine.Cluster.
func (n *Node) History() context.Context { return n.history.Load().ctx }

func (n *Node) endHistory() { n.history.Swap(newHistory()).end(historyEndedError{}) }

// A historyEndedError ends a call that has read from a log which is now set aside. Any offset or token that the caller
// has from that log may now refer to other messages.
type historyEndedError struct{}

func (historyEndedError) Error() string {
	return errs.Diverged.Error() + " and was set aside during the call; " +
		"what has been read from this node may not be in the cluster's log"
}

func (historyEndedError) Unwrap() []error { return []error{errs.Diverged, errs.StaleToken} }
