package view

import (
	"bytes"
	"slices"
)

// smallGroupBytes is the size up to which a group is checked whole, so that its rows need not be.
const smallGroupBytes = 4 << 10

// usualKeyBytes is the length up to which a cursor holds a key without growing.
const usualKeyBytes = 64

// A tableCursor stands on one row of a table, or past its end.
type tableCursor struct {
	table *Table
	group int64
	rows  [groupRows]row // of the group, last first
	left  int            // how many of those have not been passed

	// The whole keys of the row and of the one before it.
	key, passed []byte
	prefix      prefixSpan // of the last key
}

func (c *tableCursor) valid() bool    { return c.left > 0 }
func (c *tableCursor) value() Section { return c.rows[c.left-1].value }

// setKey sets the key to the whole one of a row. Any place within a row has the prefix of its end.
func (c *tableCursor) setKey(r *row) {
	if end := r.value.start() + 1; end <= c.prefix.after || end > c.prefix.upTo {
		c.prefix = c.table.prefixes.around(end)
	}
	c.key = append(append(c.key[:0], c.prefix.text...), r.key...)
}

// seek moves to the first row whose key is at least key.
func (c *tableCursor) seek(key string) error {
	return c.seekAmong(key, 0, c.table.ends.Len()/groupEndBytes)
}

// seekAmong is seek, where the row is known to be in one of the groups low..high, if there is one.
func (c *tableCursor) seekAmong(key string, low, high int64) error {
	for low < high {
		middle := low + (high-low)/2
		reached, err := c.reaches(middle, key)
		if err != nil {
			return err
		}
		if reached {
			high = middle
		} else {
			low = middle + 1
		}
	}
	if err := c.load(low, key); err != nil {
		return err
	}
	c.readKey()
	return nil
}

// reaches reports whether the last key of a group is at least key.
func (c *tableCursor) reaches(group int64, key string) (bool, error) {
	end, err := c.table.ends.Read(group*groupEndBytes, groupEndBytes)
	if err != nil {
		return false, err
	}
	err = c.readKeyAt(int64(le.Uint32(end)))
	return string(c.key) >= key, err
}

// readKeyAt sets the key to that of the row that has an end.
func (c *tableCursor) readKeyAt(end int64) error {
	var r row
	if err := r.read(c.table.rows, end); err != nil {
		return err
	}
	c.setKey(&r)
	return nil
}

// seekInHead is seek for one who wants only the rows with the key's head, whose hash is given. If there are none, it
// moves past the table's end.
func (c *tableCursor) seekInHead(key string, hash uint64) error {
	t, head := c.table, headOf(key)
	var rowEnd int64
	found, err := t.probe(hash, func(end int64) (bool, error) {
		rowEnd = end
		err := c.readKeyAt(end)
		return hasPrefix(c.key, head), err
	})
	if !found {
		return err
	}
	groups := t.ends.Len() / groupEndBytes
	group, err := t.ends.Search(groupEndBytes, 0, groups, func(end []byte) bool { return int64(le.Uint32(end)) >= rowEnd })
	if err != nil {
		return err
	}
	// The row is the head's first unless hashes have collided, and the key may lie further on. So the group is a guess.
	low, high := int64(0), groups
	for _, guess := range [...]int64{group, group - 1} {
		if guess < low || guess >= high {
			continue
		}
		reached, err := c.reaches(guess, key)
		if err != nil {
			return err
		}
		if reached {
			high = guess
		} else {
			low = guess + 1
		}
	}
	return c.seekAmong(key, low, high)
}

func hasPrefix(key []byte, prefix string) bool {
	return string(key[:min(len(key), len(prefix))]) == prefix
}

// readKey sets the key to that of the current row, if there is one.
func (c *tableCursor) readKey() {
	if c.valid() {
		c.setKey(&c.rows[c.left-1])
	}
}

// load reads a group's rows, from its last back to the first whose key is at least from.
func (c *tableCursor) load(group int64, from string) error {
	t := c.table
	c.group = group
	c.left = 0
	count := min(t.count-group*groupRows, groupRows)
	if count <= 0 {
		return nil
	}
	rows, err := t.groupAt(group)
	if err != nil {
		return err
	}
	for end := rows.Len(); int64(c.left) < count; c.left++ {
		r := &c.rows[c.left]
		if err := r.read(rows, end); err != nil {
			return err
		}
		if from != "" {
			c.setKey(r)
			if string(c.key) < from {
				break
			}
		}
		end = r.value.start() - rows.start()
	}
	return nil
}

