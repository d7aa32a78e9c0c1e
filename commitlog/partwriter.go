package commitlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/base/symbols"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// A new part's symbols are trained on its first records, which are those of queues at random. They end at
	// sampleBodyBytes, or at so many bytes of records.
	sampleRecordBytes = 2 << 20

	// A part is written a huge page at a time, so that the system can cache it in those. Queries read it at random, and
	// would otherwise miss the TLB at each step.
	partBufferBytes = vfs.HugePageBytes
)

// A partWriter writes one part of a sorted segment, under a temporary name.
type partWriter struct {
	log   *Log
	name  Segment // its Base, End and Part
	file  vfs.File
	pacer *pace.Pacer
	// expectedBytes is about what the part's records took as they were written.
	expectedBytes int64

	sample                  []rankedRecord // not yet written, since the symbols are not known
	sampleBodies, sampleAll int64
	sampleLimit             int64
	symbolsSection          []byte // nil until the sample has ended
	ownOnly                 bool   // the sample had none but the store's own records

	seal    blockSeal
	encoder blockEncoder
	index   indexBuilder
	digest  recordDigest
	buf     []byte
	flushed int64
}

type rankedRecord struct {
	key sortKey
	Record
}

// tempPath returns the path of a part that is being written, whose last name is not known yet.
func (l *Log) tempPath(s Segment) string {
	return l.path(Segment{Base: s.Base, End: s.End, AsOf: s.End, Part: s.Part, Parts: s.Part + 1}) + vfs.TempSuffix
}

// createPart begins a part that is to stay under a size.
func (l *Log) createPart(name Segment, limit, expectedBytes int64, pacer *pace.Pacer) (*partWriter, error) {
	file, err := l.fs.Create(l.tempPath(name))
	if err != nil {
		return nil, err
	}
	return &partWriter{
		log: l, name: name, file: file, pacer: pacer,
		expectedBytes: expectedBytes, sampleLimit: min(sampleRecordBytes, limit/4),
		encoder: blockEncoder{base: name.Base}, index: indexBuilder{base: name.Base, pacer: pacer},
		buf: segmentHeader{l.id, name.Base}.encode(),
	}, nil
}

func (w *partWriter) offset() int64 { return w.flushed + int64(len(w.buf)) }

// endsBefore reports whether a record has to go to the next part, for this one to stay under a size. The store's own
// records also get a part to themselves if they are many, since they die sooner than messages and need no symbols.
func (w *partWriter) endsBefore(key sortKey, r *Record, limit int64) bool {
	if w.index.Records == 0 && len(w.sample) == 0 {
		return false
	}
	if w.ownOnly && key >= firstUserKey || w.index.Records == maxPartRecords {
		return true
	}
	// The margin is for the lifetimes and the footer, and for other symbols when the part is written again.
	const marginFraction = 32
	size := w.offset() + w.sampleAll + int64(w.encoder.size()+len(w.symbolsSection)) + w.index.mostBytes()
	return size+int64(r.Size) > limit-limit/marginFraction
}

// add takes the next record in the order of ranks.
func (w *partWriter) add(key sortKey, r *Record) error {
	if int(r.Size) != r.EncodedBytes() { // A block does not keep the size.
		return w.log.damageAt(Segment{Base: w.name.Base}, 0, atPosition(errMalformed.Error(), r.Position))
	}
	if w.symbolsSection != nil {
		return w.write(key, r)
	}
	w.sample = append(w.sample, rankedRecord{key, r.Clone()})
	w.sampleAll += int64(r.Size)
	if codable(r) {
		w.sampleBodies += int64(len(r.Body))
	}
	enough := w.sampleAll >= w.sampleLimit/2 && key < firstUserKey
	if !enough && w.sampleAll < w.sampleLimit && w.sampleBodies < sampleBodyBytes {
		return nil
	}
	w.ownOnly = key < firstUserKey
	return w.endSample(w.sampleBodies * max(w.expectedBytes/w.sampleAll, 1))
}

// endSample chooses the symbols for a part with about so many bytes of bodies, and writes them and the sample.
func (w *partWriter) endSample(bodyBytes int64) error {
	sample := bodySample{allBytes: bodyBytes}
	for i := range w.sample {
		if r := &w.sample[i].Record; codable(r) {
			sample.bodies = append(sample.bodies, r.Body)
		}
	}
	w.useSymbols(&sample)
	for i := range w.sample {
		if err := w.write(w.sample[i].key, &w.sample[i].Record); err != nil {
			return err
		}
	}
	w.sample = nil
	w.sampleAll = 0
	return nil
}

