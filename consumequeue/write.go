package consumequeue

import (
	"encoding/binary"
	"math/bits"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// An extentWriter streams one extent. Its user sets the layout before the first entry, and the rest before finish.
type extentWriter struct {
	layout
	w     *view.Writer
	bits  view.BitWriter
	first commitlog.Offset
	count int64
	jumps jumpList
}

// span makes the entries wide enough for the positions first..last. It does without a base if that is shorter.
func (x *extentWriter) span(first, last commitlog.Position) {
	x.base = first
	x.positionBits = uint8(bits.Len64(uint64(last - first)))
	if bits.Len64(uint64(last)) == int(x.positionBits) {
		x.base = 0
	}
}

// put adds an entry, whose rest is in another layout.
func (x *extentWriter) put(position commitlog.Position, rest uint64, from *layout) {
	x.bits.Put(x.w, uint64(position-x.base), uint(x.positionBits))
	x.bits.Put(x.w, x.restOf(flagOf(rest), from.sizeOf(rest), from.tagOf(rest)), x.restBits())
}

// finish writes all that follows the entries.
func (x *extentWriter) finish(next commitlog.Offset) {
	x.bits.Flush(x.w)
	offsetBits := x.jumps.put(x.w, x.first, x.count)
	if x.count == 0 {
		x.first = next
	}
	flags := x.sizeBits
	if x.tagBits != 0 {
		flags |= flagTagged
	}
	irregular := x.jumps.count > 0 || next != x.first+commitlog.Offset(x.count)
	if irregular {
		flags |= flagIrregular
	}
	b := append(make([]byte, 0, maxHeaderBytes), x.positionBits, flags)
	b = binary.AppendUvarint(b, uint64(x.base))
	b = binary.AppendUvarint(b, uint64(x.count))
	b = binary.AppendUvarint(b, uint64(x.first))
	if irregular {
		b = binary.AppendUvarint(b, uint64(next))
		b = binary.AppendUvarint(b, uint64(x.jumps.count))
		b = binary.AppendUvarint(b, uint64(offsetBits))
	}
	x.w.Put(append(b, byte(len(b))))
}
