package timeindex

import (
	"encoding/binary"
	"log/slog"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A row is a queue's spans in one layer. Among many queues most have only one, so the last has a short form of its own:
//
//	| array of spans | first offset | last - first | bytes, sorted bit | seconds | nanoseconds u32 |
//
// The four numbers are varints. Together with the nanoseconds they are shorter than a span of the array, so the row's
// length says where they start.
type row struct {
	closed view.Section
	last   span
}

const nanosBytes = 4

func putLast(w *view.Writer, s *span) {
	size := uint64(s.bytes) << 1
	if s.sorted {
		size |= 1
	}
	b := binary.AppendUvarint(make([]byte, 0, spanBytes), uint64(s.first))
	b = binary.AppendUvarint(b, uint64(s.last-s.first))
	b = binary.AppendUvarint(b, size)
	b = binary.AppendUvarint(b, uint64(s.latest.Sec))
	w.Put(le.AppendUint32(b, uint32(s.latest.Nsec)))
}

func openRow(value view.Section) (row, error) {
	closed, b, err := value.CutTail(value.Len() % spanBytes)
	if err != nil {
		return row{}, err
	}
	var numbers [4]uint64
	for i := range numbers {
		var n int
		numbers[i], n = binary.Uvarint(b)
		if n <= 0 {
			return row{}, value.Malformed()
		}
		b = b[n:]
	}
	first, length, size := commitlog.Offset(numbers[0]), numbers[1], numbers[2]
	if len(b) != nanosBytes || first < 0 || length > math.MaxUint32 || first+commitlog.Offset(length) < first {
		return row{}, value.Malformed()
	}
	return row{closed, span{
		first: first, last: first + commitlog.Offset(length), bytes: uint32(min(size>>1, maxSpanBytes)), sorted: size&1 != 0,
		latest: commitlog.Time{Sec: int64(numbers[3]), Nsec: int32(le.Uint32(b))},
	}}, nil
}

// searchValue is row.search in a file. It reads the row's last span only if it has to.
func searchValue(value view.Section, t commitlog.Time, from commitlog.Offset) (Span, bool, error) {
	if s, found, err := search(value, t, from); found || err != nil {
		return s, found, err
	}
	r, err := openRow(value)
	if err != nil {
		return Span{}, false, err
	}
	s, found := r.searchLast(t, from)
	return s, found, nil
}

// search returns the first span that ends at or after from and has a time at or after t.
func (r *row) search(t commitlog.Time, from commitlog.Offset) (Span, bool, error) {
	if s, found, err := search(r.closed, t, from); found || err != nil {
		return s, found, err
	}
	s, found := r.searchLast(t, from)
	return s, found, nil
}

func (r *row) searchLast(t commitlog.Time, from commitlog.Offset) (Span, bool) {
	if r.last.last < from || r.last.latest.Before(t) {
		return Span{}, false
	}
	return r.last.result(0.5), true
}

// eachSpan visits the spans of a row in a file, until visit returns false.
func eachSpan(value view.Section, visit func(span) (more bool, err error)) error {
	const step = 64 * spanBytes
	r, err := openRow(value)
	if err != nil {
		return err
	}
	for at := int64(0); at < r.closed.Len(); at += step {
		b, err := r.closed.Read(at, min(step, r.closed.Len()-at))
		if err != nil {
			return err
		}
		for ; len(b) > 0; b = b[spanBytes:] {
			if more, err := visit(spanOf(b)); !more || err != nil {
				return err
			}
		}
	}
	_, err = visit(r.last)
	return err
}

func dumpRow(value view.Section, emit view.Emit) error {
	return eachSpan(value, func(s span) (bool, error) {
		return emit(slog.Int64("first_offset", int64(s.first)), slog.Int64("last_offset", int64(s.last)),
			slog.Time("latest_time", s.latest.Std()), slog.Bool("sorted", s.sorted), slog.Int64("bytes", int64(s.bytes))), nil
	})
}
