package consumer

import (
	"cmp"
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/query"
)

// commitEvery is how many messages FollowCursor lets pass between commits.
const commitEvery = 256

// A Loop gives the application all that is in a range, and reports whether that takes more. It calls
// handled for each message that the application has gone on from, and stops at its error.
type Loop func(ctx context.Context, r *query.Range, handled func(commitlog.Offset) error) (more bool, err error)

// Follow feeds a loop with a queue's messages from the start of a range on, and with each as it is
// acknowledged, until the loop takes no more.
func Follow(ctx context.Context, store *engine.Engine, r query.Range, loop Loop) error {
	ignore := func(commitlog.Offset) error { return nil }
	return follow(ctx, store, r, loop, ignore, ignore)
}

// follow calls level whenever the loop has had all there is.
func follow(ctx context.Context, store *engine.Engine, r query.Range, loop Loop, handled, level func(commitlog.Offset) error) error {
	for ctx = store.Once(ctx); ; {
		end, err := store.Next(ctx, r.Queue)
		if err != nil {
			return err
		}
		known := r
		known.To, r.From, r.Exact = end, max(r.From, end), true
		if more, err := loop(ctx, &known, handled); !more || err != nil {
			return err
		}
		if err := level(r.From); err != nil {
			return err
		}
		if err := store.Await(ctx, r.Queue, r.From); err != nil {
			return err
		}
	}
}

// FollowCursor is Follow from a group's cursor, which it commits. If it finds that someone else has moved
// the cursor, it goes on from there.
func FollowCursor(ctx context.Context, store *engine.Engine, group string, r query.Range, loop Loop) error {
	if err := store.Writable(ctx); err != nil {
		return err
	}
	c := committer{ctx: context.WithoutCancel(ctx), store: store, id: cursors.ID{Group: group, Queue: r.Queue}}
	for more := true; more; {
		found, err := store.Cursor(ctx, c.id)
		if err != nil {
			return err
		}
		c.stored, c.next = found.Offset, found.Offset
		r.From, r.Exact = max(found.Offset, 0), found.Offset != cursors.None
		err = follow(ctx, store, r, func(ctx context.Context, r *query.Range, handled func(commitlog.Offset) error) (_ bool, err error) {
			more, err = loop(ctx, r, handled)
			return more, err
		}, c.handled, c.commit)
		if err = cmp.Or(err, c.commit(c.next)); !errors.Is(err, command.ErrMoved) {
			return err
		}
	}
	return nil
}

// A committer keeps a cursor close behind a loop.
type committer struct {
	ctx    context.Context
	store  *engine.Engine
	id     cursors.ID
	count  int              // of the messages that have been handled
	stored commitlog.Offset // the cursor in the store
	next   commitlog.Offset // all below this has been handled
}

func (c *committer) handled(offset commitlog.Offset) error {
	if c.next, c.count = offset+1, c.count+1; c.count%commitEvery != 0 {
		return nil
	}
	return c.commit(c.next)
}

func (c *committer) commit(next commitlog.Offset) error {
	if c.next = next; next <= max(c.stored, 0) {
		return nil
	}
	if c.stored == cursors.None { // which a queue that has been deleted must not get back
		if start, err := c.store.StartOf(c.ctx, c.id.Queue); next <= start || err != nil {
			return err
		}
	}
	var move command.Command
	move.Add(command.Move(c.id, cursors.Value{Offset: next}), command.Terms{Expect: c.stored, Expects: true})
	_, err := c.store.Submit(c.ctx, &move, nil)
	if err == nil {
		c.stored = next
	}
	return err
}
