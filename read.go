package braid

import (
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/consumer"
	"github.com/braidlog/braid/internal/engine/query"
)

// plan returns a reading of the offsets from..to-1, and the most messages that it may return.
func (q *Queue) plan(from, to Offset, filters []Filter) (r query.Range, limit int, err error) {
	if q.err != nil {
		return query.Range{}, 0, q.err
	}
	if err := from.check(); err != nil {
		return query.Range{}, 0, err
	}
	if err := to.check(); err != nil {
		return query.Range{}, 0, err
	}
	s, err := selectionOf(filters, messageFilters)
	if err != nil {
		return query.Range{}, 0, err
	}
	r = query.Range{
		Queue:  q.name,
		From:   commitlog.Offset(max(from, 0)),
		To:     commitlog.Offset(to),
		Filter: s.Filter,
		Expect: s.limit,
		Exact:  from >= 0,
	}
	return r, s.limit, nil
}

// Read yields the messages from an offset on, that one included, up to the end that the queue has
// when the loop starts, or further if the queue is compacted meanwhile, so that no key is missed.
// It steps over offsets that have been compacted or deleted one by one. If
// the queue's start has been trimmed past the reader, it fails with [ErrTrimmed]; from [Start], it
// begins with whatever message is first.
func (q *Queue) Read(ctx context.Context, from Offset, filters ...Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		r, limit, err := q.plan(from, End, filters)
		s := stream{engine: q.engine, yield: yield, left: limit}
		if s.check(err) {
			s.read(ctx, &r)
		}
	}
}

// Scan is [Queue.Read] without copies. It calls visit for each message until that returns false.
// The record and its bytes, which may be the log's own mapped pages, are only lent for the call:
// visit must not change or keep them, nor hand them to another goroutine. It may keep the strings.
func (q *Queue) Scan(ctx context.Context, from Offset, visit func(*Record) (more bool), filters ...Filter) error {
	r, limit, err := q.plan(from, End, filters)
	if err != nil {
		return err
	}
	if visit == nil {
		return errs.Invalidf("the visit function is nil")
	}
	if limit == 0 {
		return nil
	}
	var lent Record
	return q.engine.Read(ctx, &r, func(found *commitlog.Record) bool {
		if q.engine.HasExpired(found) {
			return true
		}
		lent.borrow(found)
		limit--
		return visit(&lent) && limit > 0
	})
}

// Follow is [Queue.Read] that goes on with each message as it is acknowledged, with no gap and no
// repeat, until ctx ends or the store closes; it then yields that error. From [End], it yields the
// messages appended after Follow was called.
//
// A follower reads from the log at its own pace, so a slow one holds up nobody and buffers nothing.
// It sleeps until an append wakes it, except in a read-only store, where it looks every 50 ms.
func (q *Queue) Follow(ctx context.Context, from Offset, filters ...Filter) iter.Seq2[Record, error] {
	r, limit, invalid := q.plan(from, End, filters)
	if from == End && invalid == nil {
		r.From, invalid = q.engine.Next(ctx, q.name)
	}
	return following(q.engine, limit, invalid, func(loop consumer.Loop) error {
		return consumer.Follow(ctx, q.engine, r, loop)
	})
}

// Follow is [Queue.Follow] from the cursor, which it commits by itself. A message counts as handled
// when the loop goes on to the next, so the message on which a loop breaks or returns comes again. The
// messages that a filter passes over count as handled too.
//
// It commits before it waits, every 256 messages and when it ends; a crash repeats what came since. If the application
// moves or deletes the cursor meanwhile, the next message comes from there. Closing the store while the loop is busy
// repeats messages as a crash does. Two loops on one cursor both get every message.
//
// If the queue has been trimmed past the cursor, Follow fails with [ErrTrimmed]. Commit [Start] to go on.
func (c *Cursor) Follow(ctx context.Context, filters ...Filter) iter.Seq2[Record, error] {
	q := Queue{c.engine, c.id.Queue, c.err}
	r, limit, invalid := q.plan(Start, End, filters)
	return following(c.engine, limit, invalid, func(loop consumer.Loop) error {
		return consumer.FollowCursor(ctx, c.engine, c.id.Group, r, loop)
	})
}

// following returns an iterator over what a follower delivers, or over the error invalid if that is not nil. It
// yields an error of reading only after the follower has ended, since that may have a cursor to commit first.
func following(e *engine.Engine, limit int, invalid error, follow func(consumer.Loop) error) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if invalid != nil {
			yield(Record{}, invalid)
			return
		}
		if limit == 0 {
			return
		}
		l := followLoop{engine: e, yield: yield, left: limit}
		err := follow(l.run)
		if err != nil && !l.stopped {
			yield(Record{}, err)
		}
	}
}

// A followLoop connects a follower to the application's loop.
type followLoop struct {
	engine  *engine.Engine
	yield   func(Record, error) bool
	left    int  // how many more records the limit allows
	stopped bool // the application has left its loop
}

// run yields the messages of one range. It is a consumer.Loop.
func (l *followLoop) run(ctx context.Context, r *query.Range, handled func(commitlog.Offset) error) (bool, error) {
	var failure error
	s := stream{engine: l.engine, left: l.left, yield: func(record Record, err error) bool {
		if err != nil {
			failure = err
			return false
		}
		l.left--
		if !l.yield(record, nil) {
			l.stopped = true
			return false
		}
		failure = handled(commitlog.Offset(record.Offset))
		return failure == nil
	}}
	s.read(ctx, r)
	return !l.stopped && l.left > 0, failure
}
