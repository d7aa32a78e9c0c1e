package view

import (
	"slices"
	"strings"
	"sync"
)

// Keyed is a layer in memory that holds a T for each key, and is written out as a table.
//
// One goroutine at a time may Edit it, beside any number of readers. A reader gets a copy of the T,
// so a slice in a T may grow but must not change what it already holds.
type Keyed[T any] struct {
	hash   Hash
	encode func(*Writer, *T)

	mu    sync.Mutex
	byKey map[string]*keyedRow[T]
	rows  []*keyedRow[T] // in order of arrival
	slab  []keyedRow[T]  // rows are allocated many at a time, to spare the collector

	last *keyedRow[T] // that Edit or Peek found

	// Sorting is left to those who need it.
	sortMu sync.Mutex
	sorted Runs[*keyedRow[T]]
	count  int // of the rows in those
}

type keyedRow[T any] struct {
	key   string
	value T
}

// NewKeyed returns an empty layer. encode puts the value of a row.
func NewKeyed[T any](hash Hash, encode func(*Writer, *T)) *Keyed[T] {
	return &Keyed[T]{hash: hash, encode: encode, byKey: map[string]*keyedRow[T]{}}
}

// Edit returns a key's value, zero if the key is new, and locks the layer until Done.
func (k *Keyed[T]) Edit(key string) *T {
	row := k.find(key)
	k.mu.Lock()
	if row == nil {
		if len(k.slab) == 0 {
			k.slab = make([]keyedRow[T], min(len(k.rows)+1, 256))
		}
		row, k.slab = &k.slab[0], k.slab[1:]
		row.key = key
		k.byKey[key], k.rows = row, append(k.rows, row)
		k.last = row
	}
	return &row.value
}

// find is for the goroutine that edits, which mostly asks for one key twice in a row.
func (k *Keyed[T]) find(key string) *keyedRow[T] {
	if k.last == nil || k.last.key != key {
		k.last = k.byKey[key]
	}
	return k.last
}

// Done ends an Edit.
func (k *Keyed[T]) Done() { k.mu.Unlock() }

// Peek returns a key's value, or nil, without locking. It is for the goroutine that edits.
func (k *Keyed[T]) Peek(key string) *T {
	if row := k.find(key); row != nil {
		return &row.value
	}
	return nil
}

// Get returns a copy of a key's value.
func (k *Keyed[T]) Get(key string) (value T, found bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if row := k.byKey[key]; row != nil {
		return row.value, true
	}
	return value, false
}

func (r *keyedRow[T]) compare(other *keyedRow[T]) int { return strings.Compare(r.key, other.key) }

func (k *Keyed[T]) runs() Runs[*keyedRow[T]] {
	k.sortMu.Lock()
	defer k.sortMu.Unlock()
	k.mu.Lock()
	fresh := k.rows[k.count:]
	k.mu.Unlock()
	k.sorted, k.count = k.sorted.Add(slices.Clone(fresh), (*keyedRow[T]).compare), k.count+len(fresh)
	return k.sorted
}

// Empty implements Memory.
func (k *Keyed[T]) Empty() bool { return len(k.rows) == 0 }

// Encode implements Memory.
func (k *Keyed[T]) Encode(w *Writer) error {
	table := newTableWriter(w, k.hash)
	var key []byte
	for _, row := range k.runs().Merged((*keyedRow[T]).compare) {
		k.encode(w, &row.value)
		key = append(key[:0], row.key...)
		table.endRow(key)
	}
	return table.finish()
}
