package view

import (
	"cmp"
	"errors"
	"math/bits"
	"strings"
)

// A table is file contents that map keys to values of any length, and are searched in place:
//
//	| row ... | end of each group, u32 ... | slot u32 ... | filter | prefixes | rows u32 | slots u32 | prefix bytes u32 |
//
//	row: | value | key | value length | key length |
//
// Rows are sorted by key, for listing and merging, and every groupRows of them are a group. Lengths trail a row so that
// a value can be streamed, and are varints that are read backwards.
//
// The slots are a hash table with linear probing, which finds one key in two reads however many there are. A slot has
// the end of its row in as many low bits as the rows need, and bits of the key's hash in the rest. Only the top half of
// a key's hash is used.
//
// A key's head is all of it up to its first zero byte, such as a topic. Each head has a slot too, which leads to its
// first row, so a listing of one head need not search among the others.
const (
	groupRows     = 16
	groupEndBytes = 4
	slotBytes     = 4
	// lengthsBytes is the most that a row's two lengths take.
	lengthsBytes = 8
	// smallRowBytes is the size up to which a row is checked whole when it is found, so that its parts need not be.
	smallRowBytes = 2 * chunkBytes
)

// A Table is an open table.
type Table struct {
	rows, ends, slots Section
	filter            Filter
	count             int64 // of rows
	endBits           uint
	prefixes          prefixes
	recent            recentRows
}

// A row is a key and its value. The key lacks its prefix, and is valid while the file is pinned.
type row struct {
	key   []byte
	value Section
}

// OpenTable opens file contents that hold a table.
func OpenTable(contents Section) (*Table, error) {
	rest, counts, err := contents.CutTail(12)
	if err != nil {
		return nil, err
	}
	rest, listed, err := rest.CutTail(int64(le.Uint32(counts[8:])))
	if err != nil {
		return nil, err
	}
	prefixes, ok := parsePrefixes(listed)
	if !ok {
		return nil, contents.Malformed()
	}
	t := &Table{count: int64(le.Uint32(counts)), prefixes: prefixes}
	endsLen := (t.count + groupRows - 1) / groupRows * groupEndBytes
	slotsLen := int64(le.Uint32(counts[4:])) * slotBytes
	filterLen := int64(FilterBytes(keysIn(slotsLen / slotBytes)))
	rowsLen := rest.Len() - endsLen - slotsLen - filterLen
	t.endBits = uint(bits.Len32(uint32(rowsLen)))
	contents.markDense(rowsLen)
	var failures [4]error
	t.rows, failures[0] = rest.Slice(0, rowsLen)
	t.ends, failures[1] = rest.Slice(rowsLen, endsLen)
	t.slots, failures[2] = rest.Slice(rowsLen+endsLen, slotsLen)
	t.filter.blocks, failures[3] = rest.Slice(rest.Len()-filterLen, filterLen)
	return t, errors.Join(failures[:]...)
}

// Rows returns the number of the table's keys.
func (t *Table) Rows() int64 { return t.count }

// SameFile reports whether two tables have been opened in one file.
func (t *Table) SameFile(other *Table) bool { return t.rows.reader.File == other.rows.reader.File }

// slotsFor returns the number of slots for so many keys and heads, and keysIn is its inverse.
func slotsFor(keys int) int64 { return int64(keys + keys/4 + 1) }
func keysIn(slots int64) int  { return int(slots * 4 / 5) }

// headOf returns a key's head, or "" if it has none.
func headOf(key string) string { return key[:strings.IndexByte(key, 0)+1] }

// shortHash returns the part of a key's hash that a table uses.
func shortHash(hash uint64) uint32 { return uint32(hash >> 32) }

func home(hash uint32, slots int64) int64 { return int64(uint64(hash) * uint64(slots) >> 32) }

// touch starts to bring in what leads to a key, so that a Get in each of several tables waits only once.
func (t *Table) touch(hash uint64) {
	t.filter.Touch(uint64(shortHash(hash)))
	t.slots.Touch(home(shortHash(hash), t.slots.Len()/slotBytes)*slotBytes, slotBytes)
}

