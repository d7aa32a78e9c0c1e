package commitlog

import (
	"errors"
	"hash/crc32"
	"sync/atomic"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/symbols"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A sorted segment holds its records by queue, so that a page of one queue is one read. It is cut into parts, each a
// file with a range of ranks, which can be read, checked and replaced by itself:
//
//	| header | symbols | block ... | fence ... | order | summary | symbols | lifetime ... | footer |
//
//	symbols: | size u32 | CRC-32C | table |
//	fence:   | first rank of a block | its file offset u32 |
//	summary: | the rank of every 32nd fence ... | the start of every 4th chunk of the order, u64 ... |
//
// The fences lead from a queue and a position to a block. They are not checked as they are read, since the block's
// checksum proves a hit. The order leads from a position alone to a block, and only it can prove that a record is gone.
// Both can be made again from the blocks. The symbols cannot, so they stand twice.
const (
	symbolsHeaderBytes = 8
	fenceBytes         = rankBytes + 4
	fencesPerSummary   = 32

	partFooterBytes = 104
	partMagic       = "SORT"

	// A record's distance from the segment's base and the number of its block share one word.
	blockNumberBits = 21
	maxPartRecords  = 1 << blockNumberBits
)

// MaxSortedSpan bounds the positions that one sorted segment covers.
const MaxSortedSpan Position = 1 << (64 - blockNumberBits)

// Reasons for damage to a part.
const (
	badBlock      = "the block of records fails its checksum"
	badSymbols    = "the sorted segment's symbols fail their checksum"
	badFences     = "the sorted segment's list of blocks fails its checksum"
	badOrder      = "the sorted segment's table of positions fails its checksum"
	badSummary    = "the sorted segment's summary fails its checksum"
	badPartFooter = "the sorted segment's footer is missing or fails its checksum"
	missingPart   = "a part of the sorted segment is missing"
)

// Contents is what a part of a sorted segment holds.
type Contents struct {
	Records     int64
	RecordBytes int64 // that they took as they were written
	Queues      int64 // about
	first, last rank  // if there is a record
}

func (c *Contents) holds(r rank) bool {
	return c.Records > 0 && !r.before(c.first) && !c.last.before(r)
}

// mayHave reports whether a key with some top bits lies within the part's range.
func (c *Contents) mayHave(hintedKey sortKey) bool {
	return c.Records > 0 && c.first.key>>unhintedBits <= hintedKey>>unhintedBits && hintedKey <= c.last.key
}

// A partFooter describes a part, and says where its sections lie.
type partFooter struct {
	Contents
	end, asOf Position
	cleanedAt Stamp
	number    int

	blocks                              int64 // without the empty one that ends them
	symbolsBytes, orderBytes, lifetimes int64
	symbolsSum, fencesSum, summarySum   uint32
	lifetimesSum                        uint32

	// File offsets, which follow from the sizes.
	fencesAt, orderAt, summaryAt, symbolsAt, lifetimesAt, footerAt int64
}

func (f *partFooter) encode() []byte {
	b := le.AppendUint64(nil, uint64(f.end))
	b = le.AppendUint64(b, uint64(f.asOf))
	b = le.AppendUint64(b, uint64(f.cleanedAt))
	b = le.AppendUint64(b, uint64(f.RecordBytes))
	b = f.last.appendTo(f.first.appendTo(b))
	for _, n := range []int64{f.Records, f.Queues, f.blocks, f.symbolsBytes, f.orderBytes} {
		b = le.AppendUint32(b, uint32(n))
	}
	for _, sum := range []uint32{f.symbolsSum, f.fencesSum, f.summarySum, f.lifetimesSum} {
		b = le.AppendUint32(b, sum)
	}
	b = le.AppendUint16(b, uint16(f.lifetimes))
	b = le.AppendUint16(b, uint16(f.number))
	b = append(b, partMagic...)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// readPartFooter returns the footer of a file of some size, and whether there is an intact one.
func readPartFooter(file vfs.File, size int64) (partFooter, bool, error) {
	f := partFooter{footerAt: size - partFooterBytes}
	b, err := vfs.ReadUpTo(file, make([]byte, partFooterBytes), max(f.footerAt, 0))
	if len(b) < partFooterBytes || string(b[96:100]) != partMagic ||
		le.Uint32(b[100:]) != crc32.Checksum(b[:100], castagnoli) {
		return f, false, err
	}
	f.end = Position(le.Uint64(b))
	f.asOf = Position(le.Uint64(b[8:]))
	f.cleanedAt = Stamp(le.Uint64(b[16:]))
	f.RecordBytes = int64(le.Uint64(b[24:]))
	f.first = rankOf(b[32:])
	f.last = rankOf(b[44:])
	for i, n := range []*int64{&f.Records, &f.Queues, &f.blocks, &f.symbolsBytes, &f.orderBytes} {
		*n = int64(le.Uint32(b[56+4*i:]))
	}
	for i, sum := range []*uint32{&f.symbolsSum, &f.fencesSum, &f.summarySum, &f.lifetimesSum} {
		*sum = le.Uint32(b[76+4*i:])
	}
	f.lifetimes = int64(le.Uint16(b[92:]))
	f.number = int(le.Uint16(b[94:]))

	f.lifetimesAt = f.footerAt - f.lifetimes*lifetimeBytes
	f.symbolsAt = f.lifetimesAt - f.symbolsBytes
	f.placeIndex(f.symbolsAt - f.indexBytes())
	sound := f.symbolsBytes >= symbolsHeaderBytes && f.orderBytes > 0 && f.blocks <= maxPartRecords
	return f, sound && f.fencesAt >= segmentHeaderBytes+f.symbolsBytes+blockHeaderBytes, err
}

// indexBytes returns the size of the fences, the order and the summary.
func (f *partFooter) indexBytes() int64 {
	return (f.blocks+1)*fenceBytes + f.orderBytes + f.fenceSummaryBytes() + divideUp(f.chunks(), chunksPerSummary)*8
}

func (f *partFooter) fenceSummaryBytes() int64 {
	return divideUp(f.blocks, fencesPerSummary) * rankBytes
}
func (f *partFooter) chunks() int64 { return divideUp(f.orderBytes, chunkBytes) }
func divideUp(n, unit int64) int64  { return (n + unit - 1) / unit }

func (f *partFooter) placeIndex(fileOffset int64) {
	f.fencesAt = fileOffset
	f.orderAt = f.fencesAt + (f.blocks+1)*fenceBytes
	f.summaryAt = f.orderAt + f.orderBytes
}

// partFooter returns the footer of a part, which has to agree with its name.
func (d *directory) partFooter(s Segment, file vfs.File, size int64) (partFooter, error) {
	f, ok, err := readPartFooter(file, size)
	if err != nil {
		return f, err
	}
	if !ok || f.end != s.End || f.asOf != s.AsOf || f.number != s.Part {
		return f, d.damageAt(s, max(f.footerAt, 0), badPartFooter)
	}
	return f, nil
}

// A part is an open file of a sorted segment. It is safe for concurrent use, inside vfs.Guard.
type part struct {
	partFooter
	directory *directory
	handle    *handle
	seal      blockSeal

	fenceSummary, orderSummary []byte
	table                      atomic.Pointer[symbols.Table] // once a body has needed it

	cache  Cache // nil unless the part is listed, and its log has one
	serial fileSerial

	// rebuilt, if set, stands for the bytes from the fences on. A walk makes it from the blocks of a damaged file.
	rebuilt []byte
	// mappedOnly says that the file has been closed.
	mappedOnly bool
}

// openPart reads what it takes to search the file of a handle.
func (d *directory) openPart(h *handle, size int64) (*part, error) {
	f, err := d.partFooter(h.Segment, h.file, size)
	if err != nil {
		return nil, err
	}
	summary, err := d.readSection(h.Segment, h.file, f.summaryAt, f.symbolsAt, f.summarySum, badSummary)
	if err != nil {
		return nil, err
	}
	return d.newPart(h, f, summary), nil
}

func (d *directory) newPart(h *handle, f partFooter, summary []byte) *part {
	return &part{
		partFooter: f, directory: d, handle: h, seal: newBlockSeal(d.salt, h.Base, f.symbolsSum),
		fenceSummary: summary[:f.fenceSummaryBytes()], orderSummary: summary[f.fenceSummaryBytes():],
	}
}

// readSection returns the bytes between two file offsets, if they have a checksum.
func (d *directory) readSection(s Segment, file vfs.File, from, to int64, sum uint32, reason string) ([]byte, error) {
	b, err := vfs.ReadUpTo(file, make([]byte, to-from), from)
	if err != nil {
		return nil, err
	}
	if int64(len(b)) < to-from || crc32.Checksum(b, castagnoli) != sum {
		return nil, d.damageAt(s, from, reason)
	}
	return b, nil
}

func (p *part) damage(fileOffset int64, reason string) error {
	return p.directory.damageAt(p.handle.Segment, fileOffset, reason)
}

// read returns unchecked bytes, with numberSlack. They are the mapping's if they are in memory, and else lie in buf.
func (p *part) read(fileOffset, length int64, buf *[]byte) ([]byte, error) {
	if p.rebuilt != nil && fileOffset >= p.fencesAt {
		return p.rebuilt[fileOffset-p.fencesAt:][:length], nil
	}
	h := p.handle
	if p.mappedOnly || h.inMemory(fileOffset, length+numberSlack) {
		return h.data[fileOffset : fileOffset+length], nil
	}
	return p.readFile(fileOffset, length, buf)
}

// readFile is read for bytes that are not in memory.
func (p *part) readFile(fileOffset, length int64, buf *[]byte) ([]byte, error) {
	if int64(cap(*buf)) < length+numberSlack {
		*buf = make([]byte, max(length, 2*fullBlockBytes)+numberSlack)
	}
	b, err := vfs.ReadUpTo(p.handle.file, (*buf)[:length], fileOffset)
	if err != nil {
		return nil, p.damage(fileOffset, err.Error())
	}
	if int64(len(b)) < length {
		return nil, p.damage(fileOffset, pastTheEnd)
	}
	return b, nil
}

// A blockSpan is one or more neighbouring blocks, and the ranks that they cover by the fences.
type blockSpan struct {
	number     int64 // of the first
	from, to   rank
	start, end int64 // in the file
}

func (s *blockSpan) covers(r rank) bool { return !r.before(s.from) && r.before(s.to) }

// spanOf returns the span between a fence and the next.
func spanOf(fences []byte, number int64) blockSpan {
	next := fences[fenceBytes:]
	return blockSpan{
		number: number, from: rankOf(fences), to: rankOf(next),
		start: int64(le.Uint32(fences[rankBytes:])), end: int64(le.Uint32(next[rankBytes:])),
	}
}

// span returns where a block lies, by unchecked bytes.
func (p *part) span(number int64, buf *[]byte) (blockSpan, error) {
	if number >= p.blocks {
		return blockSpan{}, p.damage(p.fencesAt, badFences)
	}
	b, err := p.read(p.fencesAt+number*fenceBytes, 2*fenceBytes, buf)
	if err != nil {
		return blockSpan{}, err
	}
	return spanOf(b, number), nil
}

// spanAt returns the block that should have a rank, by unchecked bytes. The part has a record.
func (p *part) spanAt(r rank, buf *[]byte) (blockSpan, error) {
	first := lastNotAfter(p.fenceSummary, rankBytes, r) * fencesPerSummary
	n := min(fencesPerSummary, p.blocks-first)
	if n <= 0 {
		return blockSpan{}, p.damage(p.fencesAt, badFences)
	}
	b, err := p.read(p.fencesAt+first*fenceBytes, (n+1)*fenceBytes, buf)
	if err != nil {
		return blockSpan{}, err
	}
	cpu.Prefetch(b)
	i := lastNotAfter(b[:n*fenceBytes], fenceBytes, r)
	return spanOf(b[i*fenceBytes:], first+i), nil
}

// lastNotAfter returns the index of the last item that starts with a rank no greater than r, or else zero.
func lastNotAfter(items []byte, width int64, r rank) int64 {
	low, high := int64(0), int64(len(items))/width
	for high-low > 1 {
		if middle := (low + high) / 2; r.before(rankOf(items[middle*width:])) {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}

// liesInBlocks reports whether a span that unchecked fences have given can be a block's.
func (p *part) liesInBlocks(s blockSpan) bool {
	return s.start >= segmentHeaderBytes && s.end >= s.start && s.end <= p.fencesAt && s.end-s.start <= maxBlockBytes
}

// block returns the checked bytes of a block.
func (p *part) block(s blockSpan, buf *[]byte) ([]byte, error) {
	if p.rebuilt != nil { // Bad bytes may lie between two blocks.
		s.end = min(s.end, s.start+maxBlockBytes)
	}
	if !p.liesInBlocks(s) {
		return nil, p.damage(p.fencesAt+s.number*fenceBytes, badFences)
	}
	b, err := p.read(s.start, s.end-s.start, buf)
	if err != nil {
		return nil, err
	}
	if p.rebuilt != nil {
		size, _ := p.seal.size(b, s.start)
		b = b[:min(size, len(b))]
	}
	cpu.PrefetchAll(b)
	if !p.seal.intact(b, s.start) {
		return nil, p.damage(s.start, badBlock)
	}
	return b, nil
}

// cachedBlock is block for a query. It takes a block that is not in memory from the cache, or else offers it to that.
func (p *part) cachedBlock(s blockSpan, buf *[]byte) ([]byte, error) {
	if p.cache == nil || !p.liesInBlocks(s) || p.handle.resident.Known(s.start, s.end-s.start+numberSlack) {
		return p.block(s, buf)
	}
	key := p.serial.blockKey(s.number)
	if b, _ := p.cache.Get(key); p.seal.intact(b, s.start) {
		return b, nil
	}
	if p.handle.inMemory(s.start, s.end-s.start+numberSlack) {
		return p.block(s, buf)
	}
	b, err := p.readFile(s.start, s.end-s.start, buf)
	if err != nil {
		return nil, err
	}
	if !p.seal.intact(b, s.start) {
		return nil, p.damage(s.start, badBlock)
	}
	p.cache.Offer(key, b[:len(b):len(b)+numberSlack])
	return b, nil
}

// areCached reports whether the cache has the blocks first..last.
func (p *part) areCached(first, last int64) bool {
	for number := first; number <= last; number++ {
		if p.cache == nil || !p.cache.Has(p.serial.blockKey(number)) {
			return false
		}
	}
	return true
}

// symbols returns the table that the file's bodies are coded with, from either of its copies.
func (p *part) symbols() (*symbols.Table, error) {
	if table := p.table.Load(); table != nil {
		return table, nil
	}
	h := p.handle
	section, err := p.directory.readSymbols(h.Segment, h.file, segmentHeaderBytes)
	if errors.Is(err, errs.Damaged) {
		section, err = p.directory.readSymbols(h.Segment, h.file, p.symbolsAt)
	}
	if err != nil {
		return nil, err
	}
	if section.sum != p.symbolsSum {
		return nil, p.damage(segmentHeaderBytes, badSymbols)
	}
	p.table.Store(section.table)
	return section.table, nil
}

// A symbolsSection is one copy of a file's symbols.
type symbolsSection struct {
	table *symbols.Table // nil if no body is coded
	bytes int64
	sum   uint32
}

// maxSymbolsBytes is more than any table takes.
const maxSymbolsBytes = 1 << 20

func (d *directory) symbolsSum(base Position, table []byte) uint32 {
	return crc32.Update(uint32(d.salt.at(base, uint32(len(table))))|1, castagnoli, table)
}

func (d *directory) encodeSymbols(base Position, table *symbols.Table) []byte {
	b := make([]byte, symbolsHeaderBytes)
	if table != nil {
		b = table.AppendTo(b)
	}
	le.PutUint32(b, uint32(len(b)))
	le.PutUint32(b[4:], d.symbolsSum(base, b[symbolsHeaderBytes:]))
	return b
}

// readSymbols reads the copy of a file's symbols that starts at a file offset.
func (d *directory) readSymbols(s Segment, file vfs.File, fileOffset int64) (symbolsSection, error) {
	damaged := d.damageAt(s, fileOffset, badSymbols)
	b, err := vfs.ReadUpTo(file, make([]byte, symbolsHeaderBytes), fileOffset)
	if err != nil {
		return symbolsSection{}, err
	}
	if len(b) < symbolsHeaderBytes || le.Uint32(b) < symbolsHeaderBytes || le.Uint32(b) > maxSymbolsBytes {
		return symbolsSection{}, damaged
	}
	section := symbolsSection{bytes: int64(le.Uint32(b)), sum: le.Uint32(b[4:])}
	b, err = vfs.ReadUpTo(file, make([]byte, section.bytes-symbolsHeaderBytes), fileOffset+symbolsHeaderBytes)
	if err != nil {
		return symbolsSection{}, err
	}
	if int64(len(b)) < section.bytes-symbolsHeaderBytes || d.symbolsSum(s.Base, b) != section.sum {
		return symbolsSection{}, damaged
	}
	if len(b) == 0 {
		return section, nil
	}
	if section.table, err = symbols.Parse(b); err != nil {
		return symbolsSection{}, damaged
	}
	return section, nil
}
