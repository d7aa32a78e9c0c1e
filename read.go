package braid

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/query"
)

// plan returns a reading of the offsets from..to-1, and the most messages that it may return.
func (q *Queue) plan(from, to Offset, filters []Filter) (r query.Range, limit int, err error) {
	s, err := selectionOf(filters, messageFilters)
	r = query.Range{Queue: q.name, From: commitlog.Offset(max(from, 0)), To: commitlog.Offset(to), Filter: s.Filter, Expect: s.limit, Exact: from >= 0}
	return r, s.limit, cmp.Or(q.err, err)
}

// Before returns the last messages whose offsets are below the given one, at most limit of them,
// oldest first. Pass [End] for the newest page, and a page's first offset for the page before it.
func (q *Queue) Before(ctx context.Context, offset Offset, limit int, filters ...Filter) ([]Record, error) {
	page, err := q.page(ctx, Start, offset, true, limit, filters)
	slices.Reverse(page)
	return page, err
}

// After returns the first messages whose offsets are above the given one, at most limit of them,
// oldest first. Pass [Start] for the oldest page, and a page's last offset for the page after it.
// It fails as [Queue.Read] does if what follows the offset has been trimmed.
func (q *Queue) After(ctx context.Context, offset Offset, limit int, filters ...Filter) ([]Record, error) {
	if offset >= 0 {
		offset = min(offset, End-1) + 1
	}
	return q.page(ctx, offset, End, false, limit, filters)
}

func (q *Queue) page(ctx context.Context, from, to Offset, backward bool, limit int, filters []Filter) ([]Record, error) {
	r, most, err := q.plan(from, to, filters)
	if err == nil {
		err = checkLimit(limit)
	}
	if limit = min(limit, most); err != nil || limit == 0 {
		return nil, err
	}
	r.Backward, r.Expect = backward, limit
	var p page
	err = q.engine.Read(ctx, &r, func(found *commitlog.Record) bool {
		p.add(found, limit)
		return len(p.records) < limit
	})
	if err != nil {
		return nil, err
	}
	return p.records, nil
}

// Read yields the messages from an offset on, that one included, up to the end that the queue has
// when the loop starts, or further if the queue is compacted meanwhile, so that no key is missed.
// It steps over offsets that have been compacted or deleted one by one. If
// the queue's start has been trimmed past the reader, it fails with [ErrTrimmed]; from [Start], it
// begins with whatever message is first.
func (q *Queue) Read(ctx context.Context, from Offset, filters ...Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		r, limit, err := q.plan(from, End, filters)
		s := stream{yield: yield, left: limit}
		if s.check(err) {
			s.drain(ctx, func(visit query.Visit) (bool, error) {
				err := q.engine.Read(ctx, &r, visit)
				return r.Done(), err
			})
		}
	}
}

// Follow is [Queue.Read] that goes on with each message as it is acknowledged, with no gap and no
// repeat, until ctx ends or the store closes; it then yields that error. From [End], it yields the
// messages appended after Follow was called.
//
// A follower reads from the log at its own pace, so a slow one holds up nobody and buffers nothing.
// It sleeps until an append wakes it, except in a read-only store, where it looks every 50 ms.
func (q *Queue) Follow(ctx context.Context, from Offset, filters ...Filter) iter.Seq2[Record, error] {
	f := q.follower(ctx, from, filters)
	return func(yield func(Record, error) bool) { f.run(yield, func(commitlog.Offset) error { return nil }) }
}

// A follower is a call of Follow, whose loop may be run several times.
type follower struct {
	*Queue
	ctx     context.Context
	start   query.Range
	limit   int
	refusal error
}

func (q *Queue) follower(ctx context.Context, from Offset, filters []Filter) follower {
	f := follower{Queue: q, ctx: ctx}
	if f.start, f.limit, f.refusal = q.plan(from, End, filters); from == End && f.refusal == nil {
		f.start.From, f.refusal = q.engine.Next(ctx, q.name)
	}
	return f
}

// run feeds a loop, and calls level whenever it has yielded all there is.
func (f follower) run(yield func(Record, error) bool, level func(next commitlog.Offset) error) {
	s := stream{yield: yield, left: f.limit}
	f.ctx = f.engine.Once(f.ctx)
	for next, err := f.start.From, f.refusal; s.check(err); err = f.engine.Await(f.ctx, f.name, next) {
		r := f.start
		if r.To, err = f.engine.Next(f.ctx, f.name); !s.check(err) {
			return
		}
		r.From, next, f.start.Exact = next, max(next, r.To), true
		s.drain(f.ctx, func(visit query.Visit) (bool, error) {
			err := f.engine.Read(f.ctx, &r, visit)
			return r.Done(), err
		})
		if s.left == 0 || !s.check(level(next)) {
			return
		}
	}
}

// Scan is [Queue.Read] without copies. It calls visit for each message until that returns false.
// The record and its bytes, which may be the log's own mapped pages, are only lent for the call:
// visit must not change or keep them, nor hand them to another goroutine. It may keep the strings.
func (q *Queue) Scan(ctx context.Context, from Offset, visit func(*Record) (more bool), filters ...Filter) error {
	r, limit, err := q.plan(from, End, filters)
	if err == nil && visit == nil {
		err = errs.Invalidf("the visit function is nil")
	}
	if err != nil || limit == 0 {
		return err
	}
	var lent Record
	return q.engine.Read(ctx, &r, func(found *commitlog.Record) bool {
		lent.borrow(found)
		limit--
		return visit(&lent) && limit > 0
	})
}