// useSymbols trains the part's symbols, and writes them. It comes before any record is written.
func (w *partWriter) useSymbols(sample *bodySample) {
	// The table stands twice, so it has to gain twice as much.
	table := symbols.Train(sample.bodies, sample.allBytes/2, w.pacer)
	if table != nil {
		w.encoder.symbols = table.Encoder()
	}
	w.symbolsSection = w.log.encodeSymbols(w.name.Base, table)
	w.seal = newBlockSeal(w.log.salt, w.name.Base, le.Uint32(w.symbolsSection[4:]))
	w.buf = append(w.buf, w.symbolsSection...)
}

func (w *partWriter) write(key sortKey, r *Record) error {
	if w.encoder.endsBefore(r) {
		if err := w.put(w.encoder.finish(w.seal, w.offset())); err != nil {
			return err
		}
	}
	at := rank{key, r.Position}
	if w.encoder.empty() {
		w.index.addBlock(at, w.offset())
	}
	w.encoder.add(r)
	w.index.addRecord(at, r.Size)
	w.digest.add(r)
	return nil
}

// put adds bytes to the file.
func (w *partWriter) put(b []byte) error {
	if w.offset()+int64(len(b)) > math.MaxUint32 {
		return errors.New("a part of a sorted segment has outgrown 4 GiB")
	}
	for len(b) > 0 {
		n := min(len(b), partBufferBytes-len(w.buf))
		w.buf = append(w.buf, b[:n]...)
		b = b[n:]
		if len(w.buf) == partBufferBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *partWriter) flush() error {
	if _, err := w.file.WriteAt(w.buf, w.flushed); err != nil {
		return err
	}
	// A sync of the log has to wait behind all that the disk has been given at once, so the disk starts on it now.
	w.file.StartSync(w.flushed, int64(len(w.buf)))
	w.flushed = w.offset()
	w.buf = w.buf[:0]
	return nil
}

// finish writes all that follows the records, for a rewrite at a moment, and syncs the file.
func (w *partWriter) finish(rewrite Moment, lifetimes *Lifetimes) error {
	if w.symbolsSection == nil {
		if err := w.endSample(w.sampleBodies); err != nil {
			return err
		}
	}
	if !w.encoder.empty() {
		if err := w.put(w.encoder.finish(w.seal, w.offset())); err != nil {
			return err
		}
	}
	w.name.AsOf = rewrite.Length
	encoded := lifetimes.encode(rewrite)
	f := partFooter{
		end: w.name.End, asOf: rewrite.Length, cleanedAt: rewrite.At, number: w.name.Part,
		symbolsBytes: int64(len(w.symbolsSection)), symbolsSum: le.Uint32(w.symbolsSection[4:]),
		lifetimes: int64(len(encoded) / lifetimeBytes), lifetimesSum: crc32.Checksum(encoded, castagnoli),
	}
	index := w.index.finish(&f, w.seal, w.offset())
	last := w.encoder.finish(w.seal, w.offset())
	for _, section := range [][]byte{last, index, w.symbolsSection, encoded, f.encode()} {
		if err := w.put(section); err != nil {
			return err
		}
	}
	if err := w.flush(); err != nil {
		return err
	}
	return w.file.Sync()
}

// readBack decodes the finished part and compares it with what it was given, before it becomes the only copy.
func (w *partWriter) readBack(moved func(bytes int64) error) error {
	path := w.log.tempPath(w.name)
	scan := blockScanner{
		directory: &directory{fs: w.log.fs, lone: path, id: w.log.id, salt: w.log.salt},
		segment:   w.name, report: new(Visitor).report,
	}
	var digest recordDigest
	check := func() error {
		if err := scan.begin(w.file, false); err != nil {
			return err
		}
		for {
			more, err := scan.nextRecord()
			if err != nil {
				return err
			}
			if !more {
				return scan.checkIndex()
			}
			digest.add(&scan.record)
			if err := moved(int64(scan.record.Size)); err != nil {
				return err
			}
		}
	}
	// The store itself is not damaged, so the error must not say that it is.
	switch err := check(); {
	case errors.Is(err, errs.Damaged):
		return fmt.Errorf("%s does not read back as it was written: %s", path, err.Error())
	case err != nil:
		return err
	case digest.sum != w.digest.sum:
		return fmt.Errorf("%s does not read back as it was written: its records differ", path)
	}
	return nil
}

// A recordDigest is a checksum of all that some records say, whatever they are stored in.
type recordDigest struct {
	sum uint32
	buf []byte
}

func (d *recordDigest) add(r *Record) {
	b := le.AppendUint64(d.buf[:0], uint64(r.Position))
	b = append(le.AppendUint64(b, uint64(r.StoredAt)), r.kindByte(), r.fields())
	d.buf = r.appendFields(b)
	d.sum = cpu.CRC32C(d.sum, d.buf)
}
