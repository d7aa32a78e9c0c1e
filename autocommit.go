package braid

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/cursors"
)

// commitEvery is how many messages [Cursor.Follow] lets pass between commits.
const commitEvery = 256

// Follow is [Queue.Follow] from the cursor, which it commits by itself. A message counts as handled
// when the loop goes on to the next, so the one on which a loop breaks or returns comes again. Those
// that a filter passes over count too.
//
// It commits before it waits, every 256 messages and when it ends; a crash repeats what came since. If
// it then finds that someone else has moved or deleted the cursor, it goes on from there instead.
func (c *Cursor) Follow(ctx context.Context, filters ...Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		a := autoCommit{cursor: c, ctx: ctx, yield: yield, open: true}
		err := c.err
		if err == nil {
			err = c.engine.Writable(ctx)
		}
		for moved := err == nil; moved && a.open; {
			if err = a.follow(filters); errors.Is(err, command.ErrMoved) {
				err = nil
			} else {
				moved = false
			}
		}
		if err != nil && a.open {
			yield(Record{}, err)
		}
	}
}

// autoCommit is one loop over a cursor.
type autoCommit struct {
	cursor  *Cursor
	ctx     context.Context
	yield   func(Record, error) bool
	open    bool // the loop takes more
	yielded int

	stored commitlog.Offset // the cursor in the store
	next   commitlog.Offset // all below this has been handled
}

// follow goes on from the cursor until the loop ends or a commit fails.
func (a *autoCommit) follow(filters []Filter) error {
	c := a.cursor
	found, err := c.engine.Cursor(a.ctx, c.id)
	if err != nil {
		return err
	}
	a.stored, a.next = found.Offset, found.Offset
	from := Offset(found.Offset)
	if found.Offset == cursors.None {
		from = Start
	}
	f := (&Queue{c.engine, c.id.Queue, nil}).follower(a.ctx, from, filters)
	f.limit -= a.yielded
	f.run(func(r Record, failure error) bool {
		if err = failure; err == nil {
			err = a.pass(r)
		}
		return a.open && err == nil
	}, a.commit)
	return cmp.Or(err, a.commit(a.next))
}

func (a *autoCommit) pass(r Record) error {
	if a.open = a.yield(r, nil); !a.open {
		return nil
	}
	if a.next, a.yielded = commitlog.Offset(r.Offset)+1, a.yielded+1; a.yielded%commitEvery != 0 {
		return nil
	}
	return a.commit(a.next)
}

func (a *autoCommit) commit(next commitlog.Offset) error {
	c, ctx := a.cursor, context.WithoutCancel(a.ctx)
	if a.next = next; next <= max(a.stored, 0) {
		return nil
	}
	if a.stored == cursors.None { // which a queue that has been deleted must not get back
		if start, err := c.engine.StartOf(ctx, c.id.Queue); next <= start || err != nil {
			return err
		}
	}
	err := c.submit(ctx, command.Move(c.id, cursors.Value{Offset: next}), command.Terms{Expect: a.stored, Expects: true})
	if err == nil {
		a.stored = next
	}
	return err
}
