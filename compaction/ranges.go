package compaction

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
)

// rangesPerMark keeps a mark far below the largest record, and lets it be removed soon after its messages.
const rangesPerMark = 1 << 14

// A Range is the offsets From..To-1.
type Range struct{ From, To commitlog.Offset }

// Ranges are ascending, and neither overlap nor touch.
type Ranges []Range

// Add appends a range that starts no earlier than the last one does.
func (rs Ranges) Add(r Range) Ranges {
	switch n := len(rs); {
	case r.From >= r.To:
	case n > 0 && r.From <= rs[n-1].To:
		rs[n-1].To = max(rs[n-1].To, r.To)
	default:
		rs = append(rs, r)
	}
	return rs
}

// Contains reports whether an offset lies in one of the ranges.
func (rs Ranges) Contains(offset commitlog.Offset) bool {
	i := sort.Search(len(rs), func(i int) bool { return rs[i].To > offset })
	return i < len(rs) && rs[i].From <= offset
}

// Len returns the number of offsets.
func (rs Ranges) Len() (n int64) {
	for _, r := range rs {
		n += int64(r.To - r.From)
	}
	return n
}

// Union returns the offsets that lie in either of two lists, and changes neither.
func (rs Ranges) Union(other Ranges) (union Ranges) {
	all := slices.Concat(rs, other)
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range all {
		union = union.Add(r)
	}
	return union
}

// RangesOf returns the ranges that hold just the given offsets, which it sorts.
func RangesOf(offsets []commitlog.Offset) (rs Ranges) {
	slices.Sort(offsets)
	for _, offset := range offsets {
		rs = rs.Add(Range{offset, offset + 1})
	}
	return rs
}

// Marks returns records of a kind whose bodies list the ranges: for each, the distance from the end
// of the one before and the length, as varints. It returns none for no ranges.
func (rs Ranges) Marks(kind commitlog.Kind, queue commitlog.QueueName) (records []commitlog.Record) {
	for part := range slices.Chunk(rs, rangesPerMark) {
		var body []byte
		var end commitlog.Offset
		for _, r := range part {
			body = binary.AppendUvarint(binary.AppendUvarint(body, uint64(r.From-end)), uint64(r.To-r.From))
			end = r.To
		}
		records = append(records, commitlog.Record{Kind: kind, Queue: queue, Body: body})
	}
	return records
}

// Listed yields the ranges in a mark's body. The body has passed its checksum, so only a forged one
// is malformed, and that is read as far as it makes sense.
func Listed(body []byte) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		var end commitlog.Offset
		next := func() bool {
			n, width := binary.Uvarint(body)
			if width <= 0 || n > uint64(commitlog.EndOffset-end) {
				return false
			}
			end += commitlog.Offset(n)
			body = body[width:]
			return true
		}
		for next() {
			from := end
			if !next() || from == end || !yield(Range{from, end}) {
				return
			}
		}
	}
}
