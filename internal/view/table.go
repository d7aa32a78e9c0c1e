package view

import (
	"bytes"
	"errors"
	"math/bits"
)

// A table is file contents that map keys to values of any length, and are searched in place:
//
//	| row ... | end of each row, u32 ... | slot ... | rows u32 | slots u32 |
//
//	row:  | value | key | key length u16 | value length u32 |
//	slot: | low half of the key's hash, u32 | end of its row, u32 |
//
// Rows are sorted by key, for listing and merging. The slots are a hash table with linear probing,
// which finds one key in two reads however many there are. Lengths trail a row so that a value can
// be streamed.
const (
	rowTrailerBytes = 6
	rowEndBytes     = 4
	slotBytes       = 8
)

// A Table is an open table.
type Table struct {
	rows, ends, slots Section
}

// A Row is a key and its value. The key is valid while the file is pinned.
type Row struct {
	Key   []byte
	Value Section
}

// OpenTable opens file contents that hold a table.
func OpenTable(contents Section) (*Table, error) {
	rest, counts, err := contents.CutTail(8)
	if err != nil {
		return nil, err
	}
	endsLen, slotsLen := int64(le.Uint32(counts))*rowEndBytes, int64(le.Uint32(counts[4:]))*slotBytes
	rowsLen := rest.Len() - endsLen - slotsLen
	var t Table
	var failures [3]error
	t.rows, failures[0] = rest.Slice(0, rowsLen)
	t.ends, failures[1] = rest.Slice(rowsLen, endsLen)
	t.slots, failures[2] = rest.Slice(rowsLen+endsLen, slotsLen)
	return &t, errors.Join(failures[:]...)
}

// SameFile reports whether two tables have been opened in one file.
func (t *Table) SameFile(other *Table) bool { return t.rows.reader.File == other.rows.reader.File }

// Len returns the number of rows.
func (t *Table) Len() int64 { return t.ends.Len() / rowEndBytes }

func home(hash uint64, slots int64) int64 {
	slot, _ := bits.Mul64(hash, uint64(slots))
	return int64(slot)
}

// Get returns the value of a key, given the key's Hash.OfString.
func (t *Table) Get(key string, hash uint64) (value Section, found bool, err error) {
	count := t.slots.Len() / slotBytes
	if value, found = t.guess(key, hash, count); found {
		return value, true, nil
	}
	for i, probes := home(hash, count), count; probes > 0; i, probes = (i+1)%count, probes-1 {
		slot, err := t.slots.Read(i*slotBytes, slotBytes)
		if err != nil {
			return Section{}, false, err
		}
		if le.Uint32(slot[4:]) == 0 {
			return Section{}, false, nil
		}
		if le.Uint32(slot) != uint32(hash) {
			continue
		}
		row, err := t.rowEndingAt(int64(le.Uint32(slot[4:])))
		if err != nil {
			return Section{}, false, err
		}
		if string(row.Key) == key {
			return row.Value, true, nil
		}
	}
	return Section{}, false, nil
}

// guess finds a key by unchecked slots. A row that passes its checks and has the key needs no other
// proof; that there is none, only checked slots can say.
func (t *Table) guess(key string, hash uint64, count int64) (value Section, found bool) {
	const nearBytes = 3 * chunkBytes // of a value's end, which most callers read next
	for i := home(hash, count); i < count; i++ {
		slot := t.slots.Peek(i*slotBytes, slotBytes)
		end := int64(le.Uint32(slot[4:]))
		if end == 0 {
			break
		}
		if le.Uint32(slot) != uint32(hash) {
			continue
		}
		t.rows.Touch(max(end-nearBytes, 0), min(end, nearBytes))
		keyStart := end - rowTrailerBytes - int64(len(key))
		b, err := t.rows.Read(keyStart, end-keyStart)
		if err != nil || string(b[:len(key)]) != key || int(le.Uint16(b[len(key):])) != len(key) {
			break
		}
		valueLen := int64(le.Uint32(b[len(key)+2:]))
		value, err = t.rows.Slice(keyStart-valueLen, valueLen)
		return value, err == nil
	}
	return Section{}, false
}

// Touch starts to bring in the slot of a key, so that a Get in each of several tables waits only once.
func (t *Table) Touch(hash uint64) {
	t.slots.Touch(home(hash, t.slots.Len()/slotBytes)*slotBytes, slotBytes)
}

// Row returns the row at an index in key order.
func (t *Table) Row(i int64) (Row, error) {
	end, err := t.ends.Read(i*rowEndBytes, rowEndBytes)
	if err != nil {
		return Row{}, err
	}
	return t.rowEndingAt(int64(le.Uint32(end)))
}

func (t *Table) rowEndingAt(end int64) (row Row, err error) {
	trailer, err := t.rows.Read(end-rowTrailerBytes, rowTrailerBytes)
	if err != nil {
		return Row{}, err
	}
	keyLen, valueLen := int64(le.Uint16(trailer)), int64(le.Uint32(trailer[2:]))
	keyStart := end - rowTrailerBytes - keyLen
	if row.Key, err = t.rows.Read(keyStart, keyLen); err != nil {
		return Row{}, err
	}
	row.Value, err = t.rows.Slice(keyStart-valueLen, valueLen)
	return row, err
}

// seek returns the index of the first row whose key is at least key.
func (t *Table) seek(key string) (int64, error) {
	var failure error
	i, err := t.ends.Search(rowEndBytes, 0, t.Len(), func(end []byte) bool {
		row, err := t.rowEndingAt(int64(le.Uint32(end)))
		if err != nil {
			failure = err
		}
		return string(row.Key) >= key
	})
	return i, errors.Join(err, failure)
}

// A tableCursor stands on one row of a table, or past its end.
type tableCursor struct {
	table *Table
	index int64
	row   Row
}

func (c *tableCursor) valid() bool { return c.index < c.table.Len() }

func (c *tableCursor) moveTo(index int64) (err error) {
	c.index = index
	if c.valid() {
		c.row, err = c.table.Row(index)
	}
	return err
}

// Join visits the keys of several tables in order, starting at from, until visit returns false.
// It passes each key's values in the order of their tables.
func Join(tables []*Table, from string, visit func(key []byte, values []Section) (more bool, err error)) error {
	cursors := make([]tableCursor, len(tables))
	for i, t := range tables {
		index, err := t.seek(from)
		if err != nil {
			return err
		}
		cursors[i].table = t
		if err := cursors[i].moveTo(index); err != nil {
			return err
		}
	}
	values := make([]Section, 0, len(tables))
	for {
		key, found := leastKey(cursors)
		if !found {
			return nil
		}
		values = values[:0]
		for i := range cursors {
			if c := &cursors[i]; c.valid() && bytes.Equal(c.row.Key, key) {
				values = append(values, c.row.Value)
				if err := c.moveTo(c.index + 1); err != nil {
					return err
				}
				if c.valid() && bytes.Compare(c.row.Key, key) <= 0 {
					return c.table.rows.Malformed()
				}
			}
		}
		if more, err := visit(key, values); !more || err != nil {
			return err
		}
	}
}

func leastKey(cursors []tableCursor) (key []byte, found bool) {
	for i := range cursors {
		if c := &cursors[i]; c.valid() && (!found || bytes.Compare(c.row.Key, key) < 0) {
			key = c.row.Key
			found = true
		}
	}
	return key, found
}
