package command

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/errs"
)

// ErrMoved refuses a move whose cursor is not where it was expected.
var ErrMoved = errors.New("the cursor has been moved")

// move decides the move of a cursor. One that would change nothing adds no record.
func (b *Batch) move(r *commitlog.Record, t *Terms) (err error) {
	id, to := cursors.ID{Group: string(r.Key), Queue: r.Queue}, cursors.ValueOf(r.Body)
	if to.Offset, err = b.target(r, 0); err != nil {
		return err
	}
	from, moved := b.moved[id]
	if !moved {
		row, err := b.views.Cursor(id)
		if from.Offset, from.Attempts = row.Offset, row.Attempts; err != nil {
			return err
		}
	}
	switch {
	case t.Expects && from.Offset != t.Expect:
		return ErrMoved
	case t.Forward && to.Offset <= from.Offset, to.Offset == from.Offset && to.Attempts == from.Attempts:
		return nil
	}
	put(&b.moved, id, to)
	_, err = b.enqueue(new(cursors.Record(id, to)))
	return err
}

// target returns the offset that a move comes to, once so many more messages have been added. A cursor
// never stands past its queue's end, where it would skip messages that are yet to come.
func (b *Batch) target(r *commitlog.Record, added commitlog.Offset) (commitlog.Offset, error) {
	switch r.Offset {
	case cursors.None:
		return cursors.None, nil
	case QueueStart:
		state, err := b.views.Marks.State(r.Queue)
		return state.Start, err
	}
	next, err := b.nextOf(r.Queue)
	if next += added; err == nil && r.Offset > next && r.Offset != commitlog.EndOffset && !b.owed {
		return 0, errs.Invalidf("the offset %d lies past the end of %s, whose next is %d", r.Offset, describe(r.Queue), next)
	}
	return min(r.Offset, next), err
}
