package view

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/braidlog/braid/internal/base/cpu"
)

// MergeTables writes one table from several. For each key, put writes the value that stands for
// the given ones; if it writes nothing, the key is left out.
func MergeTables(w *Writer, hash Hash, tables []*Table, put func(key []byte, values []Section) error) error {
	out := NewTableWriter(w)
	err := Join(tables, "", func(key []byte, values []Section) (bool, error) {
		if err := put(key, values); err != nil {
			return false, err
		}
		out.EndRow(unsafe.String(unsafe.SliceData(key), len(key)), hash(0, key))
		return true, w.Err()
	})
	if err != nil {
		return err
	}
	return out.Finish()
}

// A TableWriter frames as rows the values that are put to a Writer. It holds 8 bytes of memory for each row, and the
// slots and the filter at the end.
type TableWriter struct {
	w        *Writer
	rowStart int64
	blocks   [][]writtenRow // so that growing copies none
	count    int
	prefixes prefixChooser
}

type writtenRow struct{ end, hash uint32 }

// NewTableWriter starts a table at the start of a file.
func NewTableWriter(w *Writer) *TableWriter { return &TableWriter{w: w} }

// EndRow makes what was put since the last row, if anything, the value of a key with a Hash.OfString. Keys ascend.
func (t *TableWriter) EndRow(key string, hash uint64) {
	valueLen := t.w.Len() - t.rowStart
	if valueLen == 0 {
		return
	}
	key = t.prefixes.strip(key, t.rowStart)
	lengths := binary.AppendUvarint(make([]byte, 0, 2*binary.MaxVarintLen64), uint64(len(key)))
	lengths = binary.AppendUvarint(lengths, uint64(valueLen))
	slices.Reverse(lengths)
	t.w.Put(unsafe.Slice(unsafe.StringData(key), len(key)))
	t.w.Put(lengths)
	t.rowStart = t.w.Len()

	const fewestRows, mostRows = groupRows, 8 << 10 // in a block
	if n := len(t.blocks); n == 0 || len(t.blocks[n-1]) == cap(t.blocks[n-1]) {
		t.blocks = append(t.blocks, make([]writtenRow, 0, min(max(t.count, fewestRows), mostRows)))
	}
	last := &t.blocks[len(t.blocks)-1]
	*last = append(*last, writtenRow{uint32(t.rowStart), shortHash(hash)})
	t.count++
}

// Finish writes what follows the rows.
func (t *TableWriter) Finish() error {
	if t.rowStart > math.MaxUint32 {
		return errors.New("a view's table has outgrown 4 GiB")
	}
	const ahead = 8 // rows
	count := int64(t.count + t.count/4 + 1)
	endBits := bits.Len32(uint32(t.rowStart))
	slots := make([]byte, count*slotBytes)
	filter := make([]byte, FilterBytes(t.count))
	written := 0
	for _, block := range t.blocks {
		for n, r := range block {
			written++
			if written%groupRows == 0 || written == t.count {
				t.w.PutUint32(r.end)
			}
			cpu.PrefetchValue(&slots[home(block[min(n+ahead, len(block)-1)].hash, count)*slotBytes])
			AddToFilter(filter, uint64(r.hash))
			i := home(r.hash, count)
			for le.Uint32(slots[i*slotBytes:]) != 0 {
				i++
				if i == count {
					i = 0
				}
			}
			le.PutUint32(slots[i*slotBytes:], r.hash<<endBits|r.end)
		}
	}
	t.w.Put(slots)
	t.w.Put(filter)
	prefixes := t.prefixes.chosen.appendTo(nil)
	t.w.Put(prefixes)
	t.w.PutUint32(uint32(t.count))
	t.w.PutUint32(uint32(count))
	t.w.PutUint32(uint32(len(prefixes)))
	return t.w.Err()
}
