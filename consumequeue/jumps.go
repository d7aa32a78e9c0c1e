package consumequeue

import (
	"encoding/binary"
	"math/bits"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A jump says that the entry at an index has an offset which does not follow that of the entry before.
type jump struct {
	offset commitlog.Offset
	index  int64
}

// jumps is an extent's jumps in order, side by side without padding. From its lowest bit, a jump is:
//
//	| offset less the extent's first | index |
type jumps struct {
	section               view.Section
	count                 int64
	offsetBits, indexBits uint8
}

func (js *jumps) width() int64 { return int64(js.offsetBits) + int64(js.indexBits) }

// jump returns the nth jump.
func (e *extent) jump(n int64) (jump, error) {
	js := &e.jumps
	b, at, err := js.section.ReadBits(n*js.width(), js.width())
	if err != nil {
		return jump{}, err
	}
	distance := view.Bits(b, at, uint(js.offsetBits))
	index := view.Bits(b, at+uint(js.offsetBits), uint(js.indexBits))
	return jump{e.first + commitlog.Offset(distance), int64(index)}, nil
}

// runBefore returns the run that ends at the first jump for which past is true, or the last run.
func (e *extent) runBefore(past func(jump) bool) (run, error) {
	low, high := int64(0), e.jumps.count
	for low < high {
		middle := low + (high-low)/2
		j, err := e.jump(middle)
		if err != nil {
			return run{}, err
		}
		if past(j) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return e.run(low)
}

// A jumpList gathers the jumps of an extent that is being written, until their widths are known. It keeps their
// differences as varints, since a compacted queue may have a jump for each entry.
type jumpList struct {
	differences []byte
	count       int64
	last        jump
}

func (l *jumpList) add(j jump) {
	l.differences = binary.AppendUvarint(l.differences, uint64(j.offset-l.last.offset))
	l.differences = binary.AppendUvarint(l.differences, uint64(j.index-l.last.index))
	l.last = j
	l.count++
}

// put writes the jumps of an extent with a first offset and so many entries, and returns the width of their offsets.
func (l *jumpList) put(w *view.Writer, first commitlog.Offset, entries int64) (offsetBits int) {
	if l.count == 0 {
		return 0
	}
	offsetBits = bits.Len64(uint64(l.last.offset - first))
	var out view.BitWriter
	var offset, index uint64
	for b := l.differences; len(b) > 0; {
		offsetStep, n := binary.Uvarint(b)
		indexStep, m := binary.Uvarint(b[n:])
		b = b[n+m:]
		offset += offsetStep
		index += indexStep
		out.Put(w, offset-uint64(first), uint(offsetBits))
		out.Put(w, index, uint(indexBitsOf(entries)))
	}
	out.Flush(w)
	return offsetBits
}

func indexBitsOf(entries int64) uint8 { return uint8(bits.Len64(uint64(entries))) }
