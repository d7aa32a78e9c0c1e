package view

import (
	"hash/maphash"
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

	sorter keySorter // Sorting is left to those who need it.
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

func (k *Keyed[T]) row(index uint32) *keyedRow[T] { return &k.blocks[index/blockRows][index%blockRows] }

// probe returns a key's row or, if there is none, the slot that it would take and its hash.
func (k *Keyed[T]) probe(key string) (_ *keyedRow[T], free *keyedSlot, hash uint32) {
	hash = uint32(maphash.String(k.seed, key))
	for i, mask := hash, uint32(len(k.slots)-1); ; i++ {
		slot := &k.slots[i&mask]
		if slot.row == 0 {
			return nil, slot, hash
		}
		if slot.hash == hash {
			row := k.row(slot.row - 1)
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
			k.slots = doubled(k.slots)
		}
	}
	return &row.value
}

func (k *Keyed[T]) add(key string) *keyedRow[T] {
	if k.count%blockRows == 0 {
		k.blocks = append(k.blocks, new([blockRows]keyedRow[T]))
	}
	row := k.row(k.count)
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

// doubled returns twice as many slots, for the same rows.
func doubled(old []keyedSlot) []keyedSlot {
	slots := make([]keyedSlot, 2*len(old))
	mask := uint32(len(slots) - 1)
	for _, slot := range old {
		if slot.row == 0 {
			continue
		}
		i := slot.hash
		for slots[i&mask].row != 0 {
			i++
		}
		slots[i&mask] = slot
	}
	return slots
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

// sortedKeys returns the keys of all rows so far.
func (k *Keyed[T]) sortedKeys() sortedKeys {
	k.mu.Lock()
	blocks, count := k.blocks, k.count
	k.mu.Unlock()
	return k.sorter.upTo(count, func(row uint32) *string { return &blocks[row/blockRows][row%blockRows].key })
}

// Empty implements Memory.
func (k *Keyed[T]) Empty() bool { return k.count == 0 }

// Encode implements Memory.
func (k *Keyed[T]) Encode(w *Writer) error {
	const ahead = 8 // rows, which lie in the order of their arrival
	table, keys := NewTableWriter(w, k.hash), k.sortedKeys().merged()
	for i, key := range keys {
		cpu.PrefetchValue(k.row(keys[min(i+ahead, len(keys)-1)].row))
		row := k.row(key.row)
		if err := k.encode(w, row.key, &row.value); err != nil {
			return err
		}
		table.EndRow(row.key, k.hash.OfString(row.key))
	}
	return table.Finish()
}

// AppendKeys implements Sorted.
func (k *Keyed[T]) AppendKeys(keys []string, prefix, from string, limit int) []string {
	return k.sortedKeys().appendFrom(keys, prefix, from, limit)
}
