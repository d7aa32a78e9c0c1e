package consumequeue

import (
	"encoding/binary"
	"log/slog"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// An extent is a queue's entries in one layer, by ascending offset and position:
//
//	| entry ... | jump ... | header | header's length u8 |
//
//	header: | position bits u8 | size bits and flags u8 | base | entries | first offset |
//	        | next offset | jumps | bits of a jump's offset |
//
// Offsets count up from the first, so finding an entry is arithmetic. Where they skip, a jump says
// where the count resumes; the jumps are sorted, and searched by bisection.
//
// The header's last six numbers are varints, and only an irregular extent has the last three.
const (
	maxHeaderBytes = 2 + 6*binary.MaxVarintLen64 + 1

	sizeBitsMask  = 1<<5 - 1
	flagTagged    = 1 << 5
	flagIrregular = 1 << 6 // it has jumps, or its next offset does not follow its last entry
)

type extent struct {
	layout
	entries view.Section
	jumps   jumps
	count   int64            // of entries
	first   commitlog.Offset // of the first entry
	next    commitlog.Offset // the queue's next offset as of this layer
}

// open makes e the extent that a row's value holds.
func (e *extent) open(value view.Section) error {
	length := min(value.Len(), maxHeaderBytes)
	b, err := value.Read(value.Len()-length, length)
	if err != nil {
		return err
	}
	start := len(b) - 1 - int(b[len(b)-1])
	if start < 0 {
		return value.Malformed()
	}
	ok := e.parseHeader(b[start : len(b)-1])
	rest := value.Len() - int64(len(b)-start)
	if !ok || e.count > 8*rest || e.jumps.count > e.count {
		return value.Malformed()
	}
	entriesLen := (e.count*e.entryBits() + 7) / 8
	jumpsLen := (e.jumps.count*e.jumps.width() + 7) / 8
	if entriesLen+jumpsLen != rest || e.next < e.first {
		return value.Malformed()
	}
	if e.entries, err = value.Slice(0, entriesLen); err != nil {
		return err
	}
	e.jumps.section, err = value.Slice(entriesLen, jumpsLen)
	return err
}

// parseHeader fills in what a header says, and reports whether it makes sense.
func (e *extent) parseHeader(b []byte) bool {
	if len(b) < 2 {
		return false
	}
	flags := b[1]
	e.layout = layout{positionBits: b[0], sizeBits: flags & sizeBitsMask}
	if flags&flagTagged != 0 {
		e.tagBits = tagBits
	}
	var numbers [6]int64
	count := 0
	for b = b[2:]; len(b) > 0 && count < len(numbers); count++ {
		number, n := binary.Uvarint(b)
		if n <= 0 || number > math.MaxInt64 {
			return false
		}
		numbers[count] = int64(number)
		b = b[n:]
	}
	e.base = commitlog.Position(numbers[0])
	e.count = numbers[1]
	e.first = commitlog.Offset(numbers[2])
	e.next = e.first + commitlog.Offset(e.count)
	wanted := 3
	if flags&flagIrregular != 0 {
		e.next = commitlog.Offset(numbers[3])
		wanted = 6
	}
	e.jumps = jumps{count: numbers[4], offsetBits: uint8(numbers[5]), indexBits: indexBitsOf(e.count)}
	return count == wanted && numbers[5] < 64 && e.positionBits < 64 && e.sizeBits <= maxSizeBits
}

// reaches reports whether the extent goes back as far as an offset, so that no older one has any from there on.
func (e *extent) reaches(offset commitlog.Offset) bool { return e.count > 0 && e.first <= offset }

// A run is entries start..end-1 of an extent, whose offsets count up from first.
type run struct {
	first      commitlog.Offset
	start, end int64
}

func (r run) offsetAt(index int64) commitlog.Offset { return r.first + commitlog.Offset(index-r.start) }

// run returns the extent's nth run: the one after n jumps.
func (e *extent) run(n int64) (run, error) {
	r := run{first: e.first, end: e.count}
	if n > 0 {
		j, err := e.jump(n - 1)
		if err != nil {
			return run{}, err
		}
		r.first = j.offset
		r.start = j.index
	}
	if n < e.jumps.count {
		j, err := e.jump(n)
		if err != nil {
			return run{}, err
		}
		r.end = j.index
	}
	if r.first < 0 || r.start > r.end || r.end > e.count {
		return run{}, e.entries.Malformed()
	}
	return r, nil
}

// indexFrom returns the index of the first entry whose offset is at least the given one.
func (e *extent) indexFrom(offset commitlog.Offset) (int64, error) {
	if offset <= e.first {
		return 0, nil
	}
	if e.jumps.count == 0 {
		return min(int64(offset-e.first), e.count), nil
	}
	r, err := e.runBefore(func(j jump) bool { return j.offset > offset })
	return r.start + min(int64(offset-r.first), r.end-r.start), err
}

// runAt returns the run that holds the entry at an index.
func (e *extent) runAt(index int64) (run, error) {
	if e.jumps.count == 0 {
		return run{first: e.first, end: e.count}, nil
	}
	r, err := e.runBefore(func(j jump) bool { return j.index > index })
	if err != nil {
		return r, err
	}
	if index < r.start || index >= r.end {
		return r, e.entries.Malformed()
	}
	return r, nil
}

func (e *extent) offsetAt(index int64) (commitlog.Offset, error) {
	r, err := e.runAt(index)
	return r.offsetAt(index), err
}

// countBelow returns how many entries point below a position. Nearly always that is all of them.
func (e *extent) countBelow(p commitlog.Position) (int64, error) {
	if e.count == 0 || p == Unbounded {
		return e.count, nil
	}
	low, high := int64(0), e.count
	for i := high - 1; low < high; i = low + (high-low)/2 {
		at, err := e.positionAt(i)
		if err != nil {
			return 0, err
		}
		if at < p {
			low = i + 1
		} else {
			high = i
		}
	}
	return low, nil
}

func (e *extent) positionAt(index int64) (commitlog.Position, error) {
	w, err := e.read(index, index+1)
	if err != nil {
		return 0, err
	}
	return w.position(index), nil
}

// read checks the entries start..end-1.
func (e *extent) read(start, end int64) (window, error) {
	width := e.entryBits()
	e.entries.Touch(start*width>>3, (end-start)*width>>3)
	b, at, err := e.entries.ReadBits(start*width, (end-start)*width)
	return window{e.layout, b, int64(at) - start*width, width}, err
}

// eachWindow visits all entries in order, a part of one run at a time.
func (e *extent) eachWindow(visit func(w window, r run) error) error {
	var w window
	for n := range e.jumps.count + 1 {
		whole, err := e.run(n)
		if err != nil {
			return err
		}
		for start := whole.start; start < whole.end; start += checkedEntries {
			part := run{whole.offsetAt(start), start, min(start+checkedEntries, whole.end)}
			if w, err = e.read(part.start, part.end); err != nil {
				return err
			}
			if err := visit(w, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func dumpExtent(value view.Section, emit view.Emit) error {
	var e extent
	if err := e.open(value); err != nil {
		return err
	}
	more := emit(slog.Int64("next_offset", int64(e.next)), slog.Int64("entries", e.count))
	return e.eachWindow(func(w window, r run) error {
		for i := r.start; i < r.end && more; i++ {
			rest := w.rest(i)
			more = emit(slog.Int64("offset", int64(r.offsetAt(i))), slog.Int64("position", int64(w.position(i))),
				slog.Int64("size", int64(w.sizeOf(rest))), slog.Int64("tag_hash", int64(w.tagOf(rest))),
				slog.Bool("key_is_dedupe_key", flagOf(rest)))
		}
		return nil
	})
}
