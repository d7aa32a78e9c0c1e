package query

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/viewset"
)

// A Cursor is a cursor as it has been acknowledged.
type Cursor struct {
	cursors.ID
	cursors.Value
	MovedAt commitlog.Stamp // zero if it does not exist
}

// Cursor returns a cursor. Its offset is cursors.None if it does not exist.
func (r *Runner) Cursor(ctx context.Context, id cursors.ID) (Cursor, error) {
	for gone := commitlog.Position(0); ; {
		row, err := r.cursorRow(ctx, id)
		c := Cursor{ID: id, Value: cursors.Value{Offset: row.Offset}}
		if err != nil || row.Offset == cursors.None {
			return c, err
		}
		if c.MovedAt = row.StoredAt; row.Attempts == 0 {
			return c, nil
		}
		err = r.Record(ctx, row.Location, func(record *commitlog.Record) error {
			c.Value = cursors.ValueOf(record.Body)
			return nil
		})
		if !errors.Is(err, commitlog.ErrGone) {
			return c, err
		}
		if row.Position == gone {
			return c, &errs.Damage{File: r.Views.Load().Cursors.Folder().Dir(), Reason: "a cursor leads to a record that is not in the log"}
		}
		gone = row.Position // superseded and cleaned away just now
	}
}

// cursorRow waits until the row that it returns has been acknowledged, since the view keeps no
// older one to show meanwhile.
func (r *Runner) cursorRow(ctx context.Context, id cursors.ID) (row cursors.Row, err error) {
	below, err := r.Snapshot(ctx)
	if err == nil {
		err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
			row, err = views.Cursor(id)
			return err
		})
	}
	if err == nil && row.Position >= below {
		err = r.Settle(ctx)
	}
	return row, err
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
