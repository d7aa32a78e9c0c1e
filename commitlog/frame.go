package commitlog

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"

	"github.com/braidlog/braid/internal/base/cpu"
)

// Every record starts with a frame, little-endian:
//
//	0         4      8       10     11       12     16          24
//	| CRC-32C | size | check | kind | fields | lag  | stored at |
//
// The CRC covers the record from byte 4 to its end. The check covers the size alone, so that a
// search for the next record need not checksum megabytes at each byte that might start one. Both
// are salted with the store's identity and the record's position: a record is valid only in the
// place where it was written. The lag is how far before the record the log's durable mark stood.
const (
	frameBytes = 24

	// maxRecordBytes bounds a record, and so what a bad size can make a reader allocate.
	maxRecordBytes = 18 << 20

	endsBatch      = 0x80 // set in the kind byte of a batch's last record
	keyIsDedupeKey = 0x40 // set in the kind byte for Record.KeyIsDedupeKey
	hasExpiry      = 0x20 // set in the kind byte if Record.Expires follows the envelope
	unknownLag     = math.MaxUint32
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A salt is the store's identity, folded for use in checksums.
type salt uint64

func saltOf(id StoreID) salt {
	low, high := id.Halves()
	return salt(low ^ high)
}

// at mixes the salt with a position and a size. The low 32 bits seed the CRC, and the high 16 are
// the check.
func (s salt) at(p Position, size uint32) uint64 {
	const odd1, odd2 = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	high, low := bits.Mul64(uint64(s)^uint64(p), odd1)
	high, low = bits.Mul64(high^low^uint64(size), odd2)
	return high ^ low
}

func kindOf(kindByte byte) Kind { return Kind(kindByte &^ (endsBatch | keyIsDedupeKey | hasExpiry)) }

// kindByte returns the record's kind with its flags, as it is stored.
func (r *Record) kindByte() byte {
	b := byte(r.Kind)
	if r.KeyIsDedupeKey {
		b |= keyIsDedupeKey
	}
	if r.Expires != 0 {
		b |= hasExpiry
	}
	return b
}

// A frame is a record's bytes, from its first on.
type frame []byte

func (f frame) kind() Kind      { return kindOf(f[10]) }
func (f frame) endsBatch() bool { return f[10]&endsBatch != 0 }
func (f frame) storedAt() Stamp { return Stamp(le.Uint64(f[16:])) }

// durable returns a position up to which the log was durable before the record at p was written.
func (f frame) durable(p Position) Position {
	if lag := le.Uint32(f[12:]); lag != unknownLag {
		return p - Position(lag)
	}
	return 0
}

// size returns the size of the record at p, if f holds a frame that passes the check.
func (f frame) size(s salt, p Position) (size int, ok bool) {
	if len(f) < frameBytes {
		return 0, false
	}
	n := le.Uint32(f[4:])
	if n < frameBytes || n > maxRecordBytes || le.Uint16(f[8:]) != uint16(s.at(p, n)>>48) {
		return 0, false
	}
	return int(n), true
}

// intact reports whether f is exactly the record that was written at p.
func (f frame) intact(s salt, p Position) bool {
	return len(f) >= frameBytes && le.Uint32(f) == f.checksum(s, p)
}

func (f frame) checksum(s salt, p Position) uint32 {
	return cpu.CRC32C(uint32(s.at(p, uint32(len(f)))), f[4:])
}

// finish fills in the frame of r, whose fields already follow it in f.
func (f frame) finish(s salt, r *Record, durable Position, last bool) {
	le.PutUint32(f[4:], r.Size)
	le.PutUint16(f[8:], uint16(s.at(r.Position, r.Size)>>48))
	f[10] = r.kindByte()
	f[11] = r.fields()
	if last {
		f[10] |= endsBatch
	}
	le.PutUint32(f[12:], uint32(min(r.Position-durable, unknownLag)))
	le.PutUint64(f[16:], uint64(r.StoredAt))
	le.PutUint32(f, f.checksum(s, r.Position))
}
