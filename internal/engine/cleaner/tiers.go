package cleaner

import (
	"iter"
	"slices"

	"github.com/braidlog/braid/commitlog"
)

const (
	// A merge takes minMerged segments or more, of which none is over a third. So a record is written again each time
	// that its segment triples at least, and about three times in all.
	minMerged       = 4
	largestFraction = 3
	// maxMergedSegments bounds a sorted segment, in multiples of segment.bytes of the log as it was written, and with
	// that the room and the time of a merge. Larger ones would save a page of history hardly a read.
	maxMergedSegments = 64
	// A sorted segment also stays under this fraction of store.max.bytes, since dropping the oldest rewrites all of it.
	capFraction = 16
	// Queues that have so many bytes in a segment, on average, lie together well enough.
	longQueueBytes = 256 << 10
	// Compact merges any neighbours that come to this fraction of the largest among them.
	thoroughFraction = 8
)

// tiers are the rules that say which segments are sorted or merged together.
type tiers struct {
	fileBytes    int64 // the most that a file may have
	segmentBytes int64 // the most that a merge takes in, as it was written
	thorough     bool
	isCorrupt    func(segmentUsage) bool
}

// due yields the files of each group of neighbouring segments that should become one sorted segment. The groups lie
// apart. Those that are not sorted yet come first, and among each kind the newest, which are read the most.
func (t tiers) due(segments []segmentFiles) iter.Seq[segmentFiles] {
	return func(yield func(segmentFiles) bool) {
		for _, groupLength := range []func([]segmentFiles) int{t.toSort, t.toMerge} {
			for end := len(segments); end > 0; {
				n := groupLength(segments[:end])
				if n > 0 && !yield(slices.Concat(segments[end-n:end]...)) {
					return
				}
				end -= max(n, 1)
			}
		}
	}
}

// canJoin reports whether the last so many segments may be read for one sorted segment, given that the others can.
func (t tiers) canJoin(segments []segmentFiles, n int) bool {
	if n > min(len(segments), maxMergedSegments) {
		return false
	}
	first, last := segments[len(segments)-n], segments[len(segments)-1]
	unreadable := func(s segmentUsage) bool { return t.isCorrupt(s) || s.Sorted() && s.contents == nil }
	return last[0].Next-first[0].Base <= commitlog.MaxSortedSpan && !slices.ContainsFunc(first, unreadable)
}

// toSort returns how many of the last segments to sort together, none of which is sorted. Several have to fit one file.
func (t tiers) toSort(segments []segmentFiles) (n int) {
	var bytes int64
	for ; t.canJoin(segments, n+1); n++ {
		s := segments[len(segments)-1-n]
		bytes += s.bytes()
		if s[0].Sorted() || n > 0 && bytes > min(t.fileBytes, t.segmentBytes) {
			break
		}
	}
	return n
}

// toMerge returns how many of the last segments to merge, all of which are sorted: the most for which that pays.
func (t tiers) toMerge(segments []segmentFiles) (most int) {
	var m mergeSizes
	for n := 1; t.canJoin(segments, n); n++ {
		s := segments[len(segments)-n]
		if !s[0].Sorted() {
			break
		}
		m.add(s)
		if m.recordBytes > t.segmentBytes {
			break
		}
		if t.pays(m) {
			most = n
		}
	}
	return most
}

// mergeSizes sums up some sorted segments.
type mergeSizes struct {
	segments                            int
	bytes, largest, recordBytes, queues int64
}

func (m *mergeSizes) add(s segmentFiles) {
	m.segments++
	m.bytes += s.bytes()
	m.largest = max(m.largest, s.bytes())
	m.recordBytes += s.sum(segmentUsage.recordBytes)
	m.queues += s.sum(func(t segmentUsage) int64 { return t.contents.Queues })
}

// pays reports whether a merge saves enough reads or files for what it copies.
func (t tiers) pays(m mergeSizes) bool {
	switch {
	case m.segments < 2, m.bytes > t.fileBytes && m.bytes > m.queues*longQueueBytes:
		return false
	case m.bytes <= t.fileBytes/tinyFraction:
		return t.thorough || m.segments >= minMerged
	case t.thorough:
		return (m.bytes-m.largest)*thoroughFraction >= m.largest
	}
	return m.segments >= minMerged && m.largest*largestFraction <= m.bytes
}
