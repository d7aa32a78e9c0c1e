package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/viewset"
)

// A Cursor is a cursor as it has been acknowledged.
type Cursor struct {
	cursors.ID
	cursors.Value
	MovedAt commitlog.Stamp // if it exists
}

// Cursor returns a cursor. Its offset is cursors.None if it does not exist.
func (r *Runner) Cursor(ctx context.Context, id cursors.ID) (Cursor, error) {
	var row cursors.Row
	below, err := r.Snapshot(ctx)
	if err == nil {
		err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
			row, err = views.Cursor(id)
			return err
		})
	}
	c := Cursor{id, cursors.Value{Offset: row.Offset}, row.StoredAt}
	if err != nil || row.Position < below && row.Attempts == 0 {
		return c, err
	}
	// The view has neither the cause of a failure, nor what came before a move that is not yet visible.
	c.Offset = cursors.None
	err = r.Lookup(ctx, &Lookup{Queue: cursors.Queue, Key: []byte(id.Key())}, func(record *commitlog.Record) bool {
		c.Value, c.MovedAt = cursors.ValueOf(record.Body), record.StoredAt
		return false
	})
	return c, err
}

// Cursors visits the cursors of a listing in order, until visit returns false.
func (r *Runner) Cursors(ctx context.Context, l cursors.Listing, visit func(Cursor) bool) error {
	_, err := r.Snapshot(ctx)
	for limit := firstNames; err == nil && !l.Done(); limit = min(2*limit, pageEntries) {
		var ids []cursors.ID
		var rest cursors.Listing
		err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
			ids, rest, err = views.Cursors.List(l, limit)
			return err
		})
		for i := 0; i < len(ids) && err == nil; i++ {
			var c Cursor
			if c, err = r.Cursor(ctx, ids[i]); err == nil && c.Offset != cursors.None && !visit(c) {
				return nil
			}
		}
		l = rest
	}
	return err
}
