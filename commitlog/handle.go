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

// mapHandle maps a handle's file, and finds the table if the segment is packed.
func (d *directory) mapHandle(h *handle, capacity int64) error {
	size, err := h.file.Size()
	if err != nil {
		return err
	}
	var f footer
	if h.Packed() {
		if f, err = d.footer(h.Segment, h.file, size); err != nil {
			return err
		}
	}
	if h.mapping, err = h.file.Map(max(size, capacity), vfs.ReadOnly); err != nil {
		return err
	}
	h.data = h.mapping.Bytes()
	h.tableStart = f.tableStart
	h.table = table{h.data[f.tableStart:f.tableEnd], tableSeed(d.salt, h.Base)}
	h.resident.Init(h.mapping)
	return nil
}

// locate returns where in the file the record at p lies, or where the table is unclear about it.
func (h *handle) locate(p Position) (int64, presence) {
	if !h.Packed() {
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
	if h.Packed() {
		return h.table.next(p)
	}
	return max(p, h.Base+segmentHeaderBytes)
}
