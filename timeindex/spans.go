package timeindex

import (
	"encoding/binary"
	"log/slog"
	"math"
	"math/bits"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A queue's spans in one layer are an array, by ascending offset:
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

	sortedBit = 1 << 31
	peakBit   = 1 << 30
	minSec    = math.MinInt64
)

var le = binary.LittleEndian

// A Span is a stretch of one queue.
type Span struct {
	First, Last commitlog.Offset // both included
	Sorted      bool             // its times are known never to fall

	// Guess is about where the time that was asked for lies, if times rise evenly: 0 is the span's
	// start, and 1 its end.
	Guess float64

	peak   bool
	latest commitlog.Time
	bytes  int64 // of its records
}

// canTake reports whether the span is still short of an interval, and can reach to the end of next.
func (s *Span) canTake(next Span, interval int64) bool {
	return s.bytes < interval && next.Last-s.First <= math.MaxUint32
}

// take extends the span over next, none of whose times is before earliest.
func (s *Span) take(next Span, earliest commitlog.Time) {
	s.Sorted = s.Sorted && next.Sorted && !earliest.Before(s.latest)
	s.Last = next.Last
	s.bytes += next.bytes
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

// appendSpan encodes the array's next span.
func (c *covers) appendSpan(b []byte, s Span) []byte {
	b = c.appendLast(b, s)
	c.count++
	c.stack = append(c.stack[:len(c.stack)-bits.TrailingZeros64(c.count)], timeOf(b[len(b)-timeBytes:]))
	return b
}

// appendLast encodes a span that no other will follow, and so leaves c as it is.
func (c *covers) appendLast(b []byte, s Span) []byte {
	peak, cover := !slices.ContainsFunc(c.stack, s.latest.Before), s.latest
	for _, t := range c.stack[len(c.stack)-bits.TrailingZeros64(c.count+1):] {
		cover = later(cover, t)
	}
	size := uint32(min(s.bytes, peakBit-1))
	if peak {
		size |= peakBit
	}
	if s.Sorted {
		size |= sortedBit
	}
	b = le.AppendUint32(le.AppendUint32(le.AppendUint64(b, uint64(s.First)), uint32(s.Last-s.First)), size)
	return appendTime(appendTime(b, s.latest), cover)
}

func spanOf(b []byte) Span {
	first, size := commitlog.Offset(le.Uint64(b)), le.Uint32(b[12:])
	return Span{
		First: first, Last: first + commitlog.Offset(le.Uint32(b[8:])), Sorted: size&sortedBit != 0,
		peak: size&peakBit != 0, latest: timeOf(b[latestAt:]), bytes: int64(size % peakBit),
	}
}

func readSpan(spans view.Section, index int64) (Span, error) {
	b, err := spans.Read(index*spanBytes, spanBytes)
	if err != nil {
		return Span{}, err
	}
	return spanOf(b), nil
}

// search returns the first span that ends at or after from and has a time at or after t.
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
		passed, err = spans.Search(spanBytes, passed, count, func(b []byte) bool { return spanOf(b).Last >= from })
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
		if s, err = readSpan(spans, passed); err != nil {
			return Span{}, false, err
		}
		if s.latest.Before(t) {
			continue
		}
		if s.Last < max(from, s.First) {
			return Span{}, false, spans.Malformed()
		}
		s.Guess = 0.5
		return s, true, nil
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
		s = spanOf(b[len(b)-spanBytes:])
		s.Guess = share(t, before.latest, s.latest)
		found = !s.latest.Before(t)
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

func dumpSpans(spans view.Section, emit view.Emit) error {
	for i := range spans.Len() / spanBytes {
		s, err := readSpan(spans, i)
		if err != nil || !emit(slog.Int64("first_offset", int64(s.First)), slog.Int64("last_offset", int64(s.Last)),
			slog.Time("latest_time", s.latest.Std()), slog.Bool("sorted", s.Sorted), slog.Int64("bytes", s.bytes)) {
			return err
		}
	}
	return nil
}
