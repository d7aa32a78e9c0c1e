package commitlog

import (
	"hash/crc32"
	"sort"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A packed segment holds records byte for byte as they were written, without the gaps between them:
//
//	| header | record ... | run ... | lifetime ... | footer |
//
//	run:      | position u64 | file offset u32 | CRC-32C |
//	lifetime: | from: length u64, time i64 | to: length u64, time i64 | earliest i64 | latest i64 |
//	footer:   | end u64 | as of u64 | cleaned at i64 | runs u32 | lifetimes' CRC-32C | lifetimes u16 | magic | CRC-32C |
//
// A run is records that were neighbours in the log, and lasts until the file offset of the next. The last
// one is empty, and stands at the segment's end and the table's file offset. Two neighbouring runs prove
// that a position between them is gone, so each has its own checksum.
const (
	runBytes    = 16
	footerBytes = 40
	packedMagic = "P2"
	// format1PackedMagic stands in place of the two fields for the lifetimes, and the magic.
	format1PackedMagic = "BRAIDPAK"
)

// A run says that the record at a position lies at a file offset.
type run struct {
	position   Position
	fileOffset int64
}

// A table is a packed segment's runs, encoded.
type table struct {
	bytes []byte
	seed  uint32
}

func tableSeed(s salt, base Position) uint32 { return uint32(s.at(base, runBytes)) }

func (t *table) len() int { return len(t.bytes) / runBytes }

func (t *table) sum(i int, b []byte) uint32 { return crc32.Update(t.seed+uint32(i), castagnoli, b) }

func (t *table) add(r run) {
	i := t.len()
	t.bytes = le.AppendUint32(le.AppendUint64(t.bytes, uint64(r.position)), uint32(r.fileOffset))
	t.bytes = le.AppendUint32(t.bytes, t.sum(i, t.bytes[i*runBytes:]))
}

// peek returns a run unchecked.
func (t *table) peek(i int) run {
	b := t.bytes[i*runBytes:]
	return run{Position(le.Uint64(b)), int64(le.Uint32(b[8:]))}
}

func (t *table) valid(i int) bool {
	b := t.bytes[i*runBytes:]
	return le.Uint32(b[12:]) == t.sum(i, b[:12])
}

// A presence is what a table says of a position.
type presence int

const (
	kept    presence = iota // the record's own checksum will confirm it
	gone                    // proven
	unclear                 // the table is damaged there
)

// find returns the file offset of the record at p. If the answer is unclear, it returns the offset within the
// table of the runs that it consulted.
func (t *table) find(p Position) (fileOffset int64, _ presence) {
	next := sort.Search(t.len(), func(i int) bool { return t.peek(i).position > p })
	if next == t.len() {
		return int64(next-1) * runBytes, unclear
	}
	if next > 0 {
		r := t.peek(next - 1)
		fileOffset = r.fileOffset + int64(p-r.position)
		if fileOffset >= r.fileOffset && fileOffset < t.peek(next).fileOffset {
			return fileOffset, kept
		}
	}
	if t.valid(next) && (next == 0 || t.valid(next-1)) {
		return 0, gone
	}
	return int64(max(next-1, 0)) * runBytes, unclear
}

// next returns the first position from p on at which a record lies, or else the segment's end.
// A p inside a run is taken to be a record's.
func (t *table) next(p Position) Position {
	if _, found := t.find(p); found != gone {
		return p
	}
	return t.peek(sort.Search(t.len(), func(i int) bool { return t.peek(i).position > p })).position
}

func encodeFooter(s Segment, cleanedAt Stamp, runs int, lifetimes []byte) []byte {
	b := le.AppendUint64(nil, uint64(s.End))
	b = le.AppendUint64(b, uint64(s.AsOf))
	b = le.AppendUint64(b, uint64(cleanedAt))
	b = le.AppendUint32(b, uint32(runs))
	b = le.AppendUint32(b, crc32.Checksum(lifetimes, castagnoli))
	b = le.AppendUint16(b, uint16(len(lifetimes)/lifetimeBytes))
	b = append(b, packedMagic...)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// A footer says what a packed segment is, and where its table and its lifetimes lie.
type footer struct {
	end, asOf    Position
	cleanedAt    Stamp
	format1      bool
	lifetimesSum uint32
	// File offsets. The lifetimes lie between the table's end and the footer's own start.
	tableStart, tableEnd, start int64
}

// readFooter returns the footer of a file of some size, and whether there is an intact one.
func readFooter(file vfs.File, size int64) (footer, bool, error) {
	f := footer{start: size - footerBytes}
	b, err := vfs.ReadUpTo(file, make([]byte, footerBytes), max(f.start, 0))
	if len(b) < footerBytes || le.Uint32(b[36:]) != crc32.Checksum(b[:36], castagnoli) {
		return f, false, err
	}
	f.tableEnd = f.start
	switch {
	case string(b[34:36]) == packedMagic:
		f.lifetimesSum = le.Uint32(b[28:])
		f.tableEnd -= int64(le.Uint16(b[32:])) * lifetimeBytes
	case string(b[28:36]) == format1PackedMagic:
		f.format1 = true
	default:
		return f, false, err
	}
	f.end = Position(le.Uint64(b))
	f.asOf = Position(le.Uint64(b[8:]))
	f.cleanedAt = Stamp(le.Uint64(b[16:]))
	f.tableStart = f.tableEnd - int64(le.Uint32(b[24:]))*runBytes
	return f, f.tableStart >= segmentHeaderBytes && f.tableStart < f.tableEnd, err
}

const (
	badFooter = "the packed segment's footer is missing or fails its checksum"
	badTable  = "the packed segment's table of positions fails its checksum"
)

// footer returns the footer of a packed segment, which has to agree with its name.
func (d *directory) footer(s Segment, file vfs.File, size int64) (footer, error) {
	f, ok, err := readFooter(file, size)
	if err != nil {
		return f, err
	}
	if !ok || f.end != s.End || f.asOf != s.AsOf {
		return f, d.damageAt(s, max(f.start, 0), badFooter)
	}
	return f, nil
}
