package compaction

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A Iterator answers for one queue, across all layers, which offsets are dead. It is quickest when
// asked about offsets in order, in either direction.
type Iterator struct {
	State
	lists []list
	notes []view.Section // newest first
}

func (c *Iterator) include(s State, notes view.Section) {
	c.raise(s)
	c.notes = append(c.notes, notes)
}

// ledger returns all of the queue's notes, oldest first.
func (c *Iterator) ledger() (notes []Note, err error) {
	for _, section := range slices.Backward(c.notes) {
		b, err := section.Read(0, section.Len())
		if err != nil {
			return nil, err
		}
		for ; len(b) >= noteBytes; b = b[noteBytes:] {
			notes = append(notes, noteOf(b))
		}
	}
	return notes, nil
}

// A Stretch is neighbouring offsets that are all dead or all not. A dead one may have another right
// beside it.
type Stretch struct {
	Range
	Dead bool
}

// At returns a stretch that holds an offset.
func (c *Iterator) At(offset commitlog.Offset) (Stretch, error) {
	if offset < c.Start {
		return Stretch{Range{0, c.Start}, true}, nil
	}
	live := Range{c.Start, commitlog.EndOffset}
	for i := range c.lists {
		l := &c.lists[i]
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
func (c *Iterator) NextLive(offset commitlog.Offset) (commitlog.Offset, error) {
	for offset < commitlog.EndOffset {
		s, err := c.At(offset)
		if !s.Dead || err != nil {
			return offset, err
		}
		offset = s.To
	}
	return offset, nil
}

// LiveBefore returns the end of the last offsets before one that no mark has killed, or zero.
func (c *Iterator) LiveBefore(end commitlog.Offset) (commitlog.Offset, error) {
	for end > 0 {
		s, err := c.At(end - 1)
		if !s.Dead || err != nil {
			return end, err
		}
		end = s.From
	}
	return 0, nil
}

// EachDead visits in order the dead ranges from the queue's start on, each as wide as it is.
func (c *Iterator) EachDead(visit func(Range) (more bool)) error {
	for from := c.Start; from < commitlog.EndOffset; {
		s, err := c.At(from)
		to := s.To
		if err == nil && s.Dead {
			to, err = c.NextLive(to)
		}
		if err != nil || s.Dead && !visit(Range{from, to}) {
			return err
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
		if err := l.load(neighbour); holds() || err != nil {
			return err
		}
	}
	index, err := l.ranges.Search(rangeBytes, 0, l.ranges.Len()/rangeBytes, func(b []byte) bool { return rangeOf(b).To > offset })
	if err == nil {
		err = l.load(index)
	}
	if err == nil && !holds() {
		return l.ranges.Malformed()
	}
	return err
}

func (l *list) load(index int64) error {
	from, to := max(index-1, 0), min(index+1, l.ranges.Len()/rangeBytes)
	b, err := l.ranges.Read(from*rangeBytes, (to-from)*rangeBytes)
	if err != nil {
		return err
	}
	l.index, l.gapFrom, l.next = index, 0, Range{commitlog.EndOffset, commitlog.EndOffset}
	if index > 0 && len(b) > 0 {
		l.gapFrom, b = rangeOf(b).To, b[rangeBytes:]
	}
	if len(b) > 0 {
		l.next = rangeOf(b)
	}
	return nil
}