// Get returns the value of a key, given the key's Hash.OfString.
func (t *Table) Get(key string, hash uint64) (value Section, found bool, err error) {
	found, err = t.probe(hash, func(end int64) (matches bool, err error) {
		value, matches, err = t.valueAt(end, key)
		return matches, err
	})
	if !found {
		return Section{}, false, err
	}
	return value, true, nil
}

// probe passes to test the end of each row that a hash may lead to, until one matches.
func (t *Table) probe(hash uint64, test func(end int64) (matches bool, err error)) (found bool, err error) {
	short := shortHash(hash)
	count := t.slots.Len() / slotBytes
	first := home(short, count)
	t.slots.Touch(first*slotBytes, slotBytes)
	if passes, err := t.filter.Passes(uint64(short)); !passes {
		return false, err
	}
	// The slots are checked once the search has ended, so that it need not wait for them.
	for probes, i := int64(1), first; probes <= count; probes++ {
		slot := le.Uint32(t.slots.Peek(i*slotBytes, slotBytes))
		if slot == 0 {
			return false, t.checkSlots(first, probes)
		}
		if end := slot ^ short<<t.endBits; end>>t.endBits == 0 {
			found, err = test(int64(end))
			if found || err != nil {
				err = cmp.Or(t.checkSlots(first, probes), err)
				return err == nil, err
			}
		}
		i++
		if i == count {
			i = 0
		}
	}
	return false, t.slots.Malformed()
}

// valueAt returns the value of the row that has an end, if it has a key.
func (t *Table) valueAt(end int64, key string) (value Section, found bool, err error) {
	const nearBytes = 3 * chunkBytes // of a value's end, which most callers read next
	t.rows.Touch(max(end-nearBytes, 0), min(end, nearBytes))
	var r row
	if err := r.read(t.rows, end); err != nil {
		return Section{}, false, err
	}
	rest, found := strings.CutPrefix(key, t.prefixes.of(end))
	return r.value, found && rest == string(r.key), nil
}

// checkSlots verifies n slots from one on, going round at the end.
func (t *Table) checkSlots(first, n int64) error {
	wrapped := max(first+n-t.slots.Len()/slotBytes, 0)
	if _, err := t.slots.Read(first*slotBytes, (n-wrapped)*slotBytes); err != nil || wrapped == 0 {
		return err
	}
	_, err := t.slots.Read(0, wrapped*slotBytes)
	return err
}

// read makes r the row that has an end. It takes the lengths from unchecked bytes, and then checks them with the key.
func (r *row) read(rows Section, end int64) error {
	lengths := rows.Peek(max(end-lengthsBytes, 0), min(end, lengthsBytes))
	keyLen, rest := cutLength(lengths)
	valueLen, rest := cutLength(rest)
	keyStart := end - int64(len(lengths)-len(rest)) - keyLen
	start := keyStart - valueLen
	if keyLen < 0 || valueLen <= 0 || start < 0 {
		return rows.Malformed()
	}
	checkedFrom := keyStart
	if end-start <= smallRowBytes {
		checkedFrom = start
	}
	checked, err := rows.Checked(checkedFrom, end-checkedFrom)
	if err != nil {
		return err
	}
	r.key = checked.bytes[keyStart-checkedFrom:][:keyLen]
	if checkedFrom == start {
		r.value, err = checked.Slice(0, valueLen)
	} else {
		r.value, err = rows.Slice(start, valueLen)
	}
	return err
}

// cutLength reads a varint backwards from the end of b, and returns -1 if there is none.
func cutLength(b []byte) (n int64, rest []byte) {
	for shift := 0; len(b) > 0; shift += 7 {
		digit := b[len(b)-1]
		b = b[:len(b)-1]
		n |= int64(digit&0x7f) << shift
		if digit < 0x80 {
			return n, b
		}
	}
	return -1, nil
}
