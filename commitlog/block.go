package commitlog

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/base/symbols"
)

// A block is the unit in which a sorted segment is read and checked. It holds runs, each of records of one queue:
//
//	block:  | CRC-32C | size u32 | check u16 | stored at i64 | run ... |
//	run:    | bytes shared with the last run's name | rest of the name | records, as one string |
//	record: | position | size of the rest | flags | shape | offset | stored at | time | tag | key | lists | body |
//
// A record says only how it differs from the one before it in its run. docs/formats/commitlog.md has the details.
const (
	blockHeaderBytes = 18
	maxBlockBytes    = maxRecordBytes + 2*fullBlockBytes

	// A block ends with a queue once it has enoughBlockBytes, and within a queue once it has fullBlockBytes. A read of
	// one record checks its whole block, and a queue that goes on in the next block has to name itself again.
	enoughBlockBytes = 1 << 10
	fullBlockBytes   = 2 << 10

	// maxCodedBytes is the longest body that is coded with symbols. Longer ones are for compression.type.
	maxCodedBytes = 4 << 10
)

// The flags of a record in a block.
const (
	newShape   = 1 << 0 // its kind, its fields and the length of its key follow
	offsetJump = 1 << 1 // its offset is not the next one
	codedBody  = 1 << 2

	tagMask    = 3 << 3
	lastTag    = 0 << 3 // the tag of the record before
	otherTag   = 1 << 3 // the tag that was the last before that one
	newTag     = 2 << 3 // a string follows
	earlierTag = 3 << 3 // the place in the run of such a string follows

	timeMask       = 3 << 5
	nanosFromGuess = 0 << 5
	milliFromGuess = 1 << 5
	wholeTime      = 2 << 5
)

// A shape is what most records have in common with the one before.
type shape struct {
	kind, fields byte // as in a frame
	keyBytes     int
}

// A runState is what the next record of a run is told from. Writer and reader keep it alike.
type runState struct {
	shape
	position Position
	offset   Offset
	storedAt Stamp
	skew     int64 // the last own time, less its record's stored time
}

func startOfRun(base Position, storedAt Stamp) runState {
	return runState{position: base, offset: -1, storedAt: storedAt}
}

// guessTime returns, in nanoseconds, the own time that the current record has if it keeps the skew.
func (s *runState) guessTime() int64 { return int64(s.storedAt) + s.skew }

// A blockSeal makes and checks the checksums of one file's blocks. They are salted with the store, the segment, the
// file's symbols and the block's file offset, so a block is never decoded with another file's symbols.
type blockSeal struct {
	salt salt
	base Position
}

func newBlockSeal(s salt, base Position, symbolsSum uint32) blockSeal {
	return blockSeal{s ^ salt(symbolsSum)<<32, base}
}

func (s blockSeal) mix(fileOffset int64, size uint32) uint64 {
	return s.salt.at(s.base+Position(fileOffset), size)
}

// finish fills in the header of a block, but for its stored time.
func (s blockSeal) finish(block []byte, fileOffset int64) {
	mix := s.mix(fileOffset, uint32(len(block)))
	le.PutUint32(block[4:], uint32(len(block)))
	le.PutUint16(block[8:], uint16(mix>>48))
	le.PutUint32(block, crc32.Update(uint32(mix), castagnoli, block[4:]))
}

// size returns the size of the block that b starts with, if its header passes the check.
func (s blockSeal) size(b []byte, fileOffset int64) (size int, ok bool) {
	if len(b) < blockHeaderBytes {
		return 0, false
	}
	n := le.Uint32(b[4:])
	ok = n >= blockHeaderBytes && n <= maxBlockBytes && le.Uint16(b[8:]) == uint16(s.mix(fileOffset, n)>>48)
	return int(n), ok
}

// intact reports whether b is exactly the block that was written at a file offset.
func (s blockSeal) intact(b []byte, fileOffset int64) bool {
	return len(b) >= blockHeaderBytes &&
		le.Uint32(b) == crc32.Update(uint32(s.mix(fileOffset, uint32(len(b)))), castagnoli, b[4:])
}

// A blockEncoder gathers records, which it is given in the order of their ranks, into a block.
type blockEncoder struct {
	base    Position
	symbols *symbols.Encoder // nil if bodies stay as they are

	block   []byte    // the header and the finished runs; empty before the first record
	firstAt Stamp     // the stored time of the block's first record
	named   QueueName // the queue of the last finished run

	queue QueueName // of the open run
	run   []byte
	runState
	tags   [2]string // the last, and the other
	listed []listedTag

	record []byte
}

// A listedTag is a tag that the open run has spelt out, and where.
type listedTag struct {
	tag string
	at  int
}

func (e *blockEncoder) empty() bool { return len(e.block) == 0 }
func (e *blockEncoder) size() int   { return len(e.block) + len(e.queue) + len(e.run) }

