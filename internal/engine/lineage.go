package engine

import (
	"cmp"
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/query"
	"github.com/braidlog/braid/internal/viewset"
)

// An Epoch is the start of a leader's term. A cluster that is founded anew on an earlier state uses the same
// terms again, and may even start them at the same positions, but not at the same times.
type Epoch struct {
	Term     uint64
	Position commitlog.Position
	StoredAt commitlog.Stamp
}

// A Lineage tells one history of a store from another: its last epoch, and how far it has come in that.
type Lineage struct {
	Epoch
	End commitlog.Position
}

// epochs returns up to two epochs: the first from a term on, or else the last.
func (e *Engine) epochs(ctx context.Context, from uint64, last bool) (found []Epoch, err error) {
	r := query.Range{Queue: command.Epochs, From: commitlog.Offset(from), To: commitlog.EndOffset, Backward: last, Expect: 2}
	err = e.Read(query.Local(ctx), &r, func(r *commitlog.Record) bool {
		found = append(found, Epoch{uint64(r.Offset), r.Position, r.StoredAt})
		return len(found) < 2
	})
	return found, err
}

// Lineage returns the store's, or nil if it has never been part of a cluster.
func (e *Engine) Lineage(ctx context.Context) (*Lineage, error) {
	epochs, err := e.epochs(ctx, 0, true)
	if len(epochs) == 0 || err != nil {
		return nil, err
	}
	l, end := &Lineage{Epoch: epochs[0]}, e.appliedTo()
	return l, e.WithViews(ctx, func(views *viewset.Set) error {
		r, err := e.findReplicated(views, end)
		l.End = cmp.Or(r.End, end)
		return err
	})
}

// Continues reports whether the store has, or will be given in its present term, all that one of a lineage has.
func (e *Engine) Continues(ctx context.Context, l Lineage) (bool, error) {
	epochs, err := e.epochs(ctx, l.Term, false)
	return len(epochs) > 0 && epochs[0] == l.Epoch && (len(epochs) == 1 || epochs[1].Position >= l.End), err
}
