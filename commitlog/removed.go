package commitlog

import (
	"errors"
	"slices"
	"sort"

	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// A RemovedSet that is asked often about one window of a sorted segment reads that stretch of the orders into a
	// bitmap. No two records are closer than a frame, so a bit stands for that many positions.
	windowPositions    = frameBytes << 19
	searchesPerBitmap  = 512
	maxRemovedWindows  = 256 // 16 MiB of bitmaps
	windowBitmapLength = windowPositions / frameBytes / 64
)

// A RemovedSet says which records cleaning has removed, as of when it was taken, for positions in any
// order. It maps each rewritten segment that it is asked about, and holds no descriptor.
// It is for one goroutine, inside vfs.Guard.
type RemovedSet struct {
	log      *Log
	segments []Segment
	loaded   map[Position]*removedIn // by base
	mappings []vfs.Mapping
	last     *removedIn // the segment that was asked about last
	windows  map[windowID]*keptWindow
	order    orderCursor
}

// A removedIn is one rewritten segment of a RemovedSet. Without a table or parts, it cannot be read.
type removedIn struct {
	Segment
	table   *table
	parts   []*part // the one that had the last record is first
	cleaned bool    // any of the parts is
}

type windowID struct{ base, number Position }

// A keptWindow is what is known of a window.
type keptWindow struct {
	searches int
	bitmap   []uint64
}

// Removed returns the set of records that cleaning has removed so far. It returns nil, which is a valid and empty
// set, if nothing has ever been rewritten.
func (l *Log) Removed() *RemovedSet {
	segments := l.names()
	if !slices.ContainsFunc(segments, Segment.Rewritten) {
		return nil
	}
	return &RemovedSet{log: l, segments: segments, loaded: map[Position]*removedIn{}, windows: map[windowID]*keptWindow{}}
}

// RemovedBy returns a set that has only records which marks below a position have killed. It leaves out each segment that
// was rewritten when the log was longer than that.
func (l *Log) RemovedBy(p Position) *RemovedSet {
	rs := l.Removed()
	if rs == nil {
		return nil
	}
	all := rs.segments
	rs.segments = nil
	for files := range eachSegment(all, 0) {
		if !slices.ContainsFunc(files, func(s Segment) bool { return s.AsOf > p }) {
			rs.segments = append(rs.segments, files...)
		}
	}
	return rs
}

// Kept reports whether the record at p is still in the log. In doubt, it says that it is.
func (rs *RemovedSet) Kept(p Position) bool { return rs.kept(p, false) }

// KeptIn is Kept for a record of a given queue. It need not search a segment that has only been sorted, which has all
// the records of users' queues.
func (rs *RemovedSet) KeptIn(queue QueueName, p Position) bool { return rs.kept(p, !queue.Internal()) }

func (rs *RemovedSet) kept(p Position, ofUser bool) bool {
	if rs == nil {
		return true
	}
	if rs.last == nil || p < rs.last.Base || p >= rs.last.End {
		i := indexOf(rs.segments, p)
		if i < 0 || p >= rs.segments[i].End {
			return true
		}
		rs.last = rs.load(rs.segments[i])
	}
	switch in := rs.last; {
	case in.table != nil:
		_, found := in.table.find(p)
		return found != gone
	case in.parts != nil && (in.cleaned || !ofUser):
		return rs.keptInParts(in, p)
	}
	return true
}

func (rs *RemovedSet) keptInParts(in *removedIn, p Position) bool {
	id := windowID{in.Base, (p - in.Base) / windowPositions}
	w := rs.windows[id]
	if w == nil {
		if len(rs.windows) == maxRemovedWindows {
			clear(rs.windows)
		}
		w = new(keptWindow)
		rs.windows[id] = w
	}
	w.searches++
	if w.searches == searchesPerBitmap {
		w.bitmap = rs.readWindow(in, in.Base+id.number*windowPositions)
	}
	if w.bitmap != nil {
		bit := (p - in.Base) % windowPositions / frameBytes
		return w.bitmap[bit/64]>>(bit%64)&1 != 0
	}
	for i, part := range in.parts {
		if found, err := rs.order.find(part, p); found || err != nil {
			in.parts[0], in.parts[i] = part, in.parts[0]
			return true
		}
	}
	return false
}

// readWindow returns the bitmap of the records from a position on, or nil if an order is damaged there.
func (rs *RemovedSet) readWindow(in *removedIn, from Position) []uint64 {
	bitmap := make([]uint64, windowBitmapLength)
	to := min(from+windowPositions, in.End)
	c := &rs.order
	for _, part := range in.parts {
		err := c.seek(part, from)
		for ; err == nil && c.position < to; err = c.next() {
			bit := (c.position - from) / frameBytes
			bitmap[bit/64] |= 1 << (bit % 64)
		}
		if err != nil {
			return nil
		}
	}
	return bitmap
}

// PositionAt returns about the position of the byte at a file offset of a plain or a packed segment.
func (rs *RemovedSet) PositionAt(s Segment, fileOffset int64) Position {
	if !s.Rewritten() {
		return s.Base + Position(fileOffset)
	}
	t := rs.load(s).table
	if t == nil {
		return s.End
	}
	r := t.peek(max(sort.Search(t.len(), func(i int) bool { return t.peek(i).fileOffset > fileOffset })-1, 0))
	return min(max(r.positionAt(fileOffset), s.Base), s.End)
}

// load maps a segment's files, unless it has. Whoever reads the segment's records reports what is wrong with it.
func (rs *RemovedSet) load(s Segment) *removedIn {
	if in := rs.loaded[s.Base]; in != nil {
		return in
	}
	in := &removedIn{Segment: s}
	rs.loaded[s.Base] = in
	var parts []*part
	for _, name := range filesAt(rs.segments, s.Base) {
		h, err := rs.log.openHandle(name, 0)
		if err != nil {
			return in
		}
		rs.mappings = append(rs.mappings, h.mapping)
		if h.file.Close() != nil {
			return in
		}
		if !s.Sorted() {
			in.table = &h.table
			return in
		}
		in.cleaned = in.cleaned || name.cleaned()
		h.part.mappedOnly = true
		parts = append(parts, h.part)
	}
	if len(parts) == s.Parts {
		in.parts = parts
	}
	return in
}

// Close unmaps the segments.
func (rs *RemovedSet) Close() (err error) {
	if rs == nil {
		return nil
	}
	for _, m := range rs.mappings {
		err = errors.Join(err, m.Unmap())
	}
	return err
}
