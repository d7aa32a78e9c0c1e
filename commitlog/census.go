package commitlog

import (
	"errors"
	"slices"
	"sort"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A RemovedSet tells which records cleaning has removed, as of when it was taken, for positions in any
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

// Removed returns nil if nothing has ever been cleaned. A nil RemovedSet has every record.
func (l *Log) Removed() *RemovedSet {
	segments := l.names()
	if !slices.ContainsFunc(segments, Segment.Packed) {
		return nil
	}
	return &RemovedSet{log: l, segments: segments, tables: map[int]*table{}, last: -1}
}

// Has reports whether the record at p is still in the log. In doubt, it says that it is.
func (c *RemovedSet) Has(p Position) bool {
	if c == nil {
		return true
	}
	if c.last < 0 || p < c.segments[c.last].Base || p >= c.segments[c.last].End {
		i := indexOf(c.segments, p)
		if i < 0 || p >= c.segments[i].End {
			return true
		}
		c.last, c.table = i, c.tableOf(i)
	}
	if c.table == nil {
		return true
	}
	_, placing := c.table.find(p)
	return placing != gone
}

// PositionAt returns about the position of the byte at a place in a segment's file.
func (c *RemovedSet) PositionAt(s Segment, place int64) Position {
	if !s.Packed() {
		return s.Base + Position(place)
	}
	t := c.tableOf(indexOf(c.segments, s.Base))
	if t == nil {
		return s.End
	}
	r := t.peek(max(sort.Search(t.len(), func(i int) bool { return t.peek(i).place > place })-1, 0))
	return min(max(r.position+Position(place-r.place), s.Base), s.End)
}

func (c *RemovedSet) tableOf(i int) *table {
	t, tried := c.tables[i]
	if !tried {
		t = c.load(c.segments[i])
		c.tables[i] = t
	}
	return t
}

// load maps a segment's table. Whoever reads the segment's records reports what is wrong with it.
func (c *RemovedSet) load(s Segment) *table {
	h, err := c.log.openHandle(s, 0)
	if err != nil {
		return nil
	}
	c.mappings = append(c.mappings, h.mapping)
	if h.file.Close() != nil {
		return nil
	}
	return &h.table
}

// Close unmaps the tables.
func (c *RemovedSet) Close() (err error) {
	if c == nil {
		return nil
	}
	for _, m := range c.mappings {
		err = errors.Join(err, m.Unmap())
	}
	return err
}
