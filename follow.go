package braid

import (
	"context"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/consumer"
	"github.com/braidlog/braid/internal/engine/query"
)

// Follow is [Queue.Read] that goes on with each message as it is acknowledged, with no gap and no
// repeat, until ctx ends or the store closes; it then yields that error. From [End], it yields the
// messages appended after Follow was called.
//
// A follower reads from the log at its own pace, so a slow one holds up nobody and buffers nothing.
// It sleeps until an append wakes it, except in a read-only store, where it looks every 50 ms.
func (q *Queue) Follow(ctx context.Context, from Offset, filters ...Filter) iter.Seq2[Record, error] {
	r, limit, refusal := q.plan(from, End, filters)
	if from == End && refusal == nil {
		r.From, refusal = q.engine.Next(ctx, q.name)
	}
	return following(q.engine, limit, refusal, func(loop consumer.Loop) error { return consumer.Follow(ctx, q.engine, r, loop) })
}

// Follow is [Queue.Follow] from the cursor, which it commits by itself. A message counts as handled
// when the loop goes on to the next, so the one on which a loop breaks or returns comes again. Those
// that a filter passes over count too.
//
// It commits before it waits, every 256 messages and when it ends; a crash repeats what came since. If
// the application moves or deletes the cursor meanwhile, the next message comes from there.
func (c *Cursor) Follow(ctx context.Context, filters ...Filter) iter.Seq2[Record, error] {
	r, limit, refusal := (&Queue{c.engine, c.id.Queue, c.err}).plan(Start, End, filters)
	return following(c.engine, limit, refusal, func(loop consumer.Loop) error { return consumer.FollowCursor(ctx, c.engine, c.id.Group, r, loop) })
}

// following returns an iterator that is the Loop of a follower. It keeps an error of reading from the
// caller until the follower has ended, since that may have a cursor to commit.
func following(e *engine.Engine, limit int, refusal error, follow func(consumer.Loop) error) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err, left, open := refusal, limit, true
		if err == nil && left > 0 {
			err = follow(func(ctx context.Context, r *query.Range, handled func(commitlog.Offset) error) (more bool, failure error) {
				s := stream{left: left, yield: func(record Record, err error) bool {
					if failure = err; err == nil {
						if left, open = left-1, yield(record, nil); open {
							failure = handled(commitlog.Offset(record.Offset))
						}
					}
					return open && failure == nil
				}}
				s.read(ctx, e, r)
				return open && left > 0, failure
			})
		}
		if err != nil && open {
			yield(Record{}, err)
		}
	}
}
