package consumer

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
)

// commitEvery is how many messages FollowCursor lets pass between commits.
const commitEvery = 256

// A Loop gives the application every message in a range, and reports whether the application wants more. It calls
// handled after each message that the application has finished with, and stops if that returns an error.
type Loop func(ctx context.Context, r *query.Range, handled func(commitlog.Offset) error) (more bool, err error)

// Follow feeds a loop with a queue's messages from the start of a range on, and with each as it is
// acknowledged, until the loop takes no more.
func Follow(ctx context.Context, store *engine.Engine, r query.Range, loop Loop) error {
	ctx = store.Once(ctx)
	for {
		available, err := takeAvailable(ctx, store, &r)
		if err != nil {
			return err
		}
		more, err := loop(ctx, &available, func(commitlog.Offset) error { return nil })
		if err != nil {
			return err
		}
		if !more {
			return nil
		}
		if err := store.Await(ctx, r.Queue, r.From); err != nil {
			return err
		}
	}
}

// takeAvailable returns the part of a range that its queue has by now, and moves the range past that.
func takeAvailable(ctx context.Context, store *engine.Engine, r *query.Range) (query.Range, error) {
	end, err := store.Next(ctx, r.Queue)
	if err != nil {
		return query.Range{}, err
	}
	available := *r
	available.To = end
	r.From = max(r.From, end)
	r.Exact = true
	return available, nil
}

// FollowCursor feeds a loop with a queue's messages from a group's cursor on, waits for new ones, and commits the
// cursor as the loop proceeds. If the application resets the cursor, the next message comes from the new place.
func FollowCursor(ctx context.Context, store *engine.Engine, group string, r query.Range, loop Loop) error {
	if err := store.Writable(ctx); err != nil {
		return err
	}
	ctx = store.Pin(ctx) // The commits name offsets that the reads have found.
	for {
		f := cursorFollower{
			store:     store,
			id:        cursors.ID{Group: group, Queue: r.Queue},
			commitCtx: context.WithoutCancel(ctx),
		}
		err := f.run(store.Once(ctx), r, loop)
		if !errors.Is(err, command.ErrMoved) {
			return err
		}
		if f.ended {
			return nil
		}
		// The move may not be visible yet.
		if err := store.WaitVisible(ctx); err != nil {
			return err
		}
	}
}

// A cursorFollower keeps a cursor close behind a loop, until the application resets it.
type cursorFollower struct {
	store     *engine.Engine
	id        cursors.ID
	commitCtx context.Context // never ends, so that what has been handled is committed
	ctx       context.Context // the caller's
	watchCtx  context.Context // ends with the caller's, or when the application moves the cursor
	stopWatch func()

	stored cursors.State    // the cursor in the store
	next   commitlog.Offset // all below this has been handled
	count  int              // of the messages that have been handled
	ended  bool             // the loop takes no more
}

// run follows the queue from where the cursor stands, and commits when the loop ends. It fails with
// command.ErrMoved if the cursor has been reset.
func (f *cursorFollower) run(ctx context.Context, r query.Range, loop Loop) error {
	f.ctx = ctx
	f.watchCtx, f.stopWatch = f.store.Groups.UntilReset(ctx, f.id)
	defer func() { f.stopWatch() }()
	found, err := f.store.Cursor(ctx, f.id)
	if err != nil {
		return err
	}
	f.stored = found.State()
	f.next = found.Offset
	// A reset may have come before the watch began, and not be visible yet.
	if err := f.refresh(); err != nil {
		return err
	}
	r.From = max(found.Offset, 0)
	r.Exact = found.Offset != cursors.None
	feedErr := f.feed(ctx, r, loop)
	if errors.Is(feedErr, command.ErrMoved) {
		return feedErr
	}
	commitErr := f.commit()
	if feedErr != nil {
		return feedErr
	}
	return commitErr
}

