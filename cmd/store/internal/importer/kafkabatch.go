package importer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
)

// The layout of a record batch of version 2.
const (
	kafkaLengthEnd   = 12 // the length counts the bytes from here
	kafkaMagicAt     = 16
	kafkaChecksumEnd = 21 // the checksum covers the bytes from here
	kafkaHeaderBytes = 61
	kafkaMagic       = 2

	kafkaCodecMask     = 7
	kafkaLogAppendTime = 1 << 3
	kafkaTransactional = 1 << 4
	kafkaControl       = 1 << 5

	kafkaOldestBytes = 26 // the shortest message of version 0
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	kafkaCodecs = []codec{codecNone, codecGzip, codecSnappy, codecLZ4, codecZstd}
)

// A kafkaBatch has passed its checksum. Its bytes are the window's.
type kafkaBatch struct {
	at                location
	size              int64
	first, next       int64 // its offsets are first <= offset < next
	attributes        int16
	baseTime, maxTime int64
	producer          int64
	count             int64
	packed            []byte
}

func (b *kafkaBatch) is(attribute int16) bool { return b.attributes&attribute != 0 }

// readKafkaBatch reads a batch whose offsets should be floor or higher. If it fails after reading
// the whole batch, the size is set.
func readKafkaBatch(w *window, position, floor int64) (b kafkaBatch, err error) {
	head, err := w.bytes(position, kafkaHeaderBytes)
	if err != nil {
		return b, err
	}
	f := fields{rest: head}
	b.first = f.int64()
	size := kafkaLengthEnd + int64(f.int32())
	f.take(4) // the leader epoch
	magic := f.unsigned(1)
	// A segment's index holds offsets in 31 bits. The checksum does not cover the base offset.
	inOrder := b.first >= floor && b.first-w.base <= math.MaxInt32
	switch {
	case f.bad:
		return b, flawCutShort
	case size < kafkaOldestBytes || magic == kafkaMagic && size < kafkaHeaderBytes:
		return b, flaw("the batch's length is impossible")
	case size > w.end-position:
		return b, flawCutShort
	case !inOrder && (magic != kafkaMagic || size > blockBytes):
		return b, flaw("the batch's offset is out of order")
	case len(bytes.TrimRight(head[kafkaMagicAt:], "\x00")) == 0:
		return b, flaw("the batch's header is unfinished")
	case magic != kafkaMagic:
		return b, unsupportedf("the message format has version (magic) %d, and only version 2, which Kafka 0.11 and later write, can be read", magic)
	case size > blockBytes:
		return b, tooLong("batch", size)
	}
	whole, err := w.bytes(position, size)
	if err != nil {
		return b, err
	}
	b.at = w.at(position)
	b.size = size
	f = fields{rest: whole[kafkaMagicAt+1:]}
	if uint32(f.int32()) != crc32.Checksum(whole[kafkaChecksumEnd:], castagnoli) {
		return b, flawChecksum
	}
	if !inOrder { // the batch is whole, so no write was torn
		return b, damagedf("the batch starts at offset %d where the log has reached %d, so its base offset or an earlier one is wrong", b.first, floor)
	}
	b.attributes = f.int16()
	b.next = b.first + int64(f.int32()) + 1
	b.baseTime = f.int64()
	b.maxTime = f.int64()
	b.producer = f.int64()
	f.take(6) // the producer's epoch and sequence
	b.count = int64(f.int32())
	b.packed = f.rest
	if b.next <= b.first || b.count < 0 || b.count > b.next-b.first {
		return b, damagedf("the batch has %d records for %d offsets", b.count, b.next-b.first)
	}
	return b, nil
}

// startsAsKafka reports whether a segment's first bytes hold an offset that its name allows.
func startsAsKafka(f *logFile, head []byte) bool {
	all := fields{rest: head}
	first := all.int64()
	return all.bad && bytes.HasPrefix(binary.BigEndian.AppendUint64(nil, uint64(f.base)), head) ||
		!all.bad && first >= f.base && first-f.base <= math.MaxInt32
}

// A kafkaRecord's bytes last until the next is read.
type kafkaRecord struct {
	offset, time int64
	key, value   []byte
	headers      []kafkaHeader
}

type kafkaHeader struct{ name, value []byte }

// each visits the batch's records. The errors of visit are passed on as they are.
func (b *kafkaBatch) each(u *unpacker, visit func(*kafkaRecord) error) error {
	if b.count == 0 {
		return nil // compaction has left the header alone
	}
	number := int(b.attributes & kafkaCodecMask)
	if number >= len(kafkaCodecs) {
		return b.at.wrap(unsupportedf("the batch is compressed with codec %d", number))
	}
	data, err := u.unpack(kafkaCodecs[number], b.packed)
	if err != nil {
		return b.at.wrap(err)
	}
	all := fields{rest: data}
	r := kafkaRecord{offset: b.first - 1}
	for i := range b.count {
		if err := b.decode(all.take(all.varint()), &r); err != nil {
			return b.at.wrap(fmt.Errorf("record %d of the batch: %w", i+1, err))
		}
		if err := visit(&r); err != nil {
			return err
		}
	}
	if !all.whole() {
		return b.at.wrap(damagedf("the batch has bytes after its last record"))
	}
	return nil
}

// decode reads the record after r into r.
func (b *kafkaBatch) decode(data []byte, r *kafkaRecord) error {
	f := fields{rest: data}
	f.take(1) // attributes, of which there are none
	previous := r.offset
	r.time = b.baseTime + f.varint()
	r.offset = b.first + f.varint()
	if b.is(kafkaLogAppendTime) {
		r.time = b.maxTime
	}
	r.key = f.nullable()
	r.value = f.nullable()
	r.headers = r.headers[:0]
	count := f.varint()
	if count > commitlog.MaxListItems {
		return fmt.Errorf("%w: it has %d headers, and the limit is %d", braid.ErrTooLarge, count, commitlog.MaxListItems)
	}
	for i := int64(0); i < count && !f.bad; i++ {
		r.headers = append(r.headers, kafkaHeader{f.take(f.varint()), f.nullable()})
	}
	switch {
	case count < 0 || !f.whole():
		return damagedf("its fields do not add up to its length")
	case r.offset <= previous || r.offset >= b.next:
		return damagedf("its offset, %d, is out of order", r.offset)
	}
	return nil
}

// walkKafka visits a segment's batches. It returns where they end and the offset after them, and
// with that the error that stopped it, if any.
func walkKafka(w *window, visit func(*kafkaBatch) error) (position, next int64, err error) {
	next = w.base
	for position < w.end {
		b, err := readKafkaBatch(w, position, next)
		if err != nil {
			if !isFlaw(err) && isAboutContent(err) {
				err = w.at(position).wrap(err)
			}
			return position, next, err
		}
		if err := visit(&b); err != nil {
			return position, next, err
		}
		position += b.size
		next = b.next
	}
	return position, next, nil
}
