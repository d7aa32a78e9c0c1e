package replica

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// trimLoop trims the Raft log when it has grown, and syncs its durable mark when it has stopped growing.
func (m *member) trimLoop(ctx context.Context) error {
	n := m.node
	ticker := time.NewTicker(n.config.ElectionTimeout)
	defer ticker.Stop()
	for before := uint64(0); ; {
		var err error
		select {
		case <-m.wakeTrimmer:
			err = m.trim(ctx)
		case <-ticker.C:
			last, _ := m.log.LastIndex()
			if last == before {
				err = m.log.SyncDurableMark()
			}
			before = last
		case <-ctx.Done():
			return nil
		}
		if errors.Is(err, errs.WriteFailed) || errors.Is(err, vfs.ErrSync) {
			return err
		}
		n.recordStep("trim the Raft log", err)
	}
}

// trim drops entries that the store has durably. Up to a limit, a leader keeps those that a connected member or a
// learner still needs. Otherwise that member would need another snapshot as soon as it had installed one.
func (m *member) trim(ctx context.Context) error {
	n := m.node
	index := min(m.log.IndexKeeping(n.config.KeepBytes), n.appliedIndex().Index())
	least := m.log.IndexKeeping(catchUpFactor * n.config.KeepBytes)
	n.mu.Lock()
	index = min(index, m.applied)
	if m.leader.ctx != nil {
		m.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
			if p.IsLearner || m.heardWithin(memberID(id), n.config.Timeout) {
				index = min(index, max(p.Match, least))
			}
		})
	}
	n.mu.Unlock()
	base, _, _ := m.log.Saved()
	if index <= base.Index || index < m.log.IndexKeeping(m.log.Bytes()-n.config.KeepBytes/2) {
		return nil // Trimming would free no segment.
	}
	if err := n.store.Sync(ctx); err != nil {
		return err
	}
	return m.log.Trim(index)
}
