package braid

import (
	"context"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
)

// An iterator copies a page of records out of the log, and yields them with nothing pinned, so its
// loop may take as long as it likes. Pages start at one record, since many loops want no more.
const (
	maxPageRecords = 256
	maxPageBytes   = 1 << 20
	pageGrowth     = 4
)

// A stream feeds the loop over an iterator.
type stream struct {
	engine *engine.Engine
	yield  func(Record, error) bool
	left   int // how many more records the loop takes; zero once it has ended
	// firstPage, if set, is the size of the first page, for a query that costs much to take up again.
	firstPage int
}

// check yields an error, if there is one, and reports whether the loop goes on.
func (s *stream) check(err error) bool {
	if err != nil {
		s.yield(Record{}, err)
		s.left = 0
	}
	return s.left > 0
}

// read yields all that is in a range.
func (s *stream) read(ctx context.Context, r *query.Range) {
	s.drain(ctx, func(visit query.Visit) (bool, error) {
		err := s.engine.Read(ctx, r, visit)
		return r.Done(), err
	})
}

// drain yields all that a query finds. Each call of fetch goes on where the last one stopped.
func (s *stream) drain(ctx context.Context, fetch func(query.Visit) (done bool, err error)) {
	p := pagers.Get().(*pager)
	for size := max(s.firstPage, 1); s.left > 0; size = min(pageGrowth*size, maxPageRecords) {
		p.size = min(size, s.left)
		p.bytes = 0
		done, err := fetch(p.visit)
		// What was read before an error is still good.
		for i := range p.Records {
			if !s.check(ctx.Err()) {
				break
			}
			if p.Records[i].hasExpired(s.engine) {
				continue
			}
			s.left--
			if !s.yield(p.Records[i], nil) {
				s.left = 0
			}
			if s.left == 0 {
				break
			}
		}
		p.used = max(p.used, len(p.Records))
		p.Records = p.Records[:0]
		if s.left > 0 {
			s.check(err)
		}
		if done {
			break
		}
	}
	clear(p.Records[:p.used])
	p.used = 0
	p.arena = arena{}
	pagers.Put(p)
}

// A pager is a Page whose records are only handed out by value, so that it can be used again.
type pager struct {
	Page
	size  int // the number of records at which the page is full
	bytes int // that the page holds
	used  int // the most records that it has held, which have to be cleared
	visit query.Visit
}

var pagers = sync.Pool{New: func() any {
	p := &pager{Page: Page{Records: make([]Record, 0, maxPageRecords)}}
	p.visit = func(r *commitlog.Record) bool {
		p.add(r, p.size)
		p.bytes += int(r.Size) + len(r.Body)
		return len(p.Records) < p.size && p.bytes < maxPageBytes
	}
	return p
}}
