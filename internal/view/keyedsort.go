package view

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// A keySorter sorts the keys of a Keyed layer, as far as somebody has asked for them.
type keySorter struct {
	mu     sync.Mutex
	sorted sortedKeys
	placed uint32 // how many rows are in those
}

// upTo returns the keys of at least the first so many rows.
func (o *keySorter) upTo(count uint32, keyOf func(row uint32) *string) sortedKeys {
	o.mu.Lock()
	defer o.mu.Unlock()
	fresh := make([]sortedKey, 0, max(count, o.placed)-o.placed)
	for ; o.placed < count; o.placed++ {
		fresh = append(fresh, sortable(keyOf(o.placed), o.placed))
	}
	o.sorted.runs = AddRun(o.sorted.runs, fresh, compareKeys)
	return o.sorted
}

// A sortedKey carries the start of its key, so that most comparisons need not look for the rest.
type sortedKey struct {
	start [2]uint64
	key   *string
	row   uint32
}

func sortable(key *string, row uint32) sortedKey {
	var start [16]byte
	copy(start[:], *key)
	return sortedKey{[2]uint64{binary.BigEndian.Uint64(start[:]), binary.BigEndian.Uint64(start[8:])}, key, row}
}

func compareKeys(a, b sortedKey) int {
	switch {
	case a.start[0] != b.start[0]:
		return cmp.Compare(a.start[0], b.start[0])
	case a.start[1] != b.start[1]:
		return cmp.Compare(a.start[1], b.start[1])
	}
	return strings.Compare(*a.key, *b.key)
}

// sortedKeys are a layer's keys at one time. They never change.
type sortedKeys struct{ runs Runs[sortedKey] }

func (s sortedKeys) merged() []sortedKey { return MergeRuns(s.runs, compareKeys) }

// appendFrom appends up to limit keys from each run, as Sorted's AppendKeys does.
func (s sortedKeys) appendFrom(keys []string, prefix, from string, limit int) []string {
	for _, run := range s.runs {
		i, _ := slices.BinarySearchFunc(run, from, func(k sortedKey, key string) int { return strings.Compare(*k.key, key) })
		for end := min(i+limit, len(run)); i < end && strings.HasPrefix(*run[i].key, prefix); i++ {
			keys = append(keys, *run[i].key)
		}
	}
	return keys
}
