package commitlog

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/internal/vfs"
)

// A Census tells which records cleaning has removed, as of when it was taken, for positions in any
// order. It maps the table of each packed segment that it is asked about, and holds no descriptor.
// It is for one goroutine, inside vfs.Guard.
type Census struct {
	log      *Log
	segments []Segment
	tables   map[int]*table // nil for one that cannot be read
	mappings []vfs.Mapping
	last     int // the segment that was asked about last
	table    *table
}

// Census returns nil if nothing has ever been cleaned. A nil Census has every record.
func (l *Log) Census() *Census {
	segments := l.names()
	if !slices.ContainsFunc(segments, Segment.Packed) {
		return nil
	}
	return &Census{log: l, segments: segments, tables: map[int]*table{}, last: -1}
}

// Has reports whether the record at p is still in the log. In doubt, it says that it is.
func (c *Census) Has(p Position) bool {
	if c == nil {
		return true
	}
	if c.last < 0 || p < c.segments[c.last].Base || p >= c.segments[c.last].End {
		i := indexOf(c.segments, p)
		if i < 0 || p >= c.segments[i].End {
			return true
		}
		t, tried := c.tables[i]
		if !tried {
			t = c.load(c.segments[i])
			c.tables[i] = t
		}
		c.last, c.table = i, t
	}
	if c.table == nil {
		return true
	}
	_, placing := c.table.find(p)
	return placing != gone
}

// load maps a segment's table. Whoever reads the segment's records reports what is wrong with it.
func (c *Census) load(s Segment) *table {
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
func (c *Census) Close() (err error) {
	if c == nil {
		return nil
	}
	for _, m := range c.mappings {
		err = errors.Join(err, m.Unmap())
	}
	return err
}
