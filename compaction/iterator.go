package compaction

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// An Iterator answers for one queue, across all layers, which offsets are dead. It is quickest when
// asked about offsets in order, in either direction.
type Iterator struct {
	State
	lists []list         // newest first
	refs  []view.Section // newest first

	census    view.Section // the newest, if there is one
	uncounted int          // how many lists are newer than that
}

// include adds the state and the refs of one layer, which is older than those that the iterator has.
func (it *Iterator) include(s State, refs view.Section) {
	it.raise(s)
	it.refs = append(it.refs, refs)
}

// Exclude makes more offsets count as dead. It comes before any question.
func (it *Iterator) Exclude(offsets Ranges) {
	if len(offsets) == 0 {
		return
	}
	ranges := make([]byte, 0, len(offsets)*rangeBytes)
	for _, r := range offsets {
		ranges = r.appendTo(ranges)
	}
	it.lists = slices.Insert(it.lists, 0, list{ranges: view.InMemory(ranges)})
	it.uncounted++
}

// allRefs returns all of the queue's refs, oldest first.
func (it *Iterator) allRefs() (refs []MarkRef, err error) {
	for _, section := range slices.Backward(it.refs) {
		b, err := section.Read(0, section.Len())
		if err != nil {
			return nil, err
		}
		for ; len(b) >= markRefBytes; b = b[markRefBytes:] {
			refs = append(refs, readMarkRef(b))
		}
	}
	return refs, nil
}

// eachRefFrom visits the queue's refs from a position on, oldest first, until visit returns false.
func (it *Iterator) eachRefFrom(from commitlog.Position, visit func(MarkRef) (more bool)) error {
	reached := func(b []byte) bool { return readMarkRef(b).Position >= from }
	for _, section := range slices.Backward(it.refs) {
		count := section.Len() / markRefBytes
		first, err := section.Search(markRefBytes, 0, count, reached)
		if err != nil {
			return err
		}
		for i := first; i < count; i++ {
			b, err := section.Read(i*markRefBytes, markRefBytes)
			if err != nil {
				return err
			}
			if !visit(readMarkRef(b)) {
				return nil
			}
		}
	}
	return nil
}

// eachRefBackward visits the queue's refs, newest first, until visit returns false.
func (it *Iterator) eachRefBackward(visit func(MarkRef) (more bool)) error {
	for _, section := range it.refs {
		for end := section.Len(); end >= markRefBytes; end -= markRefBytes {
			b, err := section.Read(end-markRefBytes, markRefBytes)
			if err != nil {
				return err
			}
			if !visit(readMarkRef(b)) {
				return nil
			}
		}
	}
	return nil
}

// A Stretch is a run of offsets that are all dead or all alive. It need not be the longest such run, so a dead stretch
// may lie right beside another.
type Stretch struct {
	Range
	Dead bool
}

// At returns a stretch that holds an offset.
func (it *Iterator) At(offset commitlog.Offset) (Stretch, error) {
	if offset < it.Start {
		return Stretch{Range{0, it.Start}, true}, nil
	}
	live := Range{it.Start, commitlog.EndOffset}
	for i := range it.lists {
		l := &it.lists[i]
		if err := l.moveTo(offset); err != nil {
			return Stretch{}, err
		}
		if offset >= l.next.From {
			return Stretch{l.next, true}, nil
		}
		live = Range{max(live.From, l.gapFrom), min(live.To, l.next.From)}
	}
	return Stretch{Range: live}, nil
}

// NextLive returns the first offset from one on that no mark has killed.
func (it *Iterator) NextLive(offset commitlog.Offset) (commitlog.Offset, error) {
	for offset < commitlog.EndOffset {
		s, err := it.At(offset)
		if !s.Dead || err != nil {
			return offset, err
		}
		offset = s.To
	}
	return offset, nil
}

// LiveBefore returns the end of the last offsets before one that no mark has killed, or zero.
func (it *Iterator) LiveBefore(end commitlog.Offset) (commitlog.Offset, error) {
	for end > 0 {
		s, err := it.At(end - 1)
		if !s.Dead || err != nil {
			return end, err
		}
		end = s.From
	}
	return 0, nil
}

// EachDead visits in order the dead ranges from the queue's start on, each as wide as it is.
func (it *Iterator) EachDead(visit func(Range) (more bool)) error {
	for from := it.Start; from < commitlog.EndOffset; {
		s, err := it.At(from)
		if err != nil {
			return err
		}
		if !s.Dead {
			from = s.To
			continue
		}
		to, err := it.NextLive(s.To)
		if err != nil {
			return err
		}
		if !visit(Range{from, to}) {
			return nil
		}
		from = to
	}
	return nil
}

// A list is one sorted array of dead ranges, and a place in it: a gap and the range after it.
type list struct {
	ranges  view.Section
	index   int64
	gapFrom commitlog.Offset
	next    Range // empty, at the EndOffset, after the last
}

// moveTo finds the first range that ends past an offset. It tries the neighbour before bisecting.
func (l *list) moveTo(offset commitlog.Offset) error {
	holds := func() bool { return offset >= l.gapFrom && offset < l.next.To }
	if holds() {
		return nil
	}
	if l.next.To != 0 {
		neighbour := l.index + 1
		if offset < l.gapFrom {
			neighbour = l.index - 1
		}
		if err := l.load(neighbour); err != nil {
			return err
		}
		if holds() {
			return nil
		}
	}
	endsPast := func(b []byte) bool { return rangeOf(b).To > offset }
	if err := l.load(l.ranges.Guess(rangeBytes, endsPast)); err != nil {
		return err
	}
	if !holds() {
		return l.ranges.Malformed()
	}
	return nil
}

// load moves to the range at an index, and the gap before it.
func (l *list) load(index int64) error {
	from, to := max(index-1, 0), min(index+1, l.ranges.Len()/rangeBytes)
	b, err := l.ranges.Read(from*rangeBytes, (to-from)*rangeBytes)
	if err != nil {
		return err
	}
	l.index = index
	l.gapFrom = 0
	l.next = Range{commitlog.EndOffset, commitlog.EndOffset}
	if index > 0 && len(b) > 0 {
		l.gapFrom = rangeOf(b).To
		b = b[rangeBytes:]
	}
	if len(b) > 0 {
		l.next = rangeOf(b)
	}
	return nil
}
