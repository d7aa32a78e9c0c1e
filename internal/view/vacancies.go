package view

import (
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// A range is remembered if it spares a listing minVacantRows. If there are more than maxVacancies, all are
	// forgotten.
	minVacantRows = 32
	maxVacancies  = 4096
)

// Vacancies remembers ranges of a view's keys in which nothing is alive. The rows of deleted queues and cursors stay
// until their records have left the log, and a listing steps over each of them only once.
//
// The zero value knows none. It is safe for concurrent use.
type Vacancies struct {
	inUse atomic.Bool // until it is, Occupy takes no lock

	mu       sync.Mutex
	ranges   []keyRange  // ascending, and apart
	searches []*keyRange // under way, each up to the first key that has been occupied since it began
}

// A keyRange is the keys from one up to, but without, another.
type keyRange struct{ from, to string }

// A Listing is how Vacancies goes through the keys with a prefix.
type Listing struct {
	Prefix string
	// Page is FirstKeys for the prefix.
	Page func(from string, limit int) (keys []string, next string, err error)
	// Alive reports whether a key is alive by all that has been applied.
	Alive func(key string) (bool, error)
}

// pastPrefix returns a key that sorts after all with a prefix, and at or before any later one. Keys start with a name,
// which is UTF-8 and so has no byte 0xff.
func pastPrefix(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return "\xff"
}

// firstEndingPast returns the index of the first range that ends past a key. The caller holds mu.
func (v *Vacancies) firstEndingPast(key string) int {
	return sort.Search(len(v.ranges), func(i int) bool { return v.ranges[i].to > key })
}

// Occupy notes that a key is alive. It is called once the view's layers say so, and before queries may see that.
func (v *Vacancies) Occupy(key string) {
	if v.inUse.Load() {
		v.occupy(key)
	}
}

func (v *Vacancies) occupy(key string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.searches {
		if s.from <= key && key < s.to {
			s.to = strings.Clone(key)
		}
	}
	if i := v.firstEndingPast(key); i < len(v.ranges) && v.ranges[i].from <= key {
		old := v.ranges[i]
		v.replace(i, i+1, keyRange{old.from, strings.Clone(key)}, keyRange{key + "\x00", old.to})
	}
}

// replace puts some ranges in place of those at from..to-1. The caller holds mu.
func (v *Vacancies) replace(from, to int, with ...keyRange) {
	with = slices.DeleteFunc(with, func(r keyRange) bool { return r.from >= r.to })
	v.ranges = slices.Replace(v.ranges, from, to, with...)
	if len(v.ranges) > maxVacancies {
		v.ranges = nil
	}
}

// Skip returns the end of the vacant range that holds a key, or else the key.
func (v *Vacancies) Skip(key string) string {
	if !v.inUse.Load() {
		return key
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if i := v.firstEndingPast(key); i < len(v.ranges) && v.ranges[i].from <= key {
		return v.ranges[i].to
	}
	return key
}

// Search returns a listing's first key from one on that is alive, or else a key past them all. It remembers the range.
func (v *Vacancies) Search(l Listing, from string) (string, error) {
	from = max(from, l.Prefix)
	vacant := v.beginSearch(keyRange{from, pastPrefix(l.Prefix)})
	alive, passed, err := v.firstAlive(l, from)
	v.endSearch(vacant, alive, err == nil && passed >= minVacantRows)
	return alive, err
}

// firstAlive also returns at least how many rows lie on the way.
func (v *Vacancies) firstAlive(l Listing, from string) (_ string, passed int, _ error) {
	const mostKeys = 256
	for limit := 2; from != ""; limit = min(2*limit, mostKeys) {
		if end := v.Skip(from); end != from {
			from, limit = end, 2
			passed += minVacantRows
		}
		keys, next, err := l.Page(from, limit)
		if err != nil {
			return "", 0, err
		}
		for _, key := range keys {
			alive, err := l.Alive(key)
			if err != nil || alive {
				return key, passed, err
			}
			passed++
		}
		from = next
	}
	return pastPrefix(l.Prefix), passed, nil
}

func (v *Vacancies) beginSearch(r keyRange) *keyRange {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.searches = append(v.searches, &r)
	v.inUse.Store(true)
	return &r
}

func (v *Vacancies) endSearch(s *keyRange, alive string, remember bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.searches = slices.DeleteFunc(v.searches, func(other *keyRange) bool { return other == s })
	if found := (keyRange{s.from, min(s.to, alive)}); remember && found.from < found.to {
		v.add(found)
	}
	v.inUse.Store(len(v.ranges)+len(v.searches) > 0)
}

// add adds a range, and joins it with those that it meets. The caller holds mu.
func (v *Vacancies) add(r keyRange) {
	first := sort.Search(len(v.ranges), func(i int) bool { return v.ranges[i].to >= r.from })
	end := sort.Search(len(v.ranges), func(i int) bool { return v.ranges[i].from > r.to })
	if first < end {
		r = keyRange{min(r.from, v.ranges[first].from), max(r.to, v.ranges[end-1].to)}
	}
	v.replace(first, end, r)
}

// Forget forgets all ranges, and the names at their ends.
func (v *Vacancies) Forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ranges = nil
	v.inUse.Store(len(v.searches) > 0)
}
