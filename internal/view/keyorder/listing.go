package keyorder

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Versions are those of one key. They are valid during the call that they are given to.
type Versions struct {
	row    string
	memory []*memory      // nil if no such layer has the key
	stored []view.Section // newest first
}

// Each visits the versions, newest first, until visit returns false.
func (vs *Versions) Each(visit func(Version) (more bool, err error)) error {
	more, err := eachInMemory(vs.memory, vs.row, visit)
	for i := 0; i < len(vs.stored) && more && err == nil; i++ {
		more, err = eachStored(vs.stored[i], visit)
	}
	return err
}

// EachKey visits in order up to limit of a queue's keys that have a prefix and are at least from, which it lends. Some
// may have no value. It starts past those that SkipDeleted has found to have none.
//
// The files are searched once, for the first key. The others, with their versions, are the rows that follow it.
func (v *View) EachKey(
	queue commitlog.QueueName, prefix, from []byte, limit int, visit func(key []byte, versions *Versions) error,
) error {
	rowPrefix := view.Borrow(appendRowName(nil, queue, prefix))
	first := v.vacancies.Skip(max(rowPrefix, view.Borrow(appendRowName(nil, queue, from))))
	return v.stack.Read(func(l *layers) error {
		var newer []string // the rows in memory that are yet to be visited
		for _, m := range l.Memory {
			newer = m.AppendKeys(newer, rowPrefix, first, limit)
		}
		slices.Sort(newer)
		newer = slices.Compact(newer)
		left := limit
		var versions Versions
		take := func(row []byte, stored []view.Section) (more bool, _ error) {
			versions = Versions{row: view.Borrow(row), stored: stored}
			if len(newer) > 0 && newer[0] == string(row) {
				versions.memory = l.Memory
				newer = newer[1:]
			}
			left--
			return left > 0, visit(row[len(queue)+1:], &versions)
		}
		err := view.JoinPrefix(l, rowPrefix, first, func(row []byte, stored []view.Section) (bool, error) {
			for len(newer) > 0 && newer[0] < string(row) {
				if more, err := take([]byte(newer[0]), nil); !more || err != nil {
					return false, err
				}
			}
			return take(row, stored)
		})
		for err == nil && left > 0 && len(newer) > 0 {
			_, err = take([]byte(newer[0]), nil)
		}
		return err
	})
}
