package view

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// A Key is what a query looks for in one table after another. It is hashed only if one of them has to be searched.
type Key struct {
	text   string
	hash   Hash
	sum    uint64
	hashed bool
}

// Key returns the Key of a text.
func (h Hash) Key(text string) Key { return Key{text: text, hash: h} }

// In returns the key's value in the first of some tables. The query may go on to the others, so if it comes to a
// search, that starts to bring in what theirs will need.
func (k *Key) In(tables []*Table) (value Section, found bool, err error) {
	t := tables[0]
	recent := &t.recent[RecentSlot(k.text)]
	if r := recent.Load(); r != nil && r.key == k.text {
		return r.value, true, nil
	}
	if !k.hashed {
		k.sum = k.hash.OfString(k.text)
		k.hashed = true
		for _, other := range tables[1:] {
			other.touch(k.sum)
		}
	}
	value, found, err = t.Get(k.text, k.sum)
	if found && value.Len() >= busyValueBytes && rand.Uint32()%rememberOdds == 0 {
		recent.Store(&recentRow{strings.Clone(k.text), value})
	}
	return value, found, err
}

// A table remembers where the values of a few busy queues lie, which are checked as ever when they are read. That takes
// an allocation, so only one search in rememberOdds does it.
const (
	busyValueBytes = 4 << 10
	rememberOdds   = 32
)

type recentRow struct {
	key   string
	value Section
}

type recentRows [RecentSlots]atomic.Pointer[recentRow]
