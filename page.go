package braid

import (
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// A Page is memory for some of a queue's messages that can be used again and again. A server that reads a page, sends
// it and reads the next then allocates nothing for the messages. The zero value is an empty page. A Page is for one
// goroutine at a time.
type Page struct {
	// Records holds the messages, oldest first. The next read into the page overwrites them and their bytes, so copy what
	// has to last longer. Their strings may be kept.
	Records []Record

	arena arena
}

func (p *Page) reset() {
	p.Records = p.Records[:0]
	p.arena.reuse()
}

// add copies a record in. expected is how many there may be in all. Copying can fault, so the record
// counts only once it is whole.
func (p *Page) add(r *commitlog.Record, expected int) {
	n := len(p.Records)
	if n == cap(p.Records) {
		p.Records = append(make([]Record, 0, max(min(expected, maxPageRecords), 2*n)), p.Records...)
	}
	p.arena.own(&p.Records[:n+1][n], r, expected-n)
	p.Records = p.Records[:n+1]
}

// Before returns the last messages whose offsets are below the given one, at most limit of them,
// oldest first. Pass [End] for the newest page, and a page's first offset for the page before it.
// Only a page that reaches the queue's start is short, so a short or empty one is the last.
func (q *Queue) Before(ctx context.Context, offset Offset, limit int, filters ...Filter) ([]Record, error) {
	var p Page
	if err := q.ReadBefore(ctx, &p, offset, limit, filters...); err != nil {
		return nil, err
	}
	return p.Records, nil
}

// After returns the first messages whose offsets are above the given one, at most limit of them,
// oldest first. Pass [Start] for the oldest page, and a page's last offset for the page after it.
// It fails as [Queue.Read] does if what follows the offset has been trimmed.
func (q *Queue) After(ctx context.Context, offset Offset, limit int, filters ...Filter) ([]Record, error) {
	var p Page
	if err := q.ReadAfter(ctx, &p, offset, limit, filters...); err != nil {
		return nil, err
	}
	return p.Records, nil
}

// ReadBefore is [Queue.Before] into a page, in place of what that held. After an error the page is empty.
func (q *Queue) ReadBefore(ctx context.Context, p *Page, offset Offset, limit int, filters ...Filter) error {
	return q.readPage(ctx, p, Start, offset, true, limit, filters)
}

// ReadAfter is [Queue.After] into a page, in place of what that held. After an error the page is empty.
func (q *Queue) ReadAfter(ctx context.Context, p *Page, offset Offset, limit int, filters ...Filter) error {
	if offset >= 0 {
		offset = min(offset, End-1) + 1
	}
	return q.readPage(ctx, p, offset, End, false, limit, filters)
}

// readPage reads the first messages of the offsets from..to-1 or, backward, the last, at most limit of them.
func (q *Queue) readPage(
	ctx context.Context, p *Page, from, to Offset, backward bool, limit int, filters []Filter,
) error {
	if p == nil {
		return errs.Invalidf("the page is nil")
	}
	p.reset()
	r, most, err := q.plan(from, to, filters)
	if err != nil {
		return err
	}
	if err := checkLimit(limit); err != nil {
		return err
	}
	limit = min(limit, most)
	if limit == 0 {
		return nil
	}
	r.Backward = backward
	r.Expect = limit
	if r.IsLastPage() {
		err = q.engine.ReadLast(ctx, &r, func(found int) {
			p.reset()
			limit = found
		}, func(found *commitlog.Record) bool {
			p.add(found, limit)
			return true
		})
	} else {
		err = q.engine.Read(ctx, &r, func(found *commitlog.Record) bool {
			p.add(found, limit)
			return len(p.Records) < limit
		})
		if backward {
			slices.Reverse(p.Records)
		}
	}
	if err != nil {
		p.reset()
	}
	return err
}
