package stores

import (
	"encoding/binary"

	"github.com/braidlog/braid/bench/internal/harness"
)

// A keySpace is one of the three key spaces that stand for Braid's log and views in a store
// of ordered keys. Every key is
//
//	index (1) | length of topic, 0 and name (1) | topic | 0 | name | number (8)
//
// with the number big-endian, so that the entries of a name lie together and in order.
//
//	index      name   number             value
//	byOffset   queue  offset             time (8) | key length (uvarint) | key | body
//	byKey      key    ^sequence number   offset (8) | queue
//	byTime     queue  time               offset (8)
//
// The sequence number keeps every version of a key, newest first.
type keySpace byte

const (
	byOffset keySpace = iota + 1
	byKey
	byTime
)

const (
	headBytes   = 2
	numberBytes = 8
)

func appendIndexKey[Name string | []byte](b []byte, index keySpace, name Name, number uint64) []byte {
	b = append(b, byte(index), byte(len(harness.Topic)+1+len(name)))
	b = append(b, harness.Topic+"\x00"...)
	b = append(b, name...)
	return binary.BigEndian.AppendUint64(b, number)
}

func appendValue(b []byte, m harness.Message) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(m.UnixNanos))
	b = binary.AppendUvarint(b, uint64(len(m.Key)))
	return append(append(b, m.Key...), m.Body...)
}

// decodeValue returns a record that points into the value of a byOffset entry.
func decodeValue(key, value []byte) harness.Record {
	keyLength, n := binary.Uvarint(value[numberBytes:])
	content := value[numberBytes+n:]
	return harness.Record{
		Offset:    int64(binary.BigEndian.Uint64(key[len(key)-numberBytes:])),
		UnixNanos: int64(binary.BigEndian.Uint64(value)),
		Key:       content[:keyLength:keyLength],
		Body:      content[keyLength:],
	}
}

// valueBytes is the length of what appendValue adds, for a key of under 128 bytes.
func valueBytes(m harness.Message) int { return numberBytes + 1 + len(m.Key) + len(m.Body) }

// copyChunkBytes lets many copies share one allocation, as they do in Braid.
const copyChunkBytes = 32 << 10

// A copier cuts small slices from larger allocations.
type copier struct {
	spare []byte
	page  []byte // serves one page after another
}

// reserve returns an empty slice with room for n bytes.
func (c *copier) reserve(n int) []byte {
	if len(c.spare) < n {
		c.spare = make([]byte, max(n, copyChunkBytes))
	}
	room := c.spare[:0:n]
	c.spare = c.spare[n:]
	return room
}

func (c *copier) clone(b []byte) []byte { return append(c.reserve(len(b)), b...) }

// beginPage has the next copies overwrite those of the last page, until endPage is called with its result.
func (c *copier) beginPage() (spare []byte) {
	if c.page == nil {
		c.page = make([]byte, copyChunkBytes)
	}
	spare = c.spare
	c.spare = c.page
	return spare
}

func (c *copier) endPage(spare []byte) { c.spare = spare }

// A sequencer numbers the messages of a peer. It is in memory only, and is not recovered at open.
type sequencer struct {
	tails    []tail
	sequence uint64 // of the last message
}

// A tail is the end of a queue.
type tail struct {
	nextOffset      int64
	latestUnixNanos int64
}

func newSequencer(c harness.StoreConfig) sequencer {
	return sequencer{tails: make([]tail, len(c.Queues))}
}

// next gives a message its offset. Only a message later than all before it in its queue can be the
// answer to a seek, so only such a one needs a time entry. With one writer, every message is.
func (t *sequencer) next(m harness.Message) (offset int64, latest bool) {
	end := &t.tails[m.Queue]
	offset, latest = end.nextOffset, m.UnixNanos > end.latestUnixNanos
	*end = tail{offset + 1, max(m.UnixNanos, end.latestUnixNanos)}
	t.sequence++
	return offset, latest
}
