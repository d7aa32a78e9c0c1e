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
	refs    refs.Count
	file    vfs.File
	mapping vfs.Mapping
	data    []byte
	warm    residency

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
	size, err := file.Size()
	var f footer
	if err == nil && s.Packed() {
		f, err = d.footer(s, file, size)
	}
	if err == nil {
		h.mapping, err = file.Map(max(size, capacity), vfs.ReadOnly)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	h.data, h.tableStart = h.mapping.Bytes(), f.tableStart
	h.table = table{h.data[f.tableStart:f.tableEnd], tableSeed(d.salt, s.Base)}
	h.warm.init(h.mapping)
	h.refs.Start()
	return h, nil
}

// place returns where in the file the record at p lies, or where the table is unclear about it.
func (h *handle) place(p Position) (int64, placing) {
	if !h.Packed() {
		return int64(p - h.Base), kept
	}
	place, placing := h.table.find(p)
	if placing == unclear {
		place += h.tableStart
	}
	return place, placing
}

// next returns the first position from p on at which a record can lie.
func (h *handle) next(p Position) Position {
	if h.Packed() {
		return h.table.next(p)
	}
	return max(p, h.Base+segmentHeaderBytes)
}
