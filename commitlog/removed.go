package commitlog

import (
	"errors"
	"slices"
	"sort"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A RemovedSet says which records cleaning has removed, as of when it was taken, for positions in any
// order. It maps the table of each packed segment that it is asked about, and holds no descriptor.
// It is for one goroutine, inside vfs.Guard.
type RemovedSet struct {
	log      *Log
	segments []Segment
	tables   map[int]*table // nil for one that cannot be read
	mappings []vfs.Mapping
	last     int // the segment that was asked about last
	table    *table
}

// Removed returns the set of records that cleaning has removed so far. It returns nil, which is a valid and empty
// set, if nothing has ever been cleaned.
func (l *Log) Removed() *RemovedSet {
	segments := l.names()
	if !slices.ContainsFunc(segments, Segment.Packed) {
		return nil
	}
	return &RemovedSet{log: l, segments: segments, tables: map[int]*table{}, last: -1}
}

// Kept reports whether the record at p is still in the log. In doubt, it says that it is.
func (rs *RemovedSet) Kept(p Position) bool {
	if rs == nil {
		return true
	}
	if rs.last < 0 || p < rs.segments[rs.last].Base || p >= rs.segments[rs.last].End {
		i := indexOf(rs.segments, p)
		if i < 0 || p >= rs.segments[i].End {
			return true
		}
		rs.last = i
		rs.table = rs.tableOf(i)
	}
	if rs.table == nil {
		return true
	}
	_, found := rs.table.find(p)
	return found != gone
}

// PositionAt returns about the position of the byte at a file offset.
func (rs *RemovedSet) PositionAt(s Segment, fileOffset int64) Position {
	if !s.Packed() {
		return s.Base + Position(fileOffset)
	}
	t := rs.tableOf(indexOf(rs.segments, s.Base))
	if t == nil {
		return s.End
	}
	r := t.peek(max(sort.Search(t.len(), func(i int) bool { return t.peek(i).fileOffset > fileOffset })-1, 0))
	return min(max(r.position+Position(fileOffset-r.fileOffset), s.Base), s.End)
}

func (rs *RemovedSet) tableOf(i int) *table {
	t, tried := rs.tables[i]
	if !tried {
		t = rs.load(rs.segments[i])
		rs.tables[i] = t
	}
	return t
}

// load maps a segment's table. Whoever reads the segment's records reports what is wrong with it.
func (rs *RemovedSet) load(s Segment) *table {
	h, err := rs.log.openHandle(s, 0)
	if err != nil {
		return nil
	}
	rs.mappings = append(rs.mappings, h.mapping)
	if h.file.Close() != nil {
		return nil
	}
	return &h.table
}

// Close unmaps the tables.
func (rs *RemovedSet) Close() (err error) {
	if rs == nil {
		return nil
	}
	for _, m := range rs.mappings {
		err = errors.Join(err, m.Unmap())
	}
	return err
}