// endsBefore reports whether a record belongs in the next block.
func (e *blockEncoder) endsBefore(r *Record) bool {
	if e.empty() {
		return false
	}
	if r.Queue != e.queue {
		return e.size() >= enoughBlockBytes || r.Size >= fullBlockBytes
	}
	return e.size() >= fullBlockBytes || r.Size >= fullBlockBytes
}

func (e *blockEncoder) add(r *Record) {
	if e.empty() {
		e.begin(r.StoredAt)
	}
	if len(e.run) == 0 || r.Queue != e.queue {
		e.endRun()
		e.queue = r.Queue
		e.runState = startOfRun(e.base, e.firstAt)
	}
	e.run = appendNumber(e.run, uint64(r.Position-e.position))
	e.position = r.Position

	b := e.record[:0]
	b = append(b, 0) // the flags
	b = e.appendNumbers(b, r)
	tagAt := len(b)
	b = e.appendTag(b, r.Tag)
	b = append(b, r.Key...)
	b = r.appendLists(b, "")
	b = e.appendBody(b, r)
	e.record = b

	e.run = appendString(e.run, b)
	if b[0]&tagMask == newTag {
		e.listed = append(e.listed, listedTag{r.Tag, len(e.run) - len(b) + tagAt})
	}
}

func (e *blockEncoder) begin(storedAt Stamp) {
	e.block = le.AppendUint64(append(e.block, make([]byte, blockHeaderBytes-8)...), uint64(storedAt))
	e.firstAt = storedAt
	e.named = ""
}

// appendNumbers adds a record's shape, offset and times to b, which starts with its flags.
func (e *blockEncoder) appendNumbers(b []byte, r *Record) []byte {
	if s := (shape{r.kindByte(), r.fields(), len(r.Key)}); s != e.shape {
		b[0] |= newShape
		b = appendNumber(append(b, s.kind, s.fields), uint64(s.keyBytes))
		e.shape = s
	}
	if r.Offset != e.offset+1 {
		b[0] |= offsetJump
		b = appendSigned(b, int64(r.Offset-e.offset-1))
	}
	e.offset = r.Offset
	b = appendSigned(b, int64(r.StoredAt-e.storedAt))
	e.storedAt = r.StoredAt
	if !r.OwnTime {
		return b
	}
	if uint64(r.Time.Sec) >= nanosSecEnd {
		b[0] |= wholeTime
		return r.Time.appendTo(b)
	}
	const milli = int64(time.Millisecond)
	nanos, guess := r.Time.Sec*1e9+int64(r.Time.Nsec), e.guessTime()
	e.skew = nanos - int64(r.StoredAt)
	if nanos%milli == 0 {
		b[0] |= milliFromGuess
		return appendSigned(b, nanos/milli-guess/milli)
	}
	return appendSigned(b, nanos-guess)
}

func (e *blockEncoder) appendTag(b []byte, tag string) []byte {
	if tag == "" || tag == e.tags[0] {
		return b
	}
	other := e.tags[1]
	e.tags = [2]string{tag, e.tags[0]}
	if tag == other {
		b[0] |= otherTag
		return b
	}
	if i := slices.IndexFunc(e.listed, func(t listedTag) bool { return t.tag == tag }); i >= 0 {
		b[0] |= earlierTag
		return appendNumber(b, uint64(e.listed[i].at))
	}
	b[0] |= newTag
	return appendString(b, tag)
}

func (e *blockEncoder) appendBody(b []byte, r *Record) []byte {
	if e.symbols != nil && codable(r) {
		if coded := e.symbols.Append(b, r.Body); len(coded)-len(b) < len(r.Body) {
			coded[0] |= codedBody
			return coded
		}
	}
	return append(b, r.Body...)
}

// codable reports whether symbols may shorten a record's body.
func codable(r *Record) bool { return len(r.Body) > 0 && len(r.Body) <= maxCodedBytes && !r.Compressed }

func (e *blockEncoder) endRun() {
	if len(e.run) == 0 {
		return
	}
	shared := 0
	for shared < min(len(e.named), len(e.queue)) && e.named[shared] == e.queue[shared] {
		shared++
	}
	e.block = appendNumber(e.block, uint64(shared))
	e.block = appendString(e.block, e.queue[shared:])
	e.block = appendString(e.block, e.run)
	e.named = e.queue
	e.run = e.run[:0]
	e.tags = [2]string{}
	e.listed = e.listed[:0]
}

// finish returns the block, which is valid until the next add. Without a record, that is the block that ends a file.
func (e *blockEncoder) finish(seal blockSeal, fileOffset int64) []byte {
	if e.empty() {
		e.begin(0)
	}
	e.endRun()
	block := e.block
	e.block = e.block[:0]
	seal.finish(block, fileOffset)
	return block
}