// feed gives the loop the messages that the queue has, commits, and waits for more, until the loop ends. The caller
// makes the last commit.
func (f *cursorFollower) feed(ctx context.Context, r query.Range, loop Loop) error {
	for {
		available, err := takeAvailable(ctx, f.store, &r)
		if err != nil {
			return err
		}
		if !available.Done() {
			if err := f.claim(); err != nil {
				return err
			}
		}
		if err := f.checkReset(); err != nil {
			return err
		}
		more, err := loop(ctx, &available, f.handled)
		f.ended = !more
		if err != nil {
			return err
		}
		if f.ended {
			return nil
		}
		f.next = r.From
		if err := f.commit(); err != nil {
			return err
		}
		err = f.store.Await(f.watchCtx, r.Queue, r.From)
		if f.wasMoved() {
			err = f.checkReset()
		}
		if err != nil {
			return err
		}
	}
}

// wasMoved reports whether the application has moved the cursor since the watch began.
func (f *cursorFollower) wasMoved() bool {
	return f.watchCtx.Err() != nil && errors.Is(context.Cause(f.watchCtx), command.ErrMoved)
}

// checkReset returns command.ErrMoved if the application has moved the cursor, unless the move was an Advance to
// an offset that the loop has reached already. In that case it starts a new watch.
func (f *cursorFollower) checkReset() error {
	if !f.wasMoved() {
		return nil
	}
	watchCtx, stopWatch := f.store.Groups.UntilReset(f.ctx, f.id) // before the read, so that no move is missed
	c, err := f.store.LatestCursor(f.commitCtx, f.id)
	if err != nil {
		stopWatch()
		return err
	}
	if !command.IsAdvance(c.Value) || c.Offset > f.next {
		stopWatch()
		return command.ErrMoved
	}
	f.stopWatch()
	f.watchCtx = watchCtx
	f.stopWatch = stopWatch
	f.stored = c.State()
	return nil
}

// handled notes that the application has finished with a message, and commits from time to time. It fails with
// command.ErrMoved if the cursor has been reset.
func (f *cursorFollower) handled(offset commitlog.Offset) error {
	f.next = offset + 1
	if err := f.checkReset(); err != nil {
		return err
	}
	f.count++
	// A cursor that does not exist is made at once, or its deletion would change nothing.
	if f.count%commitEvery == 0 || f.stored.Offset == cursors.None {
		return f.commit()
	}
	return nil
}

// refresh adopts what other loops have committed to the cursor. It fails with command.ErrMoved if the cursor has
// been reset.
func (f *cursorFollower) refresh() error {
	row, err := f.store.CursorRow(f.commitCtx, f.id)
	if err != nil {
		return err
	}
	if f.wasMoved() {
		return f.checkReset()
	}
	if row.State() != f.stored && row.Holder != cursors.Loop {
		return command.ErrMoved
	}
	f.stored = row.State()
	return nil
}

// claim stores the loop as the cursor's holder, before the loop gets ahead of the stored offset. Without that, a
// reset to the stored offset would change nothing, and go unnoticed.
func (f *cursorFollower) claim() error {
	for f.stored.Offset != cursors.None && f.stored == (cursors.State{Offset: f.stored.Offset}) {
		if err := f.tryMove(f.stored.Offset); err != nil {
			return err
		}
	}
	return nil
}

// commit stores how far the loop has come, if that is past the cursor.
func (f *cursorFollower) commit() error {
	for f.next > max(f.stored.Offset, 0) {
		if f.stored.Offset == cursors.None {
			start, err := f.store.StartOf(f.commitCtx, f.id.Queue)
			if err != nil {
				return err
			}
			if f.next <= start {
				return nil // The queue may have been deleted, and must not get a cursor back.
			}
		}
		if err := f.tryMove(f.next); err != nil {
			return err
		}
	}
	return nil
}

// tryMove moves the cursor, or else learns where another loop has moved it.
func (f *cursorFollower) tryMove(offset commitlog.Offset) error {
	to := cursors.Value{Offset: offset, Claim: cursors.Claim{Holder: cursors.Loop}}
	var move command.Command
	move.AddGuardedMove(f.id, to, command.Guard{From: f.stored, Message: command.NoMessage})
	_, err := f.store.Submit(f.commitCtx, &move, nil)
	if errors.Is(err, command.ErrMoved) {
		return f.refresh()
	}
	if err != nil {
		return err
	}
	f.stored = to.State()
	return nil
}
