package commitlog

import "sync/atomic"

// A Cache keeps copies of what had to be read from the disk: the records of plain and packed segments, and the blocks
// of sorted ones. It may forget any of them. A copy is checked each time that it is used, as the file's bytes are.
type Cache interface {
	// Get returns the bytes that were put under a key.
	Get(key CacheKey) ([]byte, bool)
	// Has reports whether Get would find a key, without counting as a use.
	Has(key CacheKey) bool
	// Put gives it some bytes, which will not change.
	Put(key CacheKey, b []byte)
	// Offer is Put for bytes that are only lent, and that are worth keeping only if they are soon offered again. The
	// copy has at least their spare capacity.
	Offer(key CacheKey, b []byte)
}

// A CacheKey names a record by its position, or a block by its file and its number. A rewritten file has a new serial
// number, so nothing that a rewrite has removed can be reached in the cache.
type CacheKey uint64

func recordKey(p Position) CacheKey { return CacheKey(p) }

// A fileSerial tells a listed file from all others that this process has listed.
type fileSerial uint64

var lastFileSerial atomic.Uint64

func newFileSerial() fileSerial { return fileSerial(lastFileSerial.Add(1)) }

func (s fileSerial) blockKey(number int64) CacheKey {
	return CacheKey(positionLimit) + CacheKey(s)<<blockNumberBits + CacheKey(number)
}