// groupAt returns the bytes of a group's rows.
func (t *Table) groupAt(group int64) (Section, error) {
	before := max(group-1, 0)
	ends, err := t.ends.Read(before*groupEndBytes, (group-before+1)*groupEndBytes)
	if err != nil {
		return Section{}, err
	}
	start, end := int64(0), int64(le.Uint32(ends[len(ends)-groupEndBytes:]))
	if group > 0 {
		start = int64(le.Uint32(ends))
	}
	if end-start <= smallGroupBytes {
		return t.rows.Checked(start, end-start)
	}
	return t.rows.Slice(start, end-start)
}

// next moves to the next row.
func (c *tableCursor) next() error {
	c.key, c.passed = c.passed, c.key
	c.left--
	if c.left == 0 {
		if err := c.load(c.group+1, ""); err != nil {
			return err
		}
	}
	c.readKey()
	if c.valid() && bytes.Compare(c.key, c.passed) <= 0 {
		return c.table.rows.Malformed()
	}
	return nil
}

// Join visits the keys of several tables in order, starting at from, until visit returns false.
// It passes each key's values in the order of their tables. The key is valid only during the call.
func Join(tables []*Table, from string, visit func(key []byte, values []Section) (more bool, err error)) error {
	return join(tables, func(c *tableCursor) error { return c.seek(from) }, visit)
}

// join is Join from where seek puts each cursor.
func join(tables []*Table, seek func(*tableCursor) error, visit func([]byte, []Section) (bool, error)) error {
	cursors := make([]tableCursor, len(tables))
	keys := make([][2][usualKeyBytes]byte, len(tables))
	for i, t := range tables {
		cursors[i].table = t
		cursors[i].key = keys[i][0][:0]
		cursors[i].passed = keys[i][1][:0]
		if err := seek(&cursors[i]); err != nil {
			return err
		}
	}
	values := make([]Section, 0, len(tables))
	least := make([]*tableCursor, 0, len(tables))
	for {
		least = onLeastKey(cursors, least[:0])
		if len(least) == 0 {
			return nil
		}
		key := least[0].key
		values = values[:0]
		for _, c := range least {
			values = append(values, c.value())
			if err := c.next(); err != nil {
				return err
			}
		}
		if more, err := visit(key, values); !more || err != nil {
			return err
		}
	}
}

// onLeastKey appends to an empty list the cursors that stand on the least key.
func onLeastKey(cursors []tableCursor, least []*tableCursor) []*tableCursor {
	for i := range cursors {
		c := &cursors[i]
		if !c.valid() {
			continue
		}
		order := -1
		if len(least) > 0 {
			order = bytes.Compare(c.key, least[0].key)
		}
		if order < 0 {
			least = least[:0]
		}
		if order <= 0 {
			least = append(least, c)
		}
	}
	return least
}

// JoinPrefix is Join for the keys in a view's files that have a prefix and are at least from.
func JoinPrefix[M Memory](
	l *Layers[M, *Table], prefix, from string, visit func(key []byte, values []Section) (more bool, err error),
) error {
	from = max(from, prefix)
	seek := func(c *tableCursor) error { return c.seek(from) }
	if head := headOf(prefix); head != "" && headOf(from) == head && len(l.raw) > 0 {
		hash := l.raw[0].directory.Hash().OfString(head)
		seek = func(c *tableCursor) error { return c.seekInHead(from, hash) }
	}
	return join(l.Files, seek, func(key []byte, values []Section) (bool, error) {
		if !hasPrefix(key, prefix) {
			return false, nil
		}
		return visit(key, values)
	})
}

// Sorted is a layer in memory that can list its keys.
type Sorted interface {
	Memory
	// AppendKeys appends keys that have a prefix and are at least from, in any order. The first limit of them are
	// among those.
	AppendKeys(keys []string, prefix, from string, limit int) []string
}

// FirstKeys returns in order the first keys, across all layers of a view, that have a prefix and are
// at least from. It returns where to go on too, or "" at the end.
func FirstKeys[M Sorted, K ~string](l *Layers[M, *Table], prefix, from K, limit int) (keys []K, next K, err error) {
	from = max(from, prefix)
	var found []string
	err = JoinPrefix(l, string(prefix), string(from), func(key []byte, _ []Section) (bool, error) {
		found = append(found, string(key))
		return len(found) <= limit, nil
	})
	for _, m := range l.Memory {
		found = m.AppendKeys(found, string(prefix), string(from), limit+1)
	}
	slices.Sort(found)
	found = slices.Compact(found)
	if len(found) > limit {
		next = K(found[limit])
		found = found[:limit]
	}
	keys = slices.Grow(keys, len(found))
	for _, key := range found {
		keys = append(keys, K(key))
	}
	return keys, next, err
}
