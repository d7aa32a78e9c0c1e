package braid

import (
	"context"
	"math"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A Cursor is a handle on one group's place in a queue: the offset that the group reads next. A group
// is any reader with a name, such as a user or a service. Moving a cursor is a write, and is
// acknowledged as an append is.
//
// A cursor holds back neither retention nor compaction. After cleaning, disk use follows the number of cursors and not
// the number of commits. A deleted cursor counts for 30 days, or until [Store.Erase].
type Cursor struct {
	engine *engine.Engine
	id     cursors.ID
	err    error // why a name is refused
}

// Cursor returns the handle of a group's cursor. The name follows the rules of a queue's.
func (q *Queue) Cursor(group string) *Cursor {
	c := &Cursor{engine: q.engine, id: cursors.ID{Group: group, Queue: q.name}, err: q.err}
	if c.err == nil {
		c.err = limits.Name("group", group)
	}
	return c
}

// move returns the record that moves the cursor to an offset.
func (c *Cursor) move(next Offset) (commitlog.Record, error) {
	if c == nil {
		return commitlog.Record{}, errs.Invalidf("the cursor is nil")
	}
	if c.err != nil {
		return commitlog.Record{}, c.err
	}
	if err := next.check(); err != nil {
		return commitlog.Record{}, err
	}
	to := cursors.Value{Offset: commitlog.Offset(next)}
	if next == Start {
		to.Offset = command.QueueStart
	}
	return command.Move(c.id, to), nil
}

func (c *Cursor) submit(ctx context.Context, move commitlog.Record, opts command.WriteOptions) error {
	cmd := command.Command{Records: []commitlog.Record{move}, Options: []command.WriteOptions{opts}}
	_, err := c.engine.Submit(ctx, &cmd, nil)
	return err
}

// Commit moves the cursor, forward or back, to the offset that the group reads next: one past the last
// message that it has handled, or [Start] or [End] as the queue is now. An offset past the queue's
// next fails with [ErrInvalid]. A commit clears the count of attempts. A group that is being consumed,
// or a loop over [Cursor.Follow], goes on from the new place with its next message, even if that is
// where the cursor stood already.
func (c *Cursor) Commit(ctx context.Context, next Offset) error {
	move, err := c.move(next)
	if err != nil {
		return err
	}
	return c.submit(ctx, move, command.WriteOptions{})
}

// Advance is Commit that does nothing if the cursor is that far already, so that two devices can
// report what they have read in any order. It makes a cursor that does not exist yet. A group or a loop
// that has passed the offset goes on undisturbed, even if it has not yet stored its place.
func (c *Cursor) Advance(ctx context.Context, next Offset) error {
	move, err := c.move(next)
	if err != nil {
		return err
	}
	return c.submit(ctx, move, command.WriteOptions{Forward: true})
}

// CommitTime commits the offset that [Queue.OffsetAt] finds, or the queue's end if it finds none.
func (c *Cursor) CommitTime(ctx context.Context, t time.Time) error {
	if c.err != nil {
		return c.err
	}
	offset, err := c.engine.OffsetAtOrEnd(ctx, c.id.Queue, commitlog.TimeOf(t))
	if err != nil {
		return err
	}
	return c.Commit(ctx, Offset(offset))
}

// Delete removes the cursor, if it exists.
func (c *Cursor) Delete(ctx context.Context) error {
	if c.err != nil {
		return c.err
	}
	return c.submit(ctx, command.Move(c.id, cursors.Value{Offset: cursors.None}), command.WriteOptions{})
}

// CursorInfo describes a cursor.
type CursorInfo struct {
	Group, Topic, Queue string
	Offset              Offset    // that the group reads next, or [Start] if the cursor does not exist
	CommittedAt         time.Time // zero if it does not exist
	Lag                 int64     // the messages that the queue holds from Offset on
	LastTime            time.Time // as in [QueueInfo]

	// Attempts is how often a handler has failed on the message at Offset. If that is not zero,
	// LastError is the text of the last failure, and RetryAt when the next attempt is due. All three are zero
	// once that message has been deleted or trimmed.
	Attempts  int
	LastError string
	RetryAt   time.Time
}

// Info describes the cursor as it is now. One that does not exist is no error: its Offset is [Start],
// from which a read begins with the first message.
func (c *Cursor) Info(ctx context.Context) (CursorInfo, error) {
	if c.err != nil {
		return CursorInfo{}, c.err
	}
	ctx = c.engine.Once(ctx)
	found, err := c.engine.Cursor(ctx, c.id)
	if err != nil {
		return CursorInfo{}, err
	}
	return cursorInfoOf(ctx, c.engine, found)
}

func cursorInfoOf(ctx context.Context, e *engine.Engine, c query.Cursor) (CursorInfo, error) {
	retry, err := e.RetryOf(ctx, c)
	if err != nil {
		return CursorInfo{}, err
	}
	info := CursorInfo{Group: c.Group, Offset: Start, Attempts: retry.Attempts, LastError: retry.Cause}
	info.Topic, info.Queue = c.Queue.Split()
	if c.Offset != cursors.None {
		info.Offset = Offset(c.Offset)
		info.CommittedAt = c.MovedAt.Time().Std()
	}
	if retry.Attempts > 0 {
		info.RetryAt = retry.At.Time().Std()
	}
	info.Lag, err = e.Count(ctx, &query.Range{Queue: c.Queue, From: max(c.Offset, 0)}, math.MaxInt64)
	if err != nil {
		return CursorInfo{}, err
	}
	info.LastTime, err = lastTimeOf(ctx, e, c.Queue, commitlog.EndOffset)
	if err != nil {
		return CursorInfo{}, err
	}
	return info, nil
}
