package commitlog

import (
	"errors"

	"github.com/braidlog/braid/internal/base/refs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A handle is an open segment. Its mapping is read-only, even in the writer's process, so a stray
// write to lent bytes cannot reach the log.
type handle struct {
	Segment
	refs     refs.Count
	file     vfs.File
	mapping  vfs.Mapping
	data     []byte
	resident vfs.Residency

	table      table // of a packed segment, in the mapping
	tableStart int64

	part *part // of a sorted segment
}

// openHandle maps a segment, with room for it to grow to capacity. The caller gets one reference.
func (d *directory) openHandle(s Segment, capacity int64) (*handle, error) {
	file, err := d.open(s, vfs.ReadOnly)
	if err != nil {
		return nil, err
	}
	h := &handle{Segment: s, file: file}
	if err := d.mapHandle(h, capacity); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	h.refs.Start()
	return h, nil
}

// mapHandle maps a handle's file, and finds its table or its index if the segment is rewritten.
func (d *directory) mapHandle(h *handle, capacity int64) error {
	size, err := h.file.Size()
	if err != nil {
		return err
	}
	var f footer
	switch {
	case h.Sorted():
		h.part, err = d.openPart(h, size)
	case h.Rewritten():
		f, err = d.footer(h.Segment, h.file, size)
	}
	if err != nil {
		return err
	}
	if h.mapping, err = h.file.Map(max(size, capacity), vfs.ReadOnly); err != nil {
		return err
	}
	if h.Sorted() { // Its readers ask for what they need, and a page that has been evicted meanwhile should cost one.
		h.mapping.NoReadAhead()
	}
	h.data = h.mapping.Bytes()
	h.tableStart = f.tableStart
	h.table = table{h.data[f.tableStart:f.tableEnd], tableSeed(d.salt, h.Base)}
	h.resident.Init(h.mapping)
	return nil
}

// locate, for a plain or a packed segment, returns where in the file the record at p lies, or where the table is unclear about it.
func (h *handle) locate(p Position) (int64, presence) {
	if !h.Rewritten() {
		return int64(p - h.Base), kept
	}
	fileOffset, found := h.table.find(p)
	if found == unclear {
		fileOffset += h.tableStart
	}
	return fileOffset, found
}

// next returns the first position from p on at which a record can lie.
func (h *handle) next(p Position) Position {
	if h.Rewritten() {
		return h.table.next(p)
	}
	return max(p, h.Base+segmentHeaderBytes)
}

// inMemory reports whether a range of the file can be read through the mapping without a wait for the disk.
func (h *handle) inMemory(offset, length int64) bool {
	return h.resident.Known(offset, length) || h.resident.Probe(offset, length)
}

func (h *handle) close() error {
	if h.mapping == nil {
		return h.file.Close()
	}
	return errors.Join(h.mapping.Unmap(), h.file.Close())
}
