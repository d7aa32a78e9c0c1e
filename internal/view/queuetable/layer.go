package queuetable

import (
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/internal/view"
)

// A layer is the queues that have had records between two checkpoints. Each has an index in it, by order of arrival.
type layer struct {
	*generation
	serial  uint32   // within the generation
	numbers []uint32 // by index

	// Sorting is left to those who need it, and is done once for all views.
	sortMu sync.Mutex
	sorted view.Runs[uint32] // indexes, by name
	placed int               // how many are in those
}

// indexOf returns a queue's index, if it is in the layer.
func (l *layer) indexOf(q *numbered) (index uint32, found bool) {
	if l.layers-l.serial >= uint32(len(q.index)) { // The query has outlasted two checkpoints.
		i := slices.Index(l.numbers, q.number)
		return uint32(i), i >= 0
	}
	index = q.index[l.serial%2]
	return index, int(index) < len(l.numbers) && l.numbers[index] == q.number
}

// enter returns a queue's index in the active layer, and gives it one if need be.
func (l *layer) enter(q *numbered) uint32 {
	index, found := l.indexOf(q)
	if !found {
		index = uint32(len(l.numbers))
		q.index[l.serial%2] = index
		l.numbers = append(l.numbers, q.number)
	}
	return index
}

// A listing is a layer's queues at one moment. It needs no lock.
type listing struct {
	rows
	numbers []uint32
	sorted  view.Runs[uint32]
}

func (s *listing) at(index uint32) *row     { return s.row(s.numbers[index]) }
func (s *listing) name(index uint32) string { return s.nameOf(s.at(index)) }
func (s *listing) compare(a, b uint32) int  { return strings.Compare(s.name(a), s.name(b)) }

// list sorts the queues that have come since the last call.
func (t *Table) list(l *layer) *listing {
	l.sortMu.Lock()
	defer l.sortMu.Unlock()
	t.mu.Lock()
	s := &listing{rows: l.rows, numbers: l.numbers}
	t.mu.Unlock()
	l.sorted = view.AddSortedRun(l.sorted, s.sortFrom(l.placed), s.compare)
	l.placed = len(s.numbers)
	s.sorted = l.sorted
	return s
}

// inOrder returns all indexes, by name.
func (s *listing) inOrder() []uint32 { return view.MergeRuns(s.sorted, s.compare) }
