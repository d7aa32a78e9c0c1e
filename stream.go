package braid

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/query"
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
	bytes   int
	arena   arena
}

// add copies a record in. expected is how many there may be in all.
func (p *page) add(r *commitlog.Record, expected int) {
	if p.records == nil {
		p.records = make([]Record, 0, min(expected, maxPageRecords))
	}
	p.records = append(p.records, p.arena.own(r))
	p.bytes += int(r.Size)
}

// A stream feeds the loop over an iterator.
type stream struct {
	ctx   context.Context
	yield func(Record, error) bool
	left  int // how many more records the loop takes; zero once it has ended
	page  page
}

// check yields an error, if there is one, and reports whether the loop goes on.
func (s *stream) check(err error) bool {
	if err != nil {
		s.yield(Record{}, err)
		s.left = 0
	}
	return s.left > 0
}

// drain yields all that a query finds. Each call of fetch goes on where the last one stopped.
func (s *stream) drain(fetch func(query.Visit) (done bool, err error)) {
	p := &s.page
	for size, done := 1, false; !done && s.left > 0; size = min(pageGrowth*size, maxPageRecords) {
		var err error
		done, err = fetch(func(r *commitlog.Record) bool {
			p.add(r, size)
			return len(p.records) < min(size, s.left) && p.bytes < maxPageBytes
		})
		// What was read before an error is still good.
		for i := 0; i < len(p.records) && s.left > 0 && s.check(s.ctx.Err()); i++ {
			if s.left--; !s.yield(p.records[i], nil) {
				s.left = 0
			}
		}
		clear(p.records)
		p.records, p.bytes = p.records[:0], 0
		if s.left > 0 {
			s.check(err)
		}
	}
}
