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
	out := NewTableWriter(w, hash)
	err := Join(tables, "", func(key []byte, values []Section) (bool, error) {
		if err := put(key, values); err != nil {
			return false, err
		}
		out.EndRow(Borrow(key), hash(0, key))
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
	w           *Writer
	rowStart    int64
	hash        Hash
	rows, heads writtenRows
	head        []byte // of the last row
	prefixes    prefixChooser
}

type writtenRow struct{ end, hash uint32 }

// writtenRows is a list in blocks, so that growing copies none.
type writtenRows struct {
	blocks [][]writtenRow
	count  int
}

func (l *writtenRows) add(end int64, hash uint64) {
	const fewestRows, mostRows = groupRows, 8 << 10 // in a block
	if n := len(l.blocks); n == 0 || len(l.blocks[n-1]) == cap(l.blocks[n-1]) {
		l.blocks = append(l.blocks, make([]writtenRow, 0, min(max(l.count, fewestRows), mostRows)))
	}
	last := &l.blocks[len(l.blocks)-1]
	*last = append(*last, writtenRow{uint32(end), shortHash(hash)})
	l.count++
}

// NewTableWriter starts a table at the start of a file.
func NewTableWriter(w *Writer, hash Hash) *TableWriter { return &TableWriter{w: w, hash: hash} }

// EndRow makes what was put since the last row, if anything, the value of a key with a Hash.OfString. Keys ascend.
func (t *TableWriter) EndRow(key string, hash uint64) {
	valueLen := t.w.Len() - t.rowStart
	if valueLen == 0 {
		return
	}
	head := headOf(key)
	key = t.prefixes.strip(key, t.rowStart)
	lengths := binary.AppendUvarint(make([]byte, 0, 2*binary.MaxVarintLen64), uint64(len(key)))
	lengths = binary.AppendUvarint(lengths, uint64(valueLen))
	slices.Reverse(lengths)
	t.w.Put(unsafe.Slice(unsafe.StringData(key), len(key)))
	t.w.Put(lengths)
	t.rowStart = t.w.Len()
	t.rows.add(t.rowStart, hash)
	if head != "" && head != string(t.head) {
		t.head = append(t.head[:0], head...)
		t.heads.add(t.rowStart, t.hash(0, t.head))
	}
}

// Finish writes what follows the rows.
func (t *TableWriter) Finish() error {
	if t.rowStart > math.MaxUint32 {
		return errors.New("a view's table has outgrown 4 GiB")
	}
	written := 0
	for _, block := range t.rows.blocks {
		for _, r := range block {
			written++
			if written%groupRows == 0 || written == t.rows.count {
				t.w.PutUint32(r.end)
			}
		}
	}
	count := slotsFor(t.rows.count + t.heads.count)
	t.putSlotsAndFilter(count)
	prefixes := t.prefixes.chosen.appendTo(nil)
	t.w.Put(prefixes)
	t.w.PutUint32(uint32(t.rows.count))
	t.w.PutUint32(uint32(count))
	t.w.PutUint32(uint32(len(prefixes)))
	return t.w.Err()
}

func (t *TableWriter) putSlotsAndFilter(count int64) {
	const ahead = 8 // rows
	endBits := bits.Len32(uint32(t.rowStart))
	slots := make([]byte, count*slotBytes)
	filter := make([]byte, FilterBytes(keysIn(count)))
	for _, block := range slices.Concat(t.rows.blocks, t.heads.blocks) {
		for n, r := range block {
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
}
