package cursors

import (
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A Listing is the cursors that have yet to be listed.
type Listing struct {
	prefix, from string
	done         bool
}

// OfGroup lists a group's cursors on the queues that have a prefix and are at least from.
func OfGroup(group string, prefix, from commitlog.QueueName) Listing {
	return Listing{prefix: byGroup + ID{group, prefix}.Key(), from: byGroup + ID{group, from}.Key()}
}

// OnQueues lists all groups' cursors on the queues that have a prefix and are at least from.
func OnQueues(prefix, from commitlog.QueueName) Listing {
	return Listing{prefix: byQueue + string(prefix), from: byQueue + string(from)}
}

// OnQueue lists the cursors on one queue whose groups have a prefix and are at least from.
func OnQueue(queue commitlog.QueueName, prefix, from string) Listing {
	return OnQueues(queue+"\x00"+commitlog.QueueName(prefix), queue+"\x00"+commitlog.QueueName(from))
}

// Done reports whether nothing is left.
func (l Listing) Done() bool { return l.done }

// List returns the first cursors of a listing, perhaps with deleted ones among them, and the rest of it.
func (v *View) List(l Listing, limit int) (ids []ID, rest Listing, err error) {
	var keys []string
	l.from = v.vacancies.Skip(max(l.from, l.prefix))
	err = v.stack.Read(func(layers *layers) (err error) {
		keys, l.from, err = view.FirstKeys(layers, l.prefix, l.from, limit)
		return err
	})
	ids = slices.Grow(ids, len(keys))
	for _, key := range keys {
		ids = append(ids, idOfRow(key))
	}
	l.done = l.from == ""
	return ids, l, err
}

// After narrows a listing to the cursors that sort after one, by queue and then by group. That one need not exist.
func (l Listing) After(last ID) Listing {
	from := byQueue + string(last.Queue) + "\x00" + last.Group + "\x01"
	if key, ofGroup := strings.CutPrefix(l.prefix, byGroup); ofGroup {
		group := IDOf(key).Group
		from = byGroup + ID{group, last.Queue}.Key()
		if group <= last.Group {
			from += "\x01"
		}
	}
	l.from = max(l.from, from)
	return l
}

// SkipDeleted moves a listing on to its first cursor that exists.
func (v *View) SkipDeleted(l Listing, exists func(ID) (bool, error)) (_ Listing, err error) {
	rows := view.Listing{
		Prefix: l.prefix,
		Page: func(from string, limit int) (keys []string, next string, err error) {
			err = v.stack.Read(func(layers *layers) (err error) {
				keys, next, err = view.FirstKeys(layers, l.prefix, from, limit)
				return err
			})
			return keys, next, err
		},
		Alive: func(key string) (bool, error) { return exists(idOfRow(key)) },
	}
	l.from, err = v.vacancies.Search(rows, l.from)
	return l, err
}

// ForgetVacancies forgets where listings have found no cursor.
func (v *View) ForgetVacancies() { v.vacancies.Forget() }

// NamesRemoved reports whether a file has the row of a cursor that does not exist, and whose record has been removed.
func NamesRemoved(t *view.Table, removed *commitlog.RemovedSet, exists func(ID) (bool, error)) (found bool, _ error) {
	err := view.Join([]*view.Table{t}, byQueue, func(key []byte, values []view.Section) (bool, error) {
		row, err := decodeRow(values[0])
		if err != nil || removed.Kept(row.Position) {
			return true, err
		}
		alive, err := exists(idOfRow(string(key)))
		found = !alive
		return alive, err
	})
	return found, err
}

// Members is one group's cursors in one topic, in the order of their queues. It has the rows of deleted cursors too.
type Members struct {
	Queues []commitlog.QueueName
	Rows   []Row
}

// Add appends a cursor.
func (m *Members) Add(queue commitlog.QueueName, row Row) {
	m.Queues = append(m.Queues, queue)
	m.Rows = append(m.Rows, row)
}

// Reset empties the list, and keeps its memory.
func (m *Members) Reset() {
	clear(m.Queues)
	m.Queues = m.Queues[:0]
	m.Rows = m.Rows[:0]
}

// AllOf fills a list with a group's cursors on the queues that have a prefix.
func (v *View) AllOf(group string, prefix commitlog.QueueName, into *Members) error {
	const nameBlockBytes = 4096
	start := byGroup + ID{group, prefix}.Key()
	skipped := len(start) - len(prefix)
	return v.stack.Read(func(l *layers) error {
		into.Reset()
		var newer []string // the keys in memory
		for _, m := range l.Memory {
			newer = m.AppendKeys(newer, start, start, math.MaxInt32)
		}
		slices.Sort(newer)
		newer = slices.Compact(newer)
		takeNewer := func() {
			row, _ := inMemory(l, newer[0])
			into.Add(commitlog.QueueName(newer[0][skipped:]), row)
			newer = newer[1:]
		}
		var names []byte // that the queues from the files share, and that is only ever appended to
		err := view.JoinPrefix(l, start, start, func(key []byte, values []view.Section) (bool, error) {
			for len(newer) > 0 && newer[0] < string(key) {
				takeNewer()
			}
			if len(newer) > 0 && newer[0] == string(key) {
				takeNewer()
				return true, nil
			}
			name := key[skipped:]
			if len(name) > cap(names)-len(names) {
				names = make([]byte, 0, nameBlockBytes)
			}
			names = append(names, name...)
			row, err := decodeRow(values[0])
			into.Add(commitlog.QueueName(view.Borrow(names[len(names)-len(name):])), row)
			return true, err
		})
		for len(newer) > 0 {
			takeNewer()
		}
		return err
	})
}
