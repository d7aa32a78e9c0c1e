package braid

import (
	"context"
	"slices"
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
	for size := 1; s.left > 0; size = min(pageGrowth*size, maxPageRecords) {
		p.size = min(size, s.left)
		p.bytes = 0
		done, err := fetch(p.visit)
		// What was read before an error is still good.
		for i := range p.records {
			if !s.check(ctx.Err()) {
				break
			}
			s.left--
			if !s.yield(p.records[i], nil) {
				s.left = 0
			}
			if s.left == 0 {
				break
			}
		}
		p.used = max(p.used, len(p.records))
		p.records = p.records[:0]
		if s.left > 0 {
			s.check(err)
		}
		if done {
			break
		}
	}
	clear(p.records[:p.used])
	p.used = 0
	p.arena = arena{}
	pagers.Put(p)
}

// A pager is a page whose records are only handed out by value, so that it can be used again.
type pager struct {
	page
	size  int // the number of records at which the page is full
	bytes int // that the page holds
	used  int // the most records that it has held, which have to be cleared
	visit query.Visit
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

// maxChunkBytes bounds what one small record, kept by a caller, can keep alive of its neighbours.
const maxChunkBytes = 16 << 10

// An arena copies the bytes of many messages with few allocations. Each copy has no spare capacity,
// so appending to it cannot reach another.
type arena struct {
	chunk []byte
	taken int // of the chunk
	used  int // in all
}

// keep makes a message independent of the bytes that it was made from. expected is about how many like
// it are to come, this one included.
func (a *arena) keep(m *Message, expected int) {
	need := len(m.Key) + len(m.Body)
	for _, key := range m.LookupKeys {
		need += len(key)
	}
	for _, h := range m.Headers {
		need += len(h.Value)
	}
	if need > len(a.chunk)-a.taken || a.chunk == nil {
		wanted := min(need*min(expected, maxPageRecords), maxChunkBytes)
		a.chunk = make([]byte, max(need, wanted))
		a.taken = 0
	}
	a.used += need
	m.Key = a.copy(m.Key)
	m.Body = a.copy(m.Body)
	if len(m.LookupKeys)+len(m.Headers) > 0 {
		a.keepLists(m)
	}
}

func (a *arena) keepLists(m *Message) {
	m.LookupKeys = slices.Clone(m.LookupKeys)
	m.Headers = slices.Clone(m.Headers)
	for i, key := range m.LookupKeys {
		m.LookupKeys[i] = a.copy(key)
	}
	for i, h := range m.Headers {
		m.Headers[i].Value = a.copy(h.Value)
	}
}

func (a *arena) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	start := a.taken
	a.taken += copy(a.chunk[start:], b)
	return a.chunk[start:a.taken:a.taken]
}

// reuse starts again, where nobody has kept a copy. It keeps room for as much as was used, within reason.
func (a *arena) reuse() {
	if a.used > len(a.chunk) && a.used <= maxPageBytes {
		a.chunk = make([]byte, a.used)
	}
	if len(a.chunk) > maxPageBytes {
		a.chunk = nil
	}
	a.taken = 0
	a.used = 0
}

// own fills r with a record from the log, in bytes of its own. Copying can fault, so r must reach nobody
// until it is whole.
func (a *arena) own(r *Record, from *commitlog.Record, expected int) {
	r.borrow(from)
	a.keep(&r.Message, expected)
}

// owned returns a copy of one record from the log, in bytes of its own.
func owned(from *commitlog.Record) (r Record) {
	new(arena).own(&r, from, 1)
	return r
}
