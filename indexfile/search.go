package indexfile

import (
	"math"
	"sort"

	"github.com/braidlog/braid/commitlog"
)

// touch starts to bring in a group's block of the filter, and its slot.
func (p *part) touch(g group) {
	p.filter.Touch(uint64(g))
	p.slots.Touch(int64(p.slotOf(g)*indexBytes), 2*indexBytes)
}

// find appends a probe's matches. Its group lies within the part's range.
func (p *part) find(q *probe, dst []Hit) ([]Hit, error) {
	g := q.word.group()
	if passes, err := p.filter.Passes(uint64(g)); !passes {
		return dst, err
	}
	s := search{part: p, probe: *q, slot: p.slotOf(g)}
	bounds, err := p.slots.Read(int64(s.slot*indexBytes), 2*indexBytes)
	if err != nil {
		return dst, err
	}
	s.start = int(le.Uint16(bounds))
	s.end = int(le.Uint16(bounds[indexBytes:]))
	if s.start > s.end || s.end > p.count {
		return dst, p.slots.Malformed()
	}
	if s.end-s.start > scanEntries {
		return s.bisect(dst)
	}
	return s.scan(dst)
}

// A search looks for a probe among the entries start..end-1, which lie in one slot.
type search struct {
	part       *part
	probe      probe
	slot       int
	start, end int
	err        error // the first that at or listed has met
}

// scan reads the entries in order.
func (s *search) scan(dst []Hit) ([]Hit, error) {
	g := s.probe.word.group()
	for start := s.start; start < s.end && len(dst) < s.probe.limit; start += scanEntries {
		end := min(start+scanEntries, s.end)
		w, err := s.part.read(start, end)
		if err != nil {
			return dst, err
		}
		for i := start; i < end && len(dst) < s.probe.limit; i++ {
			if w.groupAt(s.slot, i) == g {
				var e entry
				w.decode(s.slot, i, &e)
				dst = s.probe.take(&e, dst)
			}
		}
	}
	return dst, nil
}

// bisect narrows a crowded slot down to the probe's group, and then to the entries that it has to look at.
func (s *search) bisect(dst []Hit) ([]Hit, error) {
	s.narrow(math.MaxInt64, 0)
	if s.probe.oneQueue && s.end-s.start > scanEntries {
		// So many entries are listed by queue, unless they are all in one.
		first := sort.Search(s.part.crowded, func(n int) bool { return s.listed(n) >= s.start })
		if first < s.part.crowded && s.listed(first) < s.end {
			return s.inQueue(first, dst)
		}
		if s.at(s.start).word != s.probe.word {
			return dst, s.err
		}
	}
	s.narrow(s.probe.below, s.probe.from)
	if s.err != nil {
		return dst, s.err
	}
	return s.scan(dst)
}

// narrow leaves the entries of the probe's group in from..below-1.
func (s *search) narrow(below, from commitlog.Position) {
	g := s.probe.word.group()
	firstBelow := func(p commitlog.Position) int {
		return s.start + sort.Search(s.end-s.start, func(n int) bool {
			e := s.at(s.start + n)
			return e.word.group() > g || e.word.group() == g && e.position < p
		})
	}
	s.start = firstBelow(below)
	s.end = firstBelow(from)
}

// inQueue searches the group by way of its list by queue, which starts at first.
func (s *search) inQueue(first int, dst []Hit) ([]Hit, error) {
	q, end := &s.probe, first+s.end-s.start
	first += sort.Search(end-first, func(n int) bool {
		e := s.at(s.listed(first + n))
		return e.word > q.word || e.word == q.word && e.position < q.below
	})
	for n := first; n < end && len(dst) < q.limit; n++ {
		e := s.at(s.listed(n))
		if s.err != nil || e.word != q.word {
			break
		}
		dst = q.take(&e, dst)
	}
	return dst, s.err
}

// at returns an entry of the slot.
func (s *search) at(index int) (e entry) {
	w, err := s.part.read(index, index+1)
	if err != nil {
		s.fail(err)
		return e
	}
	w.decode(s.slot, index, &e)
	return e
}

// listed returns the nth index in the list by queue.
func (s *search) listed(n int) int {
	b, err := s.part.byQueue.Read(int64(n*indexBytes), indexBytes)
	if err != nil {
		s.fail(err)
		return 0
	}
	return int(le.Uint16(b))
}

func (s *search) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}
