package commitlog

import (
	"errors"

	"github.com/braidlog/braid/internal/base/vfs"
)

// This file serves those who carry the plain log elsewhere as bytes, and put it together again.

// A Batch describes one whole batch of a plain segment.
type Batch struct {
	Bytes     int
	LastAt    int // where its last record starts, among those bytes
	StoredAt  Stamp
	Seal      bool // it is the segment's seal
	Timeline  bool // its first record begins a timeline
	EndsErase bool // it says that an erasure has finished
}

// A BatchState says what some bytes start with.
type BatchState int

// The states of the bytes at a position.
const (
	WholeBatch BatchState = iota
	ShortBatch            // they end too early to tell
	NoBatch               // they are blank, torn or corrupt
)

// CheckBatch checks the batch at the start of b, which lies at a position of a store's log.
func CheckBatch(id StoreID, b []byte, p Position) (batch Batch, _ BatchState) {
	salt := saltOf(id)
	for {
		f, at := frame(b[batch.Bytes:]), p+Position(batch.Bytes)
		if len(f) < frameBytes {
			return Batch{}, ShortBatch
		}
		size, ok := f.size(salt, at)
		if ok && size > len(f) {
			return Batch{}, ShortBatch
		}
		if !ok || !f[:size].intact(salt, at) {
			return Batch{}, NoBatch
		}
		if batch.Bytes == 0 {
			batch.StoredAt = f.storedAt()
			batch.Seal = f.kind() == kindSeal
			batch.Timeline = f.kind() == KindTimeline
		}
		batch.EndsErase = batch.EndsErase || f.kind() == KindErased
		batch.LastAt = batch.Bytes
		batch.Bytes += size
		if f.endsBatch() {
			return batch, WholeBatch
		}
	}
}

// DecodeFirst decodes the first record of a batch that CheckBatch has found whole. The record's bytes are b's.
func DecodeFirst(b []byte, p Position, into *Record) error {
	return into.decode(b[:le.Uint32(b[4:])], p)
}

// NextBase returns the base of the segment that follows a seal at a position. Its first record is at Origin from there.
func NextBase(seal Position) Position { return seal + sealBytes }

// EncodeRoll returns the bytes with which a store's log moves on at a position: the seal and the trailer that end one
// segment, and the header of the next.
func EncodeRoll(id StoreID, seal Position, at Stamp) (end, header []byte) {
	r := Record{Kind: kindSeal, StoredAt: at, Location: Location{seal, frameBytes}}
	end = make([]byte, frameBytes)
	r.encode(end, saltOf(id), seal, true)
	next := NextBase(seal)
	return append(end, saltOf(id).trailer(next)...), segmentHeader{id, next}.encode()
}

// AddRecord durably appends a batch of one record to a log that has no writer, and whose last segment is plain and ends
// at a position.
func (l *Log) AddRecord(end Position, r Record) error {
	r.Location = Location{end, uint32(r.EncodedBytes())}
	b := make([]byte, r.Size)
	r.encode(b, l.salt, end, true)
	segments := l.names()
	last := segments[len(segments)-1]
	file, err := l.fs.Open(l.path(last), vfs.ReadWrite)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(b, int64(end-last.Base))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return l.WriteDurableMark(r.End())
}

// ParseSegmentName is the inverse of Segment.String.
func ParseSegmentName(name string) (_ Segment, ok bool) { return parseSegmentName(name) }
