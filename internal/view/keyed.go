package view

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/braidlog/braid/internal/base/cpu"
)

const (
	// Rows and their keys are allocated in blocks, to spare the collector.
	blockRows     = 128
	keyBlockBytes = 4096
	firstSlots    = 16
	// shortKeyBytes is the longest key that lies in its row, where comparing it costs no further miss.
	shortKeyBytes = 24
)

// Keyed is a layer in memory that holds a T for each key, and is written out as a table.
//
// One goroutine at a time may Edit it, beside any number of readers. A reader gets a copy of the T,
// so a slice in a T may grow but must not change what it already holds.
type Keyed[T any] struct {
	hash   Hash
	encode func(w *Writer, key string, value *T) error
	seed   maphash.Seed

	mu     sync.Mutex
	slots  []keyedSlot // at most half used, and probed linearly
	blocks []*[blockRows]keyedRow[T]
	count  uint32
	keys   strings.Builder // the block that takes the next key

	// Sorting is left to those who need it.
	sortMu sync.Mutex
	sorted Runs[sortedRow[T]]
	placed uint32 // how many rows are in those
}

type keyedSlot struct {
	hash uint32
	row  uint32 // its index plus one, or zero in a free slot
}

type keyedRow[T any] struct {
	key   string
	short [shortKeyBytes]byte
	value T
}

// NewKeyed returns an empty layer. encode puts the value of a row.
func NewKeyed[T any](hash Hash, encode func(w *Writer, key string, value *T) error) *Keyed[T] {
	return &Keyed[T]{hash: hash, encode: encode, seed: maphash.MakeSeed(), slots: make([]keyedSlot, firstSlots)}
}

func (k *Keyed[T]) hashOf(key string) uint32 { return uint32(maphash.String(k.seed, key)) }

func (k *Keyed[T]) rowOf(slot *keyedSlot) *keyedRow[T] {
	return &k.blocks[(slot.row-1)/blockRows][(slot.row-1)%blockRows]
}

// probe returns a key's row or, if there is none, the slot that it would take and its hash.
func (k *Keyed[T]) probe(key string) (_ *keyedRow[T], free *keyedSlot, hash uint32) {
	hash = k.hashOf(key)
	for i, mask := hash, uint32(len(k.slots)-1); ; i++ {
		slot := &k.slots[i&mask]
		if slot.row == 0 {
			return nil, slot, hash
		}
		if slot.hash == hash {
			row := k.rowOf(slot)
			cpu.PrefetchValue(row)
			if row.key == key {
				return row, nil, hash
			}
		}
	}
}

// Edit returns a key's value, zero if the key is new, and locks the layer until Done.
func (k *Keyed[T]) Edit(key string) *T {
	k.mu.Lock()
	row, free, hash := k.probe(key)
	if row == nil {
		row = k.add(key)
		*free = keyedSlot{hash, k.count}
		if 2*int(k.count) > len(k.slots) {
			k.grow()
		}
	}
	return &row.value
}

func (k *Keyed[T]) add(key string) *keyedRow[T] {
	if k.count%blockRows == 0 {
		k.blocks = append(k.blocks, new([blockRows]keyedRow[T]))
	}
	row := &k.blocks[k.count/blockRows][k.count%blockRows]
	k.count++
	if len(key) <= shortKeyBytes {
		row.key = unsafe.String(&row.short[0], copy(row.short[:], key))
		return row
	}
	if len(key) > k.keys.Cap()-k.keys.Len() {
		k.keys.Reset()
		k.keys.Grow(max(len(key), keyBlockBytes))
	}
	k.keys.WriteString(key)
	row.key = k.keys.String()[k.keys.Len()-len(key):]
	return row
}

func (k *Keyed[T]) grow() {
	old := k.slots
	k.slots = make([]keyedSlot, 2*len(old))
	mask := uint32(len(k.slots) - 1)
	for _, slot := range old {
		if slot.row == 0 {
			continue
		}
		i := slot.hash
		for k.slots[i&mask].row != 0 {
			i++
		}
		k.slots[i&mask] = slot
	}
}

// Done ends an Edit.
func (k *Keyed[T]) Done() { k.mu.Unlock() }

// Get returns a copy of a key's value.
func (k *Keyed[T]) Get(key string) (value T, found bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.count > 0 {
		if row, _, _ := k.probe(key); row != nil {
			return row.value, true
		}
	}
	return value, false
}

// A sortedRow carries the start of its key, so that most comparisons need not look for it.
type sortedRow[T any] struct {
	start [2]uint64
	*keyedRow[T]
}

func sortable[T any](row *keyedRow[T]) sortedRow[T] {
	var start [16]byte
	copy(start[:], row.key)
	return sortedRow[T]{[2]uint64{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:])}, row}
}

func compareRows[T any](a, b sortedRow[T]) int {
	switch {
	case a.start[0] != b.start[0]:
		return cmp.Compare(a.start[0], b.start[0])
	case a.start[1] != b.start[1]:
		return cmp.Compare(a.start[1], b.start[1])
	}
	return strings.Compare(a.key, b.key)
}

func (k *Keyed[T]) runs() Runs[sortedRow[T]] {
	k.sortMu.Lock()
	defer k.sortMu.Unlock()
	k.mu.Lock()
	blocks, count := k.blocks, k.count
	k.mu.Unlock()
	fresh := make([]sortedRow[T], 0, count-k.placed)
	for ; k.placed < count; k.placed++ {
		fresh = append(fresh, sortable(&blocks[k.placed/blockRows][k.placed%blockRows]))
	}
	k.sorted = k.sorted.Add(fresh, compareRows)
	return k.sorted
}

// Empty implements Memory.
func (k *Keyed[T]) Empty() bool { return k.count == 0 }

// Encode implements Memory.
func (k *Keyed[T]) Encode(w *Writer) error {
	const ahead = 8 // rows, which lie in the order of their arrival
	table, rows := NewTableWriter(w, k.hash), k.runs().Merged(compareRows)
	for i, row := range rows {
		cpu.PrefetchValue(rows[min(i+ahead, len(rows)-1)].keyedRow)
		if err := k.encode(w, row.key, &row.value); err != nil {
			return err
		}
		table.EndRow(row.key, k.hash.OfString(row.key))
	}
	return table.Finish()
}

// AppendKeys implements Sorted.
func (k *Keyed[T]) AppendKeys(keys []string, prefix, from string, limit int) []string {
	for _, run := range k.runs() {
		i, _ := slices.BinarySearchFunc(run, from, func(r sortedRow[T], key string) int {
			return strings.Compare(r.key, key)
		})
		for end := min(i+limit, len(run)); i < end && strings.HasPrefix(run[i].key, prefix); i++ {
			keys = append(keys, run[i].key)
		}
	}
	return keys
}
