// Package recordcache keeps records, and blocks of them, that had to be read from the disk, under a budget of bytes.
//
// The page cache spends 4 KiB to keep a record of 200 bytes, and loses it to any large scan. This
// cache keeps the record or its block alone, and prefers those that are read often. It holds immutable copies, so
// it can only ever be right or empty.
package recordcache

import (
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/braidlog/braid/commitlog"
)

const (
	typicalRecordBytes = 256
	countersPerRecord  = 10 // as ristretto advises
	maxCounters        = 1 << 26
	// largestShare keeps one record from evicting more than this fraction of the others.
	largestShare = 16
	// ttlSweepSeconds all but stops a ticker that has nothing to do, since no item has a TTL.
	ttlSweepSeconds = 365 * 24 * 60 * 60
	// recentOffers is how many of the last blocks that came from the disk are remembered.
	recentOffers = 4096
)

type records = ristretto.Cache[uint64, []byte]

// A Cache implements commitlog.Cache. It costs nothing until the first cold read.
type Cache struct {
	budget       int64
	hits, misses atomic.Int64
	started      atomic.Bool
	offered      [recentOffers]atomic.Uint64 // keys, by their hashes

	mu      sync.RWMutex // ristretto panics if Set races Close
	records *records
	closed  bool
}

// New returns a cache that keeps at most budget bytes of records, and none if that is zero. Ristretto's
// counters of frequency come on top.
func New(budget int64) *Cache { return &Cache{budget: budget} }

// scatter is a bijection. Ristretto uses integer keys as their own hashes, and these are far
// from uniform.
func scatter(key uint64) (hash, conflict uint64) {
	key *= 0x9e3779b97f4a7c15
	return key ^ key>>32, 0
}

// Get implements commitlog.Cache.
func (c *Cache) Get(key commitlog.CacheKey) ([]byte, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	record, found := c.records.Get(uint64(key)) // a nil cache is an empty one
	if found {
		c.hits.Add(1)
	}
	return record, found
}

// Has implements commitlog.Cache.
func (c *Cache) Has(key commitlog.CacheKey) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	_, found := c.records.GetTTL(uint64(key))
	return found
}

// Put implements commitlog.Cache.
func (c *Cache) Put(key commitlog.CacheKey, record []byte) {
	c.misses.Add(1)
	if !c.started.Swap(true) {
		c.start()
	}
	if cost := int64(cap(record)); cost <= c.budget/largestShare {
		c.mu.RLock()
		defer c.mu.RUnlock()
		c.records.Set(uint64(key), record, cost)
	}
}

// Offer implements commitlog.Cache. A block is not much smaller than a page, and the heap takes its memory from the
// page cache. So the cache keeps only a block that the page cache has lost soon after its last read.
func (c *Cache) Offer(key commitlog.CacheKey, block []byte) {
	hash, _ := scatter(uint64(key))
	if c.offered[hash%recentOffers].Swap(uint64(key)) != uint64(key) {
		c.misses.Add(1)
		return
	}
	c.Put(key, append(make([]byte, 0, cap(block)), block...))
}

func (c *Cache) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.budget <= 0 || c.records != nil {
		return
	}
	// NewCache fails only for sizes that are not positive.
	c.records, _ = ristretto.NewCache(&ristretto.Config[uint64, []byte]{
		MaxCost:                c.budget,
		NumCounters:            min(c.budget/typicalRecordBytes+1, maxCounters/countersPerRecord) * countersPerRecord,
		BufferItems:            64,
		KeyToHash:              scatter,
		TtlTickerDurationInSec: ttlSweepSeconds,
	})
}

// Stats returns how many reads the cache has served, how many went to the disk, and the bytes that
// it holds.
func (c *Cache) Stats() (hits, misses, bytes int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.hits.Load(), c.misses.Load(), c.records.MaxCost() - c.records.RemainingCost()
}

// Clear empties the cache.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Close()
	c.records = nil
	c.started.Store(false)
}

// Close empties the cache for good, and stops its goroutines.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Close()
	c.records = nil
	c.closed = true
}
