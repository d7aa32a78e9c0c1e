package queuetable

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/view"
)

const blockValues = 128

// Values is a view's layer in memory that holds a T for each queue, and is written out as a table. A T holds no
// pointer: what grows lies in the Arena. A zero T stands for a queue that the view has nothing of.
type Values[T any] struct {
	Arena

	table  *Table
	encode func(*view.Writer, *Arena, *T) error
	layer  atomic.Pointer[layer] // that was active at the first Edit
	blocks [][]T                 // by index
}

// NewValues returns an empty layer. encode puts the value of a row, or nothing for a zero T.
func NewValues[T any](table *Table, encode func(*view.Writer, *Arena, *T) error) *Values[T] {
	return &Values[T]{table: table, encode: encode}
}

// Edit returns a queue's value. It is for the function that Table.Place calls.
func (v *Values[T]) Edit(p *Place) *T {
	for int(p.index/blockValues) >= len(v.blocks) {
		v.layer.Store(v.table.active)
		v.blocks = append(v.blocks, make([]T, blockValues))
	}
	return &v.blocks[p.index/blockValues][p.index%blockValues]
}

// at returns the value at an index, or nil.
func (v *Values[T]) at(index uint32) *T {
	if int(index/blockValues) >= len(v.blocks) {
		return nil
	}
	return &v.blocks[index/blockValues][index%blockValues]
}

// Read calls read with a queue's value and the table locked, unless the layer has none.
func (v *Values[T]) Read(queue commitlog.QueueName, read func(*T)) {
	l := v.layer.Load()
	if l == nil {
		return
	}
	hash := v.table.hashOf(string(queue))
	v.table.mu.Lock()
	defer v.table.mu.Unlock()
	q, _ := l.find(string(queue), hash)
	if q.row == nil {
		return
	}
	if index, found := l.indexOf(&q); found && v.at(index) != nil {
		read(v.at(index))
	}
}

// Empty implements view.Memory.
func (v *Values[T]) Empty() bool { return v.layer.Load() == nil }

// Encode implements view.Memory.
func (v *Values[T]) Encode(w *view.Writer) error {
	s := v.table.list(v.layer.Load())
	indexes := s.inOrder()
	out := view.NewTableWriter(w, v.table.hash)
	for i, index := range indexes {
		cpu.PrefetchValue(&s.numbers[indexes[min(i+2*ahead, len(indexes)-1)]])
		soon := indexes[min(i+ahead, len(indexes)-1)]
		cpu.PrefetchValue(s.at(soon))
		cpu.PrefetchValue(v.at(soon))
		value := v.at(index)
		if value == nil {
			continue
		}
		if err := v.encode(w, &v.Arena, value); err != nil {
			return err
		}
		r := s.at(index)
		out.EndRow(s.nameOf(r), r.hash)
	}
	return out.Finish()
}

// AppendKeys implements view.Sorted. It lists every queue that has had a place in the layer.
func (v *Values[T]) AppendKeys(keys []string, prefix, from string, limit int) []string {
	l := v.layer.Load()
	if l == nil {
		return keys
	}
	s := v.table.list(l)
	for _, run := range s.sorted {
		i, _ := slices.BinarySearchFunc(run, from, func(index uint32, key string) int {
			return strings.Compare(s.name(index), key)
		})
		for end := min(i+limit, len(run)); i < end && strings.HasPrefix(s.name(run[i]), prefix); i++ {
			keys = append(keys, strings.Clone(s.name(run[i]))) // A caller that kept the name would keep its block.
		}
	}
	return keys
}
