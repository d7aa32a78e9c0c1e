package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
)

// install puts the staged log in place of the store's. Every copy that a node takes comes through here, whatever it
// was taken for, so this is where a log is set aside unless the copy has all that it has.
func (n *Node) install(ctx context.Context, staged outline) error {
	diverged, err := n.setAsideUnlessContinued(ctx, staged)
	if err != nil {
		return errors.Join(fmt.Errorf("compare the store with a copy, or set it aside: %w", err), n.dir.Unstage())
	}
	if err := n.replaceLog(ctx, diverged); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.damage = nil
	n.copied = true
	if n.member != nil {
		n.following = leadership{} // The copy may have come from a node that has diverged and does not know yet.
	}
	return nil
}

func (n *Node) replaceLog(ctx context.Context, diverged bool) error {
	if n.store == nil {
		return n.retry(ctx, "install a copy", n.dir.ResumeInstall)
	}
	// The end of a membership must not interrupt this, or the store would be left without views.
	return n.store.Replace(n.ctx, func() error {
		if diverged {
			n.endHistory()
			diverged = false // The engine may call again.
		}
		return n.dir.ResumeInstall()
	})
}

func (n *Node) setAsideUnlessContinued(ctx context.Context, staged outline) (diverged bool, err error) {
	if n.store != nil {
		resume := n.store.PauseCleaning()
		defer resume()
	}
	own, err := n.ownOutline(ctx)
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

// A history is the time for which a node's log only grows, or gives way to copies that have all that it has.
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

// A historyEndedError ends a call that has read from a log which is now set aside. Whatever offset or token the
// caller has from it may stand for other messages from here on.
type historyEndedError struct{}

func (historyEndedError) Error() string {
	return errs.Diverged.Error() + " and was set aside during the call; what has been read from this node may not be in the cluster's log"
}

func (historyEndedError) Unwrap() []error { return []error{errs.Diverged, errs.StaleToken} }
