package indexfile

import (
	"encoding/binary"
	"math"

	"github.com/braidlog/braid/commitlog"
)

// An entry says that a record carries a key:
//
//	| word u64 | position u64 | second u32 |
//
// The word is, from its top: 38 bits of the hash of topic and key, a bit for a lookup key, a bit
// for a copy (see file.go), and 24 bits of the hash of the queue. The second is the message's time,
// held to the years 1970 to 2106.
const entryBytes = 20

type entry struct {
	word     word
	position commitlog.Position
	second   uint32
	dedupe   bool
}

type word uint64

const (
	queueMask word = 1<<24 - 1
	copyBit   word = 1 << 24
	lookupBit word = 1 << 25
)

var le = binary.LittleEndian

func keyBits(hash uint64) word   { return word(hash) &^ (lookupBit | copyBit | queueMask) }
func queueBits(hash uint64) word { return word(hash >> 40) }

// group returns what all entries of one key share, whatever their queues.
func (w word) group() word { return w &^ queueMask }

func secondOf(t commitlog.Time) uint32 { return uint32(min(max(t.Sec, 0), math.MaxUint32)) }

func entryOf(b []byte) entry {
	return entry{word(le.Uint64(b)), commitlog.Position(le.Uint64(b[8:]) & math.MaxInt64), le.Uint32(b[16:]), int64(le.Uint64(b[8:])) < 0}
}

func (e entry) appendTo(b []byte) []byte {
	if e.dedupe {
		e.position |= math.MinInt64
	}
	return le.AppendUint32(le.AppendUint64(le.AppendUint64(b, uint64(e.word)), uint64(e.position)), e.second)
}

// A probe is a Query in the terms of entries, for keys or for lookup keys.
type probe struct {
	word        word
	oneQueue    bool
	dedupeOnly  bool
	below       commitlog.Position
	first, last uint32 // seconds
	limit       int
}

// take appends the position of an entry in the probe's group, if the rest of it matches too.
// Entries come newest first, so a message that repeats a lookup key repeats the last position.
func (p *probe) take(e entry, dst []Hit) []Hit {
	matches := e.position < p.below && e.second >= p.first && e.second <= p.last && (e.dedupe || !p.dedupeOnly) &&
		(!p.oneQueue || (e.word^p.word)&queueMask == 0)
	if matches && (len(dst) == 0 || dst[len(dst)-1].Position != e.position) {
		dst = append(dst, Hit{e.position, uint16(e.word & queueMask >> 8)})
	}
	return dst
}
