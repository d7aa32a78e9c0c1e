package timeindex

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A queue's spans in one layer, but for the last, are an array, by ascending offset:
//
//	| first offset u64 | last - first u32 | sorted bit, peak bit, bytes u30 | latest time | cover time |
//
//	time: | seconds i64 | nanoseconds u32 |
//
// The covers make the array a Fenwick tree: counting from 1, the cover of span n is the latest time
// in the last lowbit(n) spans up to it. A running maximum, as Kafka keeps, would do for bisection,
// but one far-future message would raise it for all later spans, even after being deleted.
//
// A peak is a span that no earlier one is later than. If a peak is too early, so is all before it. Where
// times mostly rise, nearly every span is one, and a search can start from a guess.
const (
	spanBytes = 40
	latestAt  = 16
	coverAt   = 28
	timeBytes = 12

	sortedBit    = 1 << 31
	peakBit      = 1 << 30
	maxSpanBytes = peakBit - 1
	minSec       = math.MinInt64
)

var le = binary.LittleEndian

// A span is a stretch of one queue, as the index keeps it.
type span struct {
	first, last commitlog.Offset // both included
	latest      commitlog.Time
	bytes       uint32 // of its records
	sorted      bool   // its times are known never to fall
	peak        bool
}

func (s *span) result(guess float64) Span {
	return Span{First: s.first, Last: s.last, Sorted: s.sorted, Guess: guess}
}

// canTake reports whether the span is still short of an interval, and can reach to the end of next.
func (s *span) canTake(next *span, interval int64) bool {
	return int64(s.bytes) < interval && next.last-s.first <= math.MaxUint32
}

// take extends the span over next, none of whose times is before earliest.
func (s *span) take(next *span, earliest commitlog.Time) {
	s.sorted = s.sorted && next.sorted && !earliest.Before(s.latest)
	s.last = next.last
	s.bytes = min(s.bytes+next.bytes, maxSpanBytes)
	s.latest = later(s.latest, next.latest)
}

func later(a, b commitlog.Time) commitlog.Time {
	if a.Before(b) {
		return b
	}
	return a
}

func appendTime(b []byte, t commitlog.Time) []byte {
	return le.AppendUint32(le.AppendUint64(b, uint64(t.Sec)), uint32(t.Nsec))
}

func timeOf(b []byte) commitlog.Time {
	return commitlog.Time{Sec: int64(le.Uint64(b)), Nsec: int32(le.Uint32(b[8:]))}
}

// covers is what it takes to extend an array of spans: the covers that no later one includes yet.
type covers struct {
	count uint64
	stack []commitlog.Time
}

func (c *covers) reset() {
	c.count = 0
	c.stack = c.stack[:0]
}

// resume makes c ready to extend an array in memory.
func (c *covers) resume(spans []byte) {
	c.reset()
	c.count = uint64(len(spans) / spanBytes)
	for n := c.count; n > 0; n &= n - 1 {
		c.stack = append(c.stack, timeOf(spans[(n-1)*spanBytes+coverAt:]))
	}
	slices.Reverse(c.stack)
}

// appendSpan encodes the array's next span.
func (c *covers) appendSpan(b []byte, s *span) []byte {
	size := s.bytes
	if !slices.ContainsFunc(c.stack, s.latest.Before) {
		size |= peakBit
	}
	if s.sorted {
		size |= sortedBit
	}
	c.count++
	kept := len(c.stack) - bits.TrailingZeros64(c.count)
	cover := s.latest
	for _, t := range c.stack[kept:] {
		cover = later(cover, t)
	}
	c.stack = append(c.stack[:kept], cover)
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(b, uint64(s.first)), uint32(s.last-s.first)), size)
	return appendTime(appendTime(b, s.latest), cover)
}

func spanOf(b []byte) span {
	first, size := commitlog.Offset(le.Uint64(b)), le.Uint32(b[12:])
	return span{
		first: first, last: first + commitlog.Offset(le.Uint32(b[8:])), sorted: size&sortedBit != 0,
		peak: size&peakBit != 0, latest: timeOf(b[latestAt:]), bytes: size % peakBit,
	}
}

