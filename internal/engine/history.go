package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A History is what a store's log says of its time in clusters.
type History struct {
	// LastTerm is that of the last epoch, or zero. It holds even if a repair has lost the record.
	LastTerm uint64
	// End is just past the last stub if the log ends there, or else the log's end.
	End commitlog.Position
	// OwnWrites says that the log ends in a record that no cluster has ordered.
	OwnWrites bool
}

// History returns the store's. Nothing may be applied meanwhile.
func (e *Engine) History(ctx context.Context) (h History, err error) {
	end := e.appliedTo()
	var r Replicated
	err = e.WithViews(ctx, func(views *viewset.Set) error {
		next, err := views.Queues.Next(command.Epochs, consumequeue.Unbounded)
		if h.LastTerm = uint64(max(next-1, 0)); err == nil {
			r, err = e.findReplicated(views, end)
		}
		return err
	})
	if h.End = cmp.Or(r.End, end); r.End == 0 && err == nil {
		h.OwnWrites, err = e.endsInOwnWrite(ctx, end)
	}
	return h, err
}

// endsInOwnWrite is for a log whose stub is not at its end: that may be damaged, or have only seals and
// witnesses after it.
func (e *Engine) endsInOwnWrite(ctx context.Context, end commitlog.Position) (own bool, _ error) {
	segments, err := e.Log.Segments(end)
	if err != nil {
		return false, err
	}
	var reader commitlog.Reader
	var record commitlog.Record
	for i, found := len(segments)-1, false; i >= 0 && !found && err == nil; i-- {
		err = reader.Use(e.Log, func() error {
			_, err := reader.Walk(segments[i].Base, segments[i].Next, &record, func() (bool, error) {
				if !record.Kind.FrameOnly() {
					found, own = true, record.Queue != command.AppliedIndexQueue
				}
				return true, ctx.Err()
			})
			return err
		})
	}
	return own && err == nil, err
}

// Epochs visits the records with which leaders have opened their terms, from a term on, until visit returns
// false. It asks no other node.
func (e *Engine) Epochs(ctx context.Context, from uint64, visit func(*commitlog.Record) (more bool)) (err error) {
	all := query.Range{Queue: command.Epochs, From: commitlog.Offset(from), To: commitlog.EndOffset}
	for more := true; more && !all.Done() && err == nil; {
		err = e.Read(query.AllowStale(ctx), &all, func(r *commitlog.Record) bool {
			more = visit(r)
			return more
		})
	}
	return err
}

// A Tip is the last of a cluster's batches in a store.
type Tip struct {
	Replicated
	StoredAt commitlog.Stamp
	// Epoch is the record that opened the batch's term.
	Epoch commitlog.Record
}

// Tip returns the store's, unless the log does not end in such a batch or is being replaced. Apply may run meanwhile.
func (e *Engine) Tip(ctx context.Context) (tip Tip, found bool, err error) {
	for {
		tip.Replicated = e.Replicated()
		if tip.End == 0 || e.replacing.Load() != nil {
			return tip, false, nil
		}
		stub := tip.Progress.Record(0)
		size := stub.EncodedBytes()
		at := commitlog.Location{Position: tip.End - commitlog.Position(size), Size: uint32(size)}
		err = e.Record(query.AllowStale(ctx), at, func(r *commitlog.Record) error {
			tip.StoredAt = r.StoredAt
			return nil
		})
		if !errors.Is(err, commitlog.ErrGone) || e.Replicated() == tip.Replicated { // Cleaning keeps only the last stub.
			break
		}
	}
	if err != nil {
		return tip, false, err
	}
	epochs := query.Range{Queue: command.Epochs, To: commitlog.EndOffset, Backward: true, Expect: 1, Below: tip.End}
	err = e.Read(query.AllowStale(ctx), &epochs, func(r *commitlog.Record) bool {
		tip.Epoch, found = r.Clone(), true
		return false
	})
	return tip, found, err
}
