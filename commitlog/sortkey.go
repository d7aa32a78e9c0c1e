package commitlog

import (
	"unsafe"

	"github.com/dchest/siphash"
)

// A sortKey stands for a queue in the order of a sorted segment. It is the top of the keyed hash of the queue's name,
// under a bit that puts the store's own queues first. Queues that share a key are interleaved, which costs only space.
type sortKey uint32

const firstUserKey sortKey = 1 << 31

func (d *directory) sortKeyOf(queue QueueName) sortKey {
	k0, k1 := d.id.Halves()
	key := sortKey(siphash.Hash(k0, k1, unsafe.Slice(unsafe.StringData(string(queue)), len(queue))) >> 33)
	if queue.Internal() {
		return key
	}
	return firstUserKey | key
}

// A rank is a record's place in the order of a sorted segment.
type rank struct {
	key      sortKey
	position Position
}

const rankBytes = 12

func (r rank) before(other rank) bool {
	return r.key < other.key || r.key == other.key && r.position < other.position
}

func (r rank) appendTo(b []byte) []byte {
	return le.AppendUint64(le.AppendUint32(b, uint32(r.key)), uint64(r.position))
}

func rankOf(b []byte) rank { return rank{sortKey(le.Uint32(b)), Position(le.Uint64(b[4:]))} }

// A keyCache remembers the sort key of the last queue, since records of one queue mostly come together.
type keyCache struct {
	queue QueueName
	key   sortKey
	known bool
}

func (c *keyCache) keyOf(d *directory, queue QueueName) sortKey {
	if !c.known || c.queue != queue {
		*c = keyCache{queue, d.sortKeyOf(queue), true}
	}
	return c.key
}
