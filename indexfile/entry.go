package indexfile

import (
	"encoding/binary"
	"math"

	"github.com/braidlog/braid/commitlog"
)

// An entry says that a record carries a key.
type entry struct {
	word     word
	position commitlog.Position
	second   uint32 // of the message's time, held to the years 1970 to 2106
	dedupe   bool   // the key is the record's Key, and its dedupe key
}

// A word has a group in its top bits, and the top of the hash of the queue in its lowest.
type word uint64

// A group is what all entries of one key share, whatever their queues: the top of the hash of topic and key, and then a
// bit for a lookup key.
type group uint64

const (
	groupBits = 38
	queueBits = 20

	queueMask word = 1<<queueBits - 1
	lookupBit word = 1 << (64 - groupBits)
	// oneQueueBit is set only in a Fingerprint.
	oneQueueBit word = 1 << queueBits
)

// A Fingerprint is the word that a query looks for. It has lookupBit if the query matches lookup keys as well as keys,
// and oneQueueBit unless it looks in a whole topic.
type Fingerprint word

func (f Fingerprint) matchesLookupKeys() bool { return word(f)&lookupBit != 0 }

// probe returns the probe for up to limit keys at the positions from..below-1.
func (f Fingerprint) probe(from, below commitlog.Position, limit int) probe {
	return probe{
		word: word(f) &^ (lookupBit | oneQueueBit), oneQueue: word(f)&oneQueueBit != 0,
		from: from, below: below, last: math.MaxUint32, limit: limit,
	}
}

var le = binary.LittleEndian

func keyWord(hash uint64) word   { return word(hash) &^ (2*lookupBit - 1) }
func queueWord(hash uint64) word { return word(hash >> (64 - queueBits)) }

func (w word) group() group { return group(w >> (64 - groupBits)) }
func (g group) word() word  { return word(g) << (64 - groupBits) }

func (w word) queueHash() uint16 { return uint16(w & queueMask >> (queueBits - 16)) }

func secondOf(t commitlog.Time) uint32 { return uint32(min(max(t.Sec, 0), math.MaxUint32)) }

// A probe is a Query in the terms of entries, for keys or for lookup keys.
type probe struct {
	word        word
	oneQueue    bool
	dedupeOnly  bool
	from, below commitlog.Position
	first, last uint32 // seconds
	limit       int
}

// take appends an entry of the probe's group, if the rest of it matches too.
// Entries come newest first, so a message that repeats a lookup key repeats the last position.
func (p *probe) take(e *entry, dst []Hit) []Hit {
	matches := e.position >= p.from && e.position < p.below && e.second >= p.first && e.second <= p.last &&
		(e.dedupe || !p.dedupeOnly) && (!p.oneQueue || e.word == p.word)
	if matches && (len(dst) == 0 || dst[len(dst)-1].Position != e.position) {
		dst = append(dst, Hit{Position: e.position, QueueHash: e.word.queueHash()})
	}
	return dst
}
