package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// An epoch is the record that starts a leader's term. A cluster that is created again from an earlier state reuses the
// same terms, and may even start them at the same positions, but not at the same times.
type epoch struct {
	Term     uint64             `json:"term"`
	Position commitlog.Position `json:"position"`
	StoredAt commitlog.Stamp    `json:"stored_at"`
}

func epochOf(r *commitlog.Record) epoch { return epoch{uint64(r.Offset), r.Position, r.StoredAt} }

// A lineage distinguishes one history of a store from another by its last epoch and the end of its log.
type lineage struct {
	Last epoch              `json:"last"`
	End  commitlog.Position `json:"end"`
}

var errOwnWrites = fmt.Errorf("%w: the directory's store has been written to outside the cluster, "+
	"and joining would lose that; start the node with an empty directory, "+
	"or delete the directory raft in this one and create a new cluster from it", errs.Conflict)

// checkUnwritten returns a store's history. It fails with errOwnWrites if the store has been written to outside any
// cluster.
func checkUnwritten(ctx context.Context, store *stateMachine) (pastTerms, error) {
	h, err := store.pastTerms(ctx)
	if h.OwnWrites {
		err = errOwnWrites
	}
	return h, err
}

// lineageOf returns a store's lineage, or nil if it has never been part of a cluster. It fails with errOwnWrites if the
// store has been written to outside any cluster.
func lineageOf(ctx context.Context, store *stateMachine) (l *lineage, _ error) {
	h, err := checkUnwritten(ctx, store)
	if err != nil {
		return nil, err
	}
	err = Epochs(ctx, store.Engine, 0, func(r *commitlog.Record) bool {
		l = &lineage{epochOf(r), h.End}
		return true
	})
	return l, err
}

// within reports whether a store has every record of the lineage, or will receive them in its present term.
func (l lineage) within(ctx context.Context, store *stateMachine) (bool, error) {
	var found []epoch
	err := Epochs(ctx, store.Engine, l.Last.Term, func(r *commitlog.Record) bool {
		found = append(found, epochOf(r))
		return len(found) < 2
	})
	return len(found) > 0 && found[0] == l.Last && (len(found) == 1 || found[1].Position >= l.End), err
}

// checkReplaceable checks that a snapshot may replace the directory's store, which it may not if the store has been
// written to outside any cluster. It returns the store's lineage for the leader to check, or nil if there is none or
// corruption hides it.
func (n *Node) checkReplaceable(ctx context.Context) (l *lineage, _ error) {
	c := n.config.Store
	c.ReadOnly = true
	c.Cluster = nil
	c.Unlock = nil
	store, err := openStateMachine(c)
	if err == nil {
		l, err = lineageOf(ctx, store)
		err = errors.Join(err, store.Close())
	}
	if errors.Is(err, errs.NotStore) || errors.Is(err, errs.Damaged) && n.dir.HasRaft() {
		return nil, nil
	}
	return l, err
}
