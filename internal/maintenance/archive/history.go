package archive

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
)

// A history is the objects of a catalog that lead up to one point.
type history struct {
	head point
	// limits has the position at which the history leaves each of its timelines, as far back as is known.
	limits map[timelineName]commitlog.Position
	chunks []*listedChunk // in the catalog's order; one may go on past its timeline's limit
	bases  []*listedBase  // in the catalog's order
}

// historyTo returns the history that leads up to a point.
func (c *catalog) historyTo(head point) *history {
	limits := map[timelineName]commitlog.Position{}
	for p, known := head, true; known; p, known = c.parents[p.Timeline] {
		limits[p.Timeline] = p.Position
	}
	return c.historyWithin(head, limits)
}

func (c *catalog) historyWithin(head point, limits map[timelineName]commitlog.Position) *history {
	h := &history{head: head, limits: limits}
	for _, ch := range c.chunks {
		if ch.start < limits[ch.to.Timeline] {
			h.chunks = append(h.chunks, ch)
		}
	}
	for _, b := range c.bases {
		if h.has(b.point) {
			h.bases = append(h.bases, b)
		}
	}
	return h
}

// histories returns those that no other goes on from. The one that was written to last comes first.
func (c *catalog) histories() (all []*history) {
	tips := map[timelineName]commitlog.Position{}
	for _, ch := range c.chunks {
		tips[ch.to.Timeline] = max(tips[ch.to.Timeline], ch.to.Position)
	}
	for _, b := range c.bases {
		tips[b.Timeline] = max(tips[b.Timeline], b.Position)
	}
	for _, parent := range c.parents {
		if parent.Position >= tips[parent.Timeline] {
			delete(tips, parent.Timeline)
		}
	}
	for name, position := range tips {
		all = append(all, c.historyTo(point{name, position}))
	}
	slices.SortFunc(all, func(a, b *history) int {
		x, y := a.head.Timeline, b.head.Timeline
		return cmp.Or(b.lastPut().Compare(a.lastPut()), cmp.Compare(y.Number, x.Number), cmp.Compare(x.ID, y.ID))
	})
	return all
}

func (h *history) has(p point) bool { return p.Position <= h.limits[p.Timeline] }

// endOf returns the last point of a chunk that lies in the history.
func (h *history) endOf(c *listedChunk) point {
	return point{c.to.Timeline, min(c.to.Position, h.limits[c.to.Timeline])}
}

// tip returns the furthest point that an object has, or else the zero point.
func (h *history) tip() (tip point) {
	for _, c := range h.chunks {
		if end := h.endOf(c); end.Position > tip.Position {
			tip = end
		}
	}
	for _, b := range h.bases {
		if b.Position > tip.Position {
			tip = b.point
		}
	}
	return tip
}

