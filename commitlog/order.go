package commitlog

import (
	"hash/crc32"
	"math/bits"
	"slices"
	"sort"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/pace"
)

// A part's order lists its records by position, each with the number of its block. It is cut into chunks of one size,
// of which only the last is shorter:
//
//	chunk: | CRC-32C | from u48 | to u48 | entries u8 | entry ... | zeros |
//
// From and to count from the segment's base, and the chunks cover the segment without a gap. So one chunk proves that a
// position is not in the part. An entry is a number: the distance from the position before, above the block's number.
const (
	chunkBytes       = 256
	chunkHeaderBytes = 17
	chunksPerSummary = 4
)

func uint48(b []byte) Position {
	return Position(le.Uint32(b)) | Position(le.Uint16(b[4:]))<<32
}

func putUint48(b []byte, p Position) {
	le.PutUint32(b, uint32(p))
	le.PutUint16(b[4:], uint16(p>>32))
}

func chunkSum(seal blockSeal, number int64, chunk []byte) uint32 {
	return cpu.CRC32C(uint32(seal.mix(0, chunkBytes))+uint32(number), chunk[4:])
}

// blockBits returns how many of an entry's bits are the number of its block.
func (f *partFooter) blockBits() int { return bits.Len64(uint64(max(f.blocks-1, 0))) }

// An indexBuilder makes the fences, the order and the summary of a part, and counts its contents. It is told of each
// block and then of that block's records.
type indexBuilder struct {
	Contents
	base   Position
	pacer  *pace.Pacer
	fences []byte
	order  []uint64 // the distance from the base, above the block's number
}

func (x *indexBuilder) blocks() int64 { return int64(len(x.fences)) / fenceBytes }

func (x *indexBuilder) addBlock(first rank, fileOffset int64) {
	x.fences = le.AppendUint32(first.appendTo(x.fences), uint32(fileOffset))
}

func (x *indexBuilder) addRecord(r rank, size uint32) {
	if x.Records == 0 {
		x.first = r
	}
	if x.Records == 0 || r.key != x.last.key {
		x.Queues++
	}
	x.last = r
	x.Records++
	x.RecordBytes += int64(size)
	x.order = append(x.order, uint64(r.position-x.base)<<blockNumberBits|uint64(x.blocks()-1))
}

// mostBytes returns a size that the index is very unlikely to exceed.
func (x *indexBuilder) mostBytes() int64 {
	const entryBytes = 6 // with its share of a chunk's header and of the summary
	return x.blocks()*(fenceBytes+1) + x.Records*entryBytes
}

// finish returns the fences, the order and the summary as one, for blocks that end at a file offset. It fills in what
// the footer, whose end is set, says of them.
func (x *indexBuilder) finish(f *partFooter, seal blockSeal, blocksEnd int64) []byte {
	f.Contents = x.Contents
	f.blocks = x.blocks()
	x.addBlock(rank{x.last.key, x.last.position + 1}, blocksEnd)
	f.fencesSum = crc32.Checksum(x.fences, castagnoli)

	pace.Sort(x.pacer, x.order)
	b := slices.Grow(x.fences, int(x.mostBytes()))
	b = x.appendOrder(b, f, seal)
	f.orderBytes = int64(len(b) - len(x.fences))

	summaryAt := len(b)
	for i := int64(0); i < f.blocks; i += fencesPerSummary {
		b = append(b, b[i*fenceBytes:][:rankBytes]...)
	}
	for at := len(x.fences); at < summaryAt; at += chunksPerSummary * chunkBytes {
		b = le.AppendUint64(b, uint64(uint48(b[at+4:])))
	}
	f.summarySum = crc32.Checksum(b[summaryAt:], castagnoli)
	return slices.Grow(b, numberSlack)
}

func (x *indexBuilder) appendOrder(b []byte, f *partFooter, seal blockSeal) []byte {
	entries := x.order
	var from Position
	for number := int64(0); number == 0 || len(entries) > 0; number++ {
		start := len(b)
		b = append(b, make([]byte, chunkHeaderBytes)...)
		n, to := 0, f.end-x.base
		for last := from; n < len(entries); n++ {
			p, block := Position(entries[n]>>blockNumberBits), entries[n]%(1<<blockNumberBits)
			longer := appendNumber(b, uint64(p-last)<<f.blockBits()|block)
			if len(longer)-start > chunkBytes {
				b = append(b, make([]byte, start+chunkBytes-len(b))...)
				to = p
				break
			}
			b = longer
			last = p
		}
		chunk := b[start:]
		putUint48(chunk[4:], from)
		putUint48(chunk[10:], to)
		chunk[16] = byte(n)
		le.PutUint32(chunk, chunkSum(seal, number, chunk))
		x.pacer.Count(n)
		entries = entries[n:]
		from = to
	}
	return b
}

