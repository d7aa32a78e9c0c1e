package queuetable

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/braidlog/braid/internal/base/cpu"
)

const (
	keyBytes = 8
	// fewItems is how many are sorted faster by comparing than by their digits.
	fewItems = 128
	// ahead is how many rows are asked of memory before they are needed. They lie in the order of their arrival.
	ahead = 8
)

// An item is a queue with keyBytes of its name, so that sorting need not look for the name at each step.
type item struct {
	key    uint64
	index  uint32
	length uint32 // of the name
}

// sortFrom returns the indexes from one on, in the order of their names.
func (s *listing) sortFrom(first int) []uint32 {
	items := make([]item, len(s.numbers)-first)
	for i := range items {
		items[i].index = uint32(first + i)
	}
	var spare []item
	if len(items) > fewItems {
		spare = make([]item, len(items))
	}
	s.sort(items, spare, 0)
	indexes := make([]uint32, len(items))
	for i := range items {
		indexes[i] = items[i].index
	}
	return indexes
}

// sort orders items whose names agree in their first bytes, up to a depth.
func (s *listing) sort(items, spare []item, depth int) {
	longest := 0
	for i := range items {
		cpu.PrefetchValue(s.at(items[min(i+ahead, len(items)-1)].index))
		name := s.name(items[i].index)
		var key [keyBytes]byte
		copy(key[:], name[min(depth, len(name)):])
		items[i].key = binary.BigEndian.Uint64(key[:])
		items[i].length = uint32(len(name))
		longest = max(longest, len(name))
	}
	if longest <= depth { // They differ only in how many zero bytes they end in.
		slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.length, b.length) })
		return
	}
	sortByKey(items, spare)
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].key == items[0].key {
			n++
		}
		if n > 1 {
			s.sort(items[:n], spare, depth+keyBytes)
		}
		items = items[n:]
	}
}

// sortByKey is a radix sort, which passes over the bytes in which all keys agree.
func sortByKey(items, spare []item) {
	if len(items) <= fewItems {
		slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.key, b.key) })
		return
	}
	var varying uint64
	for i := range items {
		varying |= items[i].key ^ items[0].key
	}
	from, to := items, spare[:len(items)]
	for shift := 0; shift < 8*keyBytes; shift += 8 {
		if byte(varying>>shift) != 0 {
			distribute(to, from, shift)
			from, to = to, from
		}
	}
	copy(items, from)
}

// distribute copies items in the order of one byte of their keys, and keeps the order of those that agree in it.
func distribute(to, from []item, shift int) {
	var starts [256]uint32
	for i := range from {
		starts[byte(from[i].key>>shift)]++
	}
	var total uint32
	for digit, n := range starts {
		starts[digit] = total
		total += n
	}
	for _, it := range from {
		start := &starts[byte(it.key>>shift)]
		to[*start] = it
		*start++
	}
}
