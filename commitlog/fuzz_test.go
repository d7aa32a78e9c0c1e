package commitlog

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
)

// FuzzSegment puts any bytes in the place of a log's first segment, plain or packed, and reads them
// in every way. With restamp set it first corrects their checksums, which the fuzzer could not guess,
// so that the decoders behind those are reached.
func FuzzSegment(f *testing.F) {
	r := newRig(f, writerConfig(512, false))
	records := append(r.batch(laden(), message("")), r.putMany(3)...)
	r.vouch()
	unsealed := r.image()[pathOf(Segment{})]
	r.roll()
	sealed, successor := r.image()[pathOf(Segment{})], Segment{Base: r.ActiveBase()}
	must(f, r.rewrite([]Record{records[0], records[1], records[3]}))
	packedSegment, others := r.log.names()[0], image{pathOf(successor): r.image()[pathOf(successor)]}
	for _, restamp := range []bool{false, true} {
		f.Add(unsealed, false, restamp)
		f.Add(sealed, false, restamp)
		f.Add(sealed[:100], false, restamp)
		f.Add(r.image()[pathOf(packedSegment)], true, restamp)
		f.Add(sealed, true, restamp)
	}

	f.Fuzz(func(t *testing.T, data []byte, packed, restamp bool) {
		s, im := Segment{}, others.clone()
		if packed {
			s = packedSegment
		}
		if im[pathOf(s)] = data; restamp {
			im[pathOf(s)] = restamped(s, data)
		}
		if n := allocatedBy(func() { readEveryWay(t, im.open(t), s, records) }); n > 16*maxRecordBytes+1000*uint64(len(data)) {
			t.Fatalf("allocated %d bytes for a file of %d", n, len(data))
		}
		checkRecovery(t, im)
	})
}

// restamped returns a copy of a segment with a true header, and true checksums wherever its sizes
// and its table say that there is one.
func restamped(s Segment, data []byte) []byte {
	b := append(segmentHeader{testID, s.Base}.encode(), data[min(len(data), segmentHeaderBytes):]...)
	footer := len(b) - footerBytes
	if !s.Rewritten() || footer < segmentHeaderBytes {
		restampRecords(b[segmentHeaderBytes:], Origin)
		return b
	}
	runs := min(int(b[footer+24]), (footer-segmentHeaderBytes)/runBytes)
	copy(b[footer:], encodeFooter(s, 0, runs, nil))
	tableStart := footer - runs*runBytes
	t := table{b[tableStart:footer], tableSeed(saltOf(testID), s.Base)}
	for i := range runs {
		le.PutUint32(t.bytes[i*runBytes+12:], t.sum(i, t.bytes[i*runBytes:][:12]))
		if r := t.peek(i); r.fileOffset >= segmentHeaderBytes && r.fileOffset < int64(tableStart) {
			restampRecords(b[r.fileOffset:tableStart], r.position)
		}
	}
	return b
}

func restampRecords(b []byte, p Position) {
	for s := saltOf(testID); len(b) >= frameBytes; {
		size := le.Uint32(b[4:])
		le.PutUint16(b[8:], uint16(s.at(p, size)>>48))
		if size < frameBytes || int64(size) > int64(len(b)) {
			return
		}
		le.PutUint32(b, frame(b[:size]).checksum(s, p))
		b, p = b[size:], p+Position(size)
	}
}

func readEveryWay(t *testing.T, l *Log, s Segment, originals []Record) {
	typed := func(call string, err error) {
		expected := []error{nil, errs.Damaged, errs.NewerFormat, errs.NotStore, ErrGone, ErrNotSegment}
		if !slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
			t.Fatalf("%s: untyped error: %v", call, err)
		}
	}
	visitor := func() Visitor {
		last := Position(-1)
		return Visitor{
			Record: func(r *Record) error {
				if r.Position <= last {
					t.Fatalf("a record at %d follows one at %d", r.Position, last)
				}
				last = r.Position
				checkRoundTrip(t, r)
				return nil
			},
			Flaw: func(f Flaw) error {
				if f.Bytes < 0 || f.Damage.Byte < 0 || f.From > f.To {
					t.Fatalf("a flaw makes no sense: %+v", f)
				}
				return nil
			},
		}
	}
	_, err := Identify(l.fs, testDir)
	typed("Identify", err)
	_, err = l.Survey(Origin, visitor())
	typed("Survey", err)
	typed("WalkFile", WalkFile(l.fs, pathOf(s), visitor()))

	replayed := map[Location]string{}
	_, err = l.Replay(Origin, Origin, func(r *Record) error {
		replayed[r.Location] = describe(r)
		return nil
	})
	typed("Replay", err)
	for at, want := range replayed {
		if got, failure := read(l, at); err == nil && (got != want || failure != nil) {
			t.Fatalf("replayed %s, and read %s, %v", want, got, failure)
		}
	}
	for _, r := range originals {
		_, err := read(l, r.Location)
		typed("Read", err)
	}
	l.Close()
}

func checkRoundTrip(t *testing.T, r *Record) {
	want, got := *r, Record{}
	want.Size = uint32(r.EncodedBytes()) // less than before, if a number was padded
	b := bytes.Repeat([]byte{0xff}, int(want.Size))
	want.encode(b, saltOf(testID), 0, true)
	if err := got.decode(b, r.Position); err != nil || describe(&got) != describe(&want) {
		t.Fatalf("encoded %s, and decoded %s, %v", describe(&want), describe(&got), err)
	}
}

// checkRecovery checks that a log which replays can be appended to, and replays the same again.
func checkRecovery(t *testing.T, im image) {
	if _, _, err := replayAll(im.open(t)); err != nil {
		return
	}
	c := writerConfig(512, false)
	r := recoverRig(t, im.disk(t), c)
	want := slices.Concat(r.recovered, historyOf(r.put("appended")))
	r.sync()
	if got := recoverRig(t, r.disk.PowerCut(), c).recovered; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
