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

// A page is records that own their bytes.
type page struct {
	records []Record
	arena   arena
}

// add copies a record in. expected is how many there may be in all. Copying can fault, so the record
// counts only once it is whole.
func (p *page) add(r *commitlog.Record, expected int) {
	n := len(p.records)
	if n == cap(p.records) {
		p.records = append(make([]Record, 0, max(min(expected, maxPageRecords), 2*n)), p.records...)
	}
	p.arena.own(&p.records[:n+1][n], r, expected-n)
	p.records = p.records[:n+1]
}

// A stream feeds the loop over an iterator.
type stream struct {
	yield func(Record, error) bool
	left  int // how many more records the loop takes; zero once it has ended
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
func (s *stream) read(ctx context.Context, e *engine.Engine, r *query.Range) {
	s.drain(ctx, func(visit query.Visit) (bool, error) {
		err := e.Read(ctx, r, visit)
		return r.Done(), err
	})
}

// drain yields all that a query finds. Each call of fetch goes on where the last one stopped.
func (s *stream) drain(ctx context.Context, fetch func(query.Visit) (done bool, err error)) {
	p := pagers.Get().(*pager)
	for size, done := 1, false; !done && s.left > 0; size = min(pageGrowth*size, maxPageRecords) {
		var err error
		p.size, p.bytes = min(size, s.left), 0
		done, err = fetch(p.visit)
		// What was read before an error is still good.
		for i := 0; i < len(p.records) && s.left > 0 && s.check(ctx.Err()); i++ {
			if s.left--; !s.yield(p.records[i], nil) {
				s.left = 0
			}
		}
		if p.used, p.records = max(p.used, len(p.records)), p.records[:0]; s.left > 0 {
			s.check(err)
		}
	}
	clear(p.records[:p.used])
	p.used, p.arena = 0, arena{}
	pagers.Put(p)
}

// A pager is a page whose records are only handed out by value, so that it can be used again.
type pager struct {
	page
	size, bytes int // at which the page is full, and what it has
	used        int // of the records
	visit       query.Visit
}

var pagers = sync.Pool{New: func() any {
	p := &pager{page: page{records: make([]Record, 0, maxPageRecords)}}
	p.visit = func(r *commitlog.Record) bool {
		p.add(r, p.size)
		p.bytes += int(r.Size) + len(r.Body)
		return len(p.records) < p.size && p.bytes < maxPageBytes
	}
	return p
}}