// An orderCursor stands on an entry of a part's order. Past the last, its position is the segment's end.
type orderCursor struct {
	part     *part
	position Position
	block    int64

	number int64 // of the chunk
	chunk  []byte
	at     int
	left   int // entries in the chunk
	buf    []byte
}

// enterChunk checks a chunk, and puts the cursor before its first entry.
func (c *orderCursor) enterChunk(number int64, chunk []byte) error {
	p := c.part
	if len(chunk) < chunkHeaderBytes || le.Uint32(chunk) != chunkSum(p.seal, number, chunk) {
		return c.damage(number)
	}
	c.number = number
	c.chunk = chunk
	c.at = chunkHeaderBytes
	c.left = int(chunk[16])
	c.position = p.seal.base + uint48(chunk[4:])
	return nil
}

func (c *orderCursor) damage(number int64) error {
	return c.part.damage(c.part.orderAt+number*chunkBytes, badOrder)
}

// readChunks returns up to so many chunks from one on, unchecked.
func (c *orderCursor) readChunks(first, n int64) ([]byte, error) {
	p := c.part
	return p.read(p.orderAt+first*chunkBytes, min(n*chunkBytes, p.orderBytes-first*chunkBytes), &c.buf)
}

// enterChunkOf enters the chunk that covers a position of the segment.
func (c *orderCursor) enterChunkOf(p *part, position Position) error {
	c.part = p
	distance := position - p.seal.base
	after := sort.Search(len(p.orderSummary)/8, func(i int) bool {
		return Position(le.Uint64(p.orderSummary[8*i:])) > distance
	})
	number := int64(max(after-1, 0)) * chunksPerSummary
	b, err := c.readChunks(number, chunksPerSummary)
	if err != nil {
		return err
	}
	for len(b) >= chunkBytes+chunkHeaderBytes && uint48(b[chunkBytes+4:]) <= distance {
		b = b[chunkBytes:]
		number++
	}
	if err := c.enterChunk(number, b[:min(len(b), chunkBytes)]); err != nil {
		return err
	}
	if distance < uint48(b[4:]) || distance >= uint48(b[10:]) {
		return c.damage(number + 1)
	}
	return nil
}

// step moves to the next entry of the chunk, which has one left.
func (c *orderCursor) step() {
	var entry uint64
	entry, c.at = numberAt(c.chunk, c.at)
	shift := c.part.blockBits()
	c.position += Position(entry >> shift)
	c.block = int64(entry & (1<<shift - 1))
	c.left--
}

// find moves to the entry of a position, and reports whether the part has one.
func (c *orderCursor) find(p *part, position Position) (bool, error) {
	if err := c.enterChunkOf(p, position); err != nil {
		return false, err
	}
	for c.left > 0 {
		c.step()
		if c.position >= position {
			return c.position == position, nil
		}
	}
	return false, nil
}

// seek moves to the first entry from a position of the segment on.
func (c *orderCursor) seek(p *part, position Position) error {
	if err := c.enterChunkOf(p, position); err != nil {
		return err
	}
	for {
		if err := c.next(); err != nil {
			return err
		}
		if c.position >= position {
			return nil
		}
	}
}

// next moves to the next entry.
func (c *orderCursor) next() error {
	for c.left == 0 {
		if c.number+1 >= c.part.chunks() {
			c.position = c.part.end
			return nil
		}
		chunk, err := c.readChunks(c.number+1, 1)
		if err != nil {
			return err
		}
		if err := c.enterChunk(c.number+1, chunk); err != nil {
			return err
		}
	}
	c.step()
	if c.at > len(c.chunk) || c.position < c.part.seal.base || c.position >= c.part.end {
		return c.damage(c.number)
	}
	return nil
}

// earliest returns the cursor with the lowest position.
func earliest(cursors []orderCursor) *orderCursor {
	first := &cursors[0]
	for i := 1; i < len(cursors); i++ {
		if cursors[i].position < first.position {
			first = &cursors[i]
		}
	}
	return first
}
