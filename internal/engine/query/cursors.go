package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Cursor is a cursor as it has been acknowledged.
type Cursor struct {
	cursors.ID
	cursors.Value
	MovedAt commitlog.Stamp // if it exists
}

// Cursor returns a cursor. Its offset is cursors.None if it does not exist.
func (r *Runner) Cursor(ctx context.Context, id cursors.ID) (Cursor, error) {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return Cursor{}, err
	}
	row, err := r.CursorRow(ctx, id)
	if err != nil {
		return Cursor{}, err
	}
	if row.Position < below && row.Attempts == 0 && row.Holder != cursors.Worker {
		v := cursors.Value{Offset: row.Offset, Claim: cursors.Claim{Holder: row.Holder}}
		return Cursor{ID: id, Value: v, MovedAt: row.StoredAt}, nil
	}
	// The view has neither the details of a failure or a claim, nor what came before a move that is not
	// yet visible.
	c, err := r.cursorInLog(ctx, id)
	if err != nil {
		return Cursor{}, err
	}
	if c.Offset != cursors.None || row.Holder != cursors.Worker {
		return c, nil
	}
	// A claim has made the cursor, and nobody waits for the sync of a claim. A query has to find the cursor
	// all the same.
	return r.LatestCursor(ctx, id)
}

// LatestCursor waits until every move that has been applied is visible, and then reads the cursor's whole value
// from the log.
func (r *Runner) LatestCursor(ctx context.Context, id cursors.ID) (Cursor, error) {
	if err := r.WaitVisible(ctx); err != nil {
		return Cursor{}, err
	}
	return r.cursorInLog(ctx, id)
}

// cursorInLog reads a cursor's last visible record.
func (r *Runner) cursorInLog(ctx context.Context, id cursors.ID) (Cursor, error) {
	c := Cursor{ID: id, Value: cursors.Value{Offset: cursors.None}}
	err := r.Lookup(ctx, &Lookup{Queue: cursors.Queue, Key: []byte(id.Key())}, func(record *commitlog.Record) bool {
		c.Value = cursors.ValueOf(record.Body)
		c.MovedAt = record.StoredAt
		return false
	})
	return c, err
}

// CursorRow returns the row of the last move of a cursor that has been applied, acknowledged or not.
func (r *Runner) CursorRow(ctx context.Context, id cursors.ID) (row cursors.Row, err error) {
	err = r.WithViews(ctx, func(views *viewset.Set) (err error) {
		row, err = views.Cursor(id)
		return err
	})
	return row, err
}

// RetryOf returns a cursor's failures, which are none once the message that it has failed on has died.
func (r *Runner) RetryOf(ctx context.Context, c Cursor) (cursors.Retry, error) {
	if c.Attempts == 0 {
		return cursors.Retry{}, nil
	}
	var live bool
	err := r.WithViews(ctx, func(views *viewset.Set) (err error) {
		live, err = views.IsLive(c.Queue, c.Offset)
		return err
	})
	if err != nil {
		return cursors.Retry{}, err
	}
	expired, err := r.Expired(ctx, c.Queue)
	if err != nil || !live || expired.Contains(c.Offset) {
		return cursors.Retry{}, err
	}
	return c.Retry, nil
}

// Cursors visits the cursors of a listing in order, until visit returns false.
func (r *Runner) Cursors(ctx context.Context, l cursors.Listing, visit func(Cursor) bool) error {
	if _, err := r.Snapshot(ctx); err != nil {
		return err
	}
	for limit := firstNames; !l.Done(); limit = min(2*limit, pageEntries) {
		var ids []cursors.ID
		var rest cursors.Listing
		err := r.withVisibleVacancies(ctx, func(views *viewset.Set) (err error) {
			ids, rest, err = views.Cursors.List(l, limit)
			return err
		})
		if err != nil {
			return err
		}
		var last cursors.ID // that exists
		deleted, more, err := visitExisting(ids, func(id cursors.ID) (exists, more bool, _ error) {
			c, err := r.Cursor(ctx, id)
			if err != nil || c.Offset == cursors.None {
				return false, true, err
			}
			last = id
			return true, visit(c), nil
		})
		if err != nil || !more {
			return err
		}
		if deleted != nil {
			limit = firstNames / 2
			if last != (cursors.ID{}) {
				l = l.After(last)
			}
			err := r.withVisibleVacancies(ctx, func(views *viewset.Set) (err error) {
				rest, err = views.SkipDeletedCursors(l)
				return err
			})
			if err != nil {
				return err
			}
			rest = rest.After(*deleted) // A cursor before that may have come meanwhile.
		}
		l = rest
	}
	return nil
}

// withVisibleVacancies runs a repeatable step that may pass over deleted cursors, and returns once those deletions have
// been acknowledged. If they never will be, it runs the step again without them.
func (r *Runner) withVisibleVacancies(ctx context.Context, step func(*viewset.Set) error) error {
	return r.untilAcknowledged(ctx, step, func(views *viewset.Set) commitlog.Position {
		return max(views.Cursors.LastDeletion(), views.Marks.LastMarkOf(cursors.Queue))
	})
}
