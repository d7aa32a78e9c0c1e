package braid

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
)

// plan returns a reading of the offsets from..to-1, and the most messages that it may return.
func (q *Queue) plan(from, to Offset, filters []Filter) (r query.Range, limit int, err error) {
	s, err := selectionOf(filters, messageFilters)
	r = query.Range{Queue: q.name, From: commitlog.Offset(max(from, 0)), To: commitlog.Offset(to), Filter: s.Filter, Expect: s.limit, Exact: from >= 0}
	return r, s.limit, cmp.Or(q.err, from.check(), to.check(), err)
}

// Before returns the last messages whose offsets are below the given one, at most limit of them,
// oldest first. Pass [End] for the newest page, and a page's first offset for the page before it.
// Only a page that reaches the queue's start is short, so a short or empty one is the last.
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
			s.read(ctx, q.engine, &r)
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