func readSpan(spans view.Section, index int64) (span, error) {
	b, err := spans.Read(index*spanBytes, spanBytes)
	if err != nil {
		return span{}, err
	}
	return spanOf(b), nil
}

// search returns the first span of an array that ends at or after from and has a time at or after t.
func search(spans view.Section, t commitlog.Time, from commitlog.Offset) (s Span, found bool, err error) {
	count := spans.Len() / spanBytes
	passed, s, found, err := guess(spans, t)
	if found && s.Last >= max(from, s.First) || passed == count {
		return s, found, err
	}
	if err != nil {
		return Span{}, false, err
	}
	if from > 0 {
		passed, err = spans.Search(spanBytes, passed, count, func(b []byte) bool { return spanOf(b).last >= from })
		if err != nil {
			return Span{}, false, err
		}
	}
	for ; ; passed++ {
		if passed, err = skipEarlier(spans, passed, t); err != nil {
			return Span{}, false, err
		}
		if passed == count {
			return Span{}, false, nil
		}
		next, err := readSpan(spans, passed)
		if err != nil {
			return Span{}, false, err
		}
		if next.latest.Before(t) {
			continue
		}
		if next.last < max(from, next.first) {
			return Span{}, false, spans.Malformed()
		}
		return next.result(0.5), true, nil
	}
}

// share returns where t lies between two times, from 0 to 1.
func share(t, low, high commitlog.Time) float64 {
	since := func(u commitlog.Time) float64 { return float64(u.Sec-low.Sec)*1e9 + float64(u.Nsec-low.Nsec) }
	return min(max(since(t), 0)/max(since(high), 1), 1)
}

// guess returns how many spans it has shown to be too early and, if the next is not, that one.
func guess(spans view.Section, t commitlog.Time) (passed int64, s Span, found bool, err error) {
	count := spans.Len() / spanBytes
	if count == 0 {
		return 0, s, false, nil
	}
	at := interpolate(spans, count, t)
	first := max(at-1, 0)
	b, err := spans.Read(first*spanBytes, (min(at+1, count)-first)*spanBytes)
	if err != nil {
		return 0, s, false, err
	}
	before := spanOf(b)
	if at > 0 && (!before.peak || !before.latest.Before(t)) {
		return 0, s, false, nil
	}
	if at < count {
		next := spanOf(b[len(b)-spanBytes:])
		s = next.result(share(t, before.latest, next.latest))
		found = !next.latest.Before(t)
	}
	return at, s, found, nil
}

// interpolate returns the first span that is late enough if their times rise, from unchecked bytes.
// Every fourth step bisects, which bounds the search where they rise unevenly.
func interpolate(spans view.Section, count int64, t commitlog.Time) int64 {
	latest := func(i int64) commitlog.Time { return timeOf(spans.Peek(i*spanBytes+latestAt, timeBytes)) }
	low, high := int64(0), count-1
	early, late := latest(low), latest(high)
	switch {
	case late.Before(t):
		return count
	case !early.Before(t):
		return 0
	}
	for step := 1; high-low > 1; step++ {
		i := (low + high) / 2
		if step%4 != 0 {
			i = min(max(low+int64(share(t, early, late)*float64(high-low)), low+1), high-1)
		}
		spans.Touch(i*spanBytes, spanBytes)
		if at := latest(i); at.Before(t) {
			low = i
			early = at
		} else {
			high = i
			late = at
		}
	}
	return high
}

// skipEarlier passes more spans, all earlier than t, by the covers that start where it stands.
func skipEarlier(spans view.Section, passed int64, t commitlog.Time) (int64, error) {
	count := spans.Len() / spanBytes
	step := (passed & -passed) / 2
	if passed == 0 {
		step = 1 << bits.Len64(uint64(count)) / 2
	}
	for ; step > 0; step /= 2 {
		if passed+step > count {
			continue
		}
		cover, err := spans.Read((passed+step-1)*spanBytes+coverAt, timeBytes)
		if err != nil {
			return 0, err
		}
		if timeOf(cover).Before(t) {
			passed += step
		}
	}
	return passed, nil
}
