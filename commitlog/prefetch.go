package commitlog

import (
	"sort"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/vfs"
)

// prefetchGapBytes is the widest gap that is cheaper to read through than to ask twice.
const prefetchGapBytes = 16 << 10

// Touch starts to bring a record from memory to the processor, if it lies in the segment that was read
// last. Touching a few records ahead of the one that is being read makes their waits overlap.
func (r *Reader) Touch(at Location) {
	if f := r.resident.at(at); f != nil {
		cpu.Prefetch(f)
	} else if h := r.pinned; h != nil && at.Position >= r.start && at.Position < r.end {
		if fileOffset, found := h.locate(at.Position); found == kept && fileOffset < int64(len(h.data)) {
			cpu.Prefetch(h.data[fileOffset:min(fileOffset+int64(at.Size), int64(len(h.data)))])
		}
	}
}

// Prefetch asks the disk, all at once, for those of n records that are not in memory, and touches the
// first few of the others. Their positions ascend or descend. It leaves errors for Read to report.
func (r *Reader) Prefetch(n, touched int, location func(i int) Location) {
	if n > 0 && r.findResidentRange(location(0), location(n-1), n) {
		for i := range min(n, touched) {
			r.Touch(location(i))
		}
		return
	}
	var cold coldRange
	for i := 0; i < n; i++ {
		at := location(i)
		if !r.holds(at.Position) {
			cold.request()
			if r.seek(at.Position) != nil {
				return
			}
		}
		if r.inSorted() {
			// Positions ascend or descend, so all that lie in this segment come together.
			i += sort.Search(n-i, func(j int) bool { return !r.holds(location(i + j).Position) }) - 1
			last := location(i).Position
			r.sorted.prefetch(r.expected, min(at.Position, last), max(at.Position, last))
			continue
		}
		h := r.pinned
		offset, found := h.locate(at.Position)
		switch size := int64(max(at.Size, frameBytes)); {
		case found != kept:
		case h.resident.Known(offset, size):
			if i < touched {
				cpu.Prefetch(h.data[offset : offset+size])
			}
		case r.log.cache != nil && r.log.cache.Has(recordKey(at.Position)):
		case !h.resident.Probe(offset, size):
			cold.add(h.file, offset, offset+size)
		}
	}
	cold.request()
}

// findResidentRange reports whether n records, from one to another, lie in a range that is all in memory.
// If so, it remembers the range for Read.
func (r *Reader) findResidentRange(first, last Location, n int) bool {
	start, end := min(first.Position, last.Position), max(first.End(), last.End())
	// Where records lie further apart than a window, asking about each is the shorter way.
	if first.Size == 0 || end <= start || int64(end-start) > int64(n)*vfs.WindowBytes {
		return false
	}
	if r.seek(first.Position) != nil || r.inSorted() || r.pinned.Rewritten() || !r.holds(start) || !r.holds(end-1) {
		return false
	}
	h := r.pinned
	if !h.resident.Known(int64(start-h.Base), int64(end-start)) {
		return false
	}
	r.resident = residentRange{start, h.data[start-h.Base : end-h.Base]}
	return true
}

// A coldRange gathers neighbouring records into one request to the disk.
type coldRange struct {
	file       vfs.File // nil while the range is empty
	start, end int64
}

func (c *coldRange) add(file vfs.File, start, end int64) {
	if c.file != nil && start <= c.end+prefetchGapBytes && end >= c.start-prefetchGapBytes {
		c.start = min(c.start, start)
		c.end = max(c.end, end)
		return
	}
	c.request()
	*c = coldRange{file, start, end}
}

func (c *coldRange) request() {
	if c.file != nil {
		c.file.WillNeed(c.start, c.end-c.start)
		c.file = nil
	}
}