// lastPut returns when an object of the history's last timeline was last put.
func (h *history) lastPut() (at time.Time) {
	for _, c := range h.chunks {
		if c.to.Timeline == h.head.Timeline {
			at = later(at, c.PutAt)
		}
	}
	for _, b := range h.bases {
		if b.Timeline == h.head.Timeline {
			at = later(at, b.putAt())
		}
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A branch is the part of one history that another lacks.
type branch struct {
	first, last commitlog.Stamp   // by the store's clock
	puts        []time.Time       // of its objects by the bucket's, in order
	starts      []commitlog.Stamp // that its bases give
	comebacks   []comeback
}

// A comeback is the first backup of a store that was restored to a time.
type comeback struct {
	at, lastBefore commitlog.Stamp // the branch's last write before it
}

// firstPutFrom returns the time of the branch's first put from a time on, or that time if there is none.
func (br branch) firstPutFrom(from time.Time) time.Time {
	if i, _ := slices.BinarySearchFunc(br.puts, from, time.Time.Compare); i < len(br.puts) {
		return br.puts[i]
	}
	return from
}

// branches returns what each of two histories has that the other lacks, as that matters at a time.
func branches(a, b *history, at commitlog.Stamp) (ofA, ofB branch) {
	ofA, ofB = a.branchFrom(b), b.branchFrom(a)
	lastOfA, lastOfB := ofA.last, ofB.last
	ofA.backdate(lastOfB)
	ofB.backdate(lastOfA)
	ofA.splitAtComeback(lastOfB, at)
	ofB.splitAtComeback(lastOfA, at)
	return ofA, ofB
}

// splitAtComeback cuts a branch where a restore first went back to it after a time, and keeps the part that has another
// time. What was written in between was not written beside it.
func (br *branch) splitAtComeback(after, at commitlog.Stamp) {
	i := slices.IndexFunc(br.comebacks, func(c comeback) bool { return c.at > after })
	switch {
	case i < 0:
	case br.comebacks[i].at <= at:
		br.first = br.comebacks[i].at
	default:
		br.last = br.comebacks[i].lastBefore
	}
}

// backdate has a branch begin with the first of its timelines that began after a time, even if no chunk has that. An
// earlier timeline may be shared, or a restore's own.
func (br *branch) backdate(after commitlog.Stamp) {
	for _, start := range br.starts {
		if start > after {
			br.first = min(br.first, start)
		}
	}
}

func (h *history) branchFrom(other *history) branch {
	br := branch{first: commitlog.Never, last: commitlog.NoStamp}
	add := func(first, last commitlog.Stamp, putAt time.Time) {
		br.first = min(br.first, first)
		br.last = max(br.last, last)
		br.puts = append(br.puts, putAt)
	}
	for _, c := range h.chunks {
		if other.has(h.endOf(c)) {
			continue
		}
		if c.earliest > c.latest { // It has only a restore's timeline.
			br.comebacks = append(br.comebacks, comeback{c.earliest, br.last})
		}
		add(c.earliest, c.latest, c.PutAt)
	}
	for _, b := range h.bases {
		// The records that a restore adds have the time that it went back to, so they do not say when it was.
		if b.manifest != nil && !other.has(b.point) {
			add(b.TakenAt, b.StoredAt, b.putAt())
			br.starts = append(br.starts, b.Starts...)
		}
	}
	slices.SortFunc(br.puts, time.Time.Compare)
	return br
}

// A run is a base, and the chunks that follow it without a hole.
type run struct {
	base   *listedBase
	chunks []*listedChunk // which may overlap
	end    point
	last   commitlog.Stamp // the latest time by which the log is known to have gone no further
}

// runFrom returns the run of a base that has its manifest.
//
// Its first chunk has to start just at the base. One that starts earlier may hold what has been erased, or come from a
// copy of the store that has not rolled where the base has.
func (h *history) runFrom(b *listedBase) run {
	r := run{base: b, end: b.point, last: b.StoredAt}
	i, _ := slices.BinarySearchFunc(h.chunks, b.Position, func(c *listedChunk, p commitlog.Position) int {
		return cmp.Compare(c.from.Position, p)
	})
	rest := h.chunks[i:]
	if len(rest) == 0 || rest[0].from.Position != b.Position || rest[0].start < b.End {
		return r
	}
	for {
		var furthest *listedChunk
		reach := r.end
		for len(rest) > 0 && rest[0].from.Position <= r.end.Position {
			if end := h.endOf(rest[0]); end.Position > reach.Position {
				furthest = rest[0]
				reach = end
			}
			rest = rest[1:]
		}
		if furthest == nil {
			return r
		}
		r.chunks = append(r.chunks, furthest)
		r.end = reach
		r.last = furthest.latest
	}
}

// runs returns those of the usable bases, in their order. It leaves out a run that ends before an earlier one does.
func (h *history) runs() (runs []run) {
	for _, b := range h.bases {
		if !b.usable() {
			continue
		}
		r := h.runFrom(b)
		for _, next := range h.bases {
			if next.manifest != nil && next.LastSeen.End == r.end {
				r.last = max(r.last, next.LastSeen.At)
			}
		}
		if len(runs) == 0 || r.end.Position >= runs[len(runs)-1].end.Position {
			runs = append(runs, r)
		}
	}
	return runs
}

// A flaw is something that the history lacks, at a position, although it was sent.
type flaw struct {
	at  commitlog.Position
	err error
}

// flaws returns the bases that lack an object, and the holes among the chunks that no writer has left and no upkeep has
// made.
func (h *history) flaws(now time.Time) (flaws []flaw) {
	if len(h.bases) == 0 {
		return []flaw{{0, fmt.Errorf("%w: history %s has no base", ErrMissing, h.head.Timeline)}}
	}
	reach := h.bases[0].Position
	addHole := func(to commitlog.Position) {
		err := fmt.Errorf("%w: no whole chunk has the log from position %d to %d", ErrMissing, reach, to)
		flaws = append(flaws, flaw{reach, err})
	}
	chunks := h.chunks
	follow := func(before commitlog.Position, expired bool) {
		for ; len(chunks) > 0 && chunks[0].from.Position < before; chunks = chunks[1:] {
			if from := chunks[0].from.Position; from > reach && !expired {
				addHole(from)
			}
			reach = max(reach, h.endOf(chunks[0]).Position)
		}
	}
	mayFollowGap := map[commitlog.Position]bool{}
	for _, b := range h.bases {
		mayFollowGap[b.Position] = mayFollowGap[b.Position] || b.manifest == nil || !b.Unbroken
	}
	for _, b := range h.bases {
		// What lies before a base of that age is left only because another history needs it.
		expired := b.usable() && now.Sub(b.putAt()) >= b.Keep
		follow(b.Position, expired)
		if reach < b.Position && !mayFollowGap[b.Position] && !expired {
			addHole(b.Position)
		}
		reach = max(reach, b.Position)
		if b.flaw != nil {
			flaws = append(flaws, flaw{b.Position, b.flaw})
		}
	}
	follow(maxPosition, false)
	return flaws
}
