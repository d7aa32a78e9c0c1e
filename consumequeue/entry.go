package consumequeue

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

const (
	maxSizeBits = 25
	tagBits     = 12
)

// A layout gives the widths of an extent's entries, which lie side by side without padding. From its lowest bit, an
// entry is:
//
//	| position less the base | the key is the dedupe key, 1 bit | size | tag hash |
//
// All that follows the position is the entry's rest.
type layout struct {
	base                            commitlog.Position
	positionBits, sizeBits, tagBits uint8
}

func (l *layout) restBits() uint   { return 1 + uint(l.sizeBits) + uint(l.tagBits) }
func (l *layout) entryBits() int64 { return int64(l.positionBits) + int64(l.restBits()) }

func (l *layout) restOf(keyIsDedupeKey bool, size uint32, tag tagHash) uint64 {
	rest := (uint64(tag)<<(l.sizeBits%64) | uint64(size)) << 1
	if keyIsDedupeKey {
		rest |= 1
	}
	return rest
}

func flagOf(rest uint64) bool               { return rest&1 != 0 }
func (l *layout) sizeOf(rest uint64) uint32 { return uint32(rest>>1) & (1<<(l.sizeBits%32) - 1) }
func (l *layout) tagOf(rest uint64) tagHash { return tagHash(rest >> 1 >> (l.sizeBits % 64)) }

// A window is some entries of an extent that have been checked.
type window struct {
	layout
	bytes  []byte
	origin int64 // the bit of those at which the extent's first entry would start
	stride int64
}

func (w *window) position(index int64) commitlog.Position {
	return w.base + commitlog.Position(view.Bits(w.bytes, uint(w.origin+index*w.stride), uint(w.positionBits)))
}

func (w *window) rest(index int64) uint64 {
	return view.Bits(w.bytes, uint(w.origin+index*w.stride)+uint(w.positionBits), w.restBits())
}
