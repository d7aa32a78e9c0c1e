package view

import (
	"errors"
	"math"

	"github.com/braidlog/braid/internal/base/cpu"
)

// MergeTables writes one table from several. For each key, put writes the value that stands for
// the given ones; if it writes nothing, the key is left out.
func MergeTables(w *Writer, hash Hash, tables []*Table, put func(key []byte, values []Section) error) error {
	var rows int64
	for _, t := range tables {
		rows = max(rows, t.Len())
	}
	out := newTableWriter(w, hash, rows)
	err := Join(tables, "", func(key []byte, values []Section) (bool, error) {
		if err := put(key, values); err != nil {
			return false, err
		}
		out.endRow(key)
		return true, w.Err()
	})
	if err != nil {
		return err
	}
	return out.finish()
}

// A tableWriter frames as rows the values that are put to a Writer.
type tableWriter struct {
	w        *Writer
	hash     Hash
	rowStart int64
	ends     []uint32
	hashes   []uint64
}

// newTableWriter starts a table at the start of a file, of about so many rows.
func newTableWriter(w *Writer, hash Hash, rows int64) *tableWriter {
	return &tableWriter{w: w, hash: hash, ends: make([]uint32, 0, rows), hashes: make([]uint64, 0, rows)}
}

// endRow makes what was put since the last row, if anything, the value of a key. Keys ascend.
func (t *tableWriter) endRow(key []byte) {
	valueLen := t.w.Len() - t.rowStart
	if valueLen == 0 {
		return
	}
	t.w.Put(key)
	t.w.Put(le.AppendUint32(le.AppendUint16(make([]byte, 0, rowTrailerBytes), uint16(len(key))), uint32(valueLen)))
	t.rowStart = t.w.Len()
	t.ends = append(t.ends, uint32(t.rowStart))
	t.hashes = append(t.hashes, t.hash(0, key))
}

// finish writes what follows the rows.
func (t *tableWriter) finish() error {
	if t.rowStart > math.MaxUint32 {
		return errors.New("a view's table has outgrown 4 GiB")
	}
	count := int64(len(t.ends) + len(t.ends)/2 + 1)
	const ahead = 8 // rows
	slots := make([]byte, count*slotBytes)
	for row, end := range t.ends {
		t.w.PutUint32(end)
		cpu.Prefetch(slots[home(t.hashes[min(row+ahead, len(t.ends)-1)], count)*slotBytes:][:slotBytes])
		i := home(t.hashes[row], count)
		for le.Uint32(slots[i*slotBytes+4:]) != 0 {
			i = (i + 1) % count
		}
		le.PutUint64(slots[i*slotBytes:], uint64(end)<<32|t.hashes[row]&math.MaxUint32)
	}
	t.w.Put(slots)
	t.w.PutUint32(uint32(len(t.ends)))
	t.w.PutUint32(uint32(count))
	return t.w.Err()
}
