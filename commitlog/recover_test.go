package commitlog

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/testkit/simfs"
)

// mustCutTo checks that a replay and a survey both find just some records, and no damage.
func mustCutTo(t *testing.T, what string, im image, want ...Record) {
	t.Helper()
	l := im.open(t)
	got, tail, err := replayAll(l)
	if err != nil {
		t.Fatalf("%s: a torn tail was called damage: %v", what, err)
	}
	got.mustBe(t, what, want...)
	got, flaws, end := surveyAll(t, l)
	got.mustBe(t, what+", surveyed", want...)
	if len(flaws) > 0 || end != tail.End {
		t.Fatalf("%s: the survey ends at %d with flaws %v, and the replay at %d", what, end, flaws, tail.End)
	}
}

func allocatedBy(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestUnsyncedBatchIsWholeOrAbsent(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	synced := r.put("synced")
	r.sync()
	batch := r.batch(message("first of the batch"), laden())
	end := batch[1].End()
	for from := batch[0].Position; from < end; from++ {
		im := r.image()
		clear(im[pathOf(Segment{})][from:end])
		mustCutTo(t, fmt.Sprint("zeros from ", from), im, synced)
		im[pathOf(Segment{})] = im[pathOf(Segment{})][:from]
		mustCutTo(t, fmt.Sprint("file ends at ", from), im, synced)
	}
	mustCutTo(t, "untouched", r.image(), synced, batch[0], batch[1])
}

func TestLostMiddlePageIsATornTail(t *testing.T) {
	const page = 4096
	r := newRig(t, writerConfig(4*page, false))
	records := r.putMany(1)
	r.sync()
	for r.Written() < 3*page {
		records = append(records, r.put(strings.Repeat("x", 100)))
	}
	im := r.image()
	clear(im[pathOf(Segment{})][page : 2*page])
	mustCutTo(t, "a hole", im, slices.DeleteFunc(records, func(r Record) bool { return r.End() > page })...)
}

func TestWildLengthInTheTail(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	synced := r.put("synced")
	r.sync()
	last := r.put("unsynced")
	sizes := []uint32{0, 1, frameBytes - 1, frameBytes, last.Size - 1, last.Size + 1, maxRecordBytes, maxRecordBytes + 1, math.MaxUint32}
	for random := rand.New(rand.NewPCG(1, 1)); len(sizes) < 40; {
		sizes = append(sizes, random.Uint32()>>random.IntN(22))
	}
	for _, size := range sizes {
		im := r.image()
		f := im[pathOf(Segment{})][last.Position:]
		le.PutUint32(f[4:], size)
		if n := allocatedBy(func() { mustCutTo(t, fmt.Sprint("size ", size), im, synced) }); n > 1<<20 {
			t.Errorf("size %d: allocated %d bytes for a size that fails its check", size, n)
		}
		// One wrong size in 65,536 passes the check.
		le.PutUint16(f[8:], uint16(saltOf(testID).at(last.Position, size)>>48))
		if n := allocatedBy(func() { mustCutTo(t, fmt.Sprint("checked size ", size), im, synced) }); n > 8*maxRecordBytes {
			t.Errorf("size %d: allocated %d bytes", size, n)
		}
	}
}

// C is intact at its own position, so it would verify again once D ends where it starts.
func TestRecordsBehindACutNeverComeBack(t *testing.T) {
	bothModes(t, 4096, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		a := r.put("A")
		r.sync()
		b := r.put(strings.Repeat("B", testPageBytes))
		r.put("C")

		r = recoverRig(t, r.image().flipped(Segment{}, int(b.End())-1).disk(t), c)
		r.recovered.mustBe(t, "first recovery", a)
		d := r.put(strings.Repeat("D", testPageBytes))
		if d.Location != b.Location {
			t.Fatalf("D is at %v, and B was at %v", d.Location, b.Location)
		}
		for range 100 {
			if got := recoverRig(t, r.disk.PowerCut(), c).recovered; len(got) != 1 {
				got.mustBe(t, "power cut before the sync", a, d)
			}
		}
		recoverRig(t, r.disk.Kill(), c).recovered.mustBe(t, "kill", a, d)
		r.sync()
		recoverRig(t, r.disk.PowerCut(), c).recovered.mustBe(t, "power cut after the sync", a, d)
	})
}

func TestRecordImageInABodyNeverPasses(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	a := r.put("A")
	r.sync()
	b := r.put("B")
	// Were the copy of B to pass, the log would seem to go on behind the torn record that holds it.
	carrier := r.put(string(r.image()[pathOf(Segment{})][a.Position:r.Written()]))
	mustCutTo(t, "torn carrier", r.image().flipped(Segment{}, int(carrier.Position)), a, b)

	inner := carrier.End() - Position(len(carrier.Body))
	_, err := read(r.log, Location{inner, a.Size})
	_ = mustBeDamage(t, "reading the image", err, Segment{})

	r.vouch()
	got, _, _ := surveyAll(t, r.image().flipped(Segment{}, int(carrier.Position)).open(t))
	got.mustBe(t, "a survey through the damaged carrier", a, b)
}

func TestBadBytesAreDamageOnlyWhereVouchedFor(t *testing.T) {
	for name, c := range map[string]struct {
		then   func(*rig)
		marked bool // the durable mark is there
		damage bool
	}{
		"nothing":                 {func(*rig) {}, true, false},
		"a batch before the sync": {func(r *rig) { r.put("later"); r.sync() }, false, false},
		"an unsynced new segment": {func(r *rig) { r.put(strings.Repeat("x", 900)) }, true, false},
		"the durable mark":        {(*rig).sync, true, true},
		"a batch after the sync":  {func(r *rig) { r.sync(); r.put("later") }, false, true},
		"the segment's trailer":   {(*rig).roll, false, true},
	} {
		t.Run("followed by "+name, func(t *testing.T) {
			r := newRig(t, writerConfig(1024, false))
			a := r.put("A")
			r.sync()
			b := r.put("B")
			c.then(r)
			for fileOffset := int(b.Position); fileOffset < int(b.End()); fileOffset++ {
				what, im := fmt.Sprint("byte ", fileOffset), r.image().flipped(Segment{}, fileOffset)
				if !c.marked {
					im = im.withoutMark()
				}
				if !c.damage {
					mustCutTo(t, what, im, a)
					continue
				}
				_, _, err := replayAll(im.open(t))
				if damage := mustBeDamage(t, what, err, Segment{}); damage.Byte != int64(b.Position) {
					t.Fatalf("%s: got %v, want byte %d", what, damage, b.Position)
				}
			}
		})
	}
}

func TestCheckpointVouchesForTheTail(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	a := r.put("A")
	_, err := r.image().flipped(Segment{}, int(a.Position)).open(t).Replay(Origin, a.End(), new(history).add)
	_ = mustBeDamage(t, "replay", err, Segment{})
}

func TestLostSegmentIsNoticed(t *testing.T) {
	r := newRig(t, writerConfig(256, false))
	r.putMany(12)
	r.sync()
	for _, s := range r.log.names() {
		im := r.image()
		delete(im, pathOf(s))
		_, _, err := replayAll(im.open(t))
		_ = mustBeDamage(t, "replay", err, s)
		if _, flaws, _ := surveyAll(t, im.open(t)); len(flaws) != 1 || flaws[0].From != s.Base {
			t.Errorf("without %v the survey finds %v", s, flaws)
		}
	}
}

func TestSegmentThatWasNeverDurableMayVanish(t *testing.T) {
	c := writerConfig(256, false)
	r := newRig(t, c)
	a := r.put("A")
	r.put(strings.Repeat("B", 120))
	im := r.image()
	delete(im, pathOf(Segment{Base: r.ActiveBase()}))
	mustCutTo(t, "a seal with no trailer", im, a)

	r = recoverRig(t, im.disk(t), c)
	d := r.put("D")
	mustCutTo(t, "after the roll is finished", r.image(), a, d)
}

func TestForeignSegmentIsNotCutOff(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	im, stranger := r.image(), Segment{Base: 5000}
	im[pathOf(stranger)] = segmentHeader{StoreID{1}, stranger.Base}.encode()
	_, _, err := replayAll(im.open(t))
	_ = mustBeDamage(t, "replay", err, stranger)
}

func TestEveryByteOfASyncedLogIsChecked(t *testing.T) {
	r := newRig(t, writerConfig(256, false))
	records := r.putMany(9)
	r.vouch()
	must(t, r.Close())
	im := r.image()
	for _, s := range r.log.names() {
		for fileOffset := range min(len(im[pathOf(s)]), int(r.Written()-s.Base)) {
			p, l := s.Base+Position(fileOffset), im.flipped(s, fileOffset).open(t)
			what := fmt.Sprint("position ", p)
			got, flaws, _ := surveyAll(t, l)
			got.mustBe(t, what, slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.Position <= p && p < r.End() })...)
			if len(flaws) == 0 || flaws[0].Segment != s {
				t.Fatalf("%s: got flaws %v", what, flaws)
			}
			if got, _, err := replayAll(l); err == nil {
				got.mustBe(t, what+", replayed with no error", records...)
			}
		}
	}
}

func TestCrashBeforeEveryOperation(t *testing.T) {
	bothModes(t, 700, func(t *testing.T, c WriterConfig) {
		type crash struct {
			op      simfs.Op
			disk    *simfs.Disk
			durable int
		}
		var crashes []crash
		var records []Record
		var durable int
		r := newRig(t, c)
		r.disk.Before = func(op simfs.Op) error {
			crashes = append(crashes, crash{op, r.disk.Kill(), len(records)}, crash{op, r.disk.PowerCut(), durable}, crash{op, r.disk.PowerCut(), durable})
			return nil
		}
		random := rand.New(rand.NewPCG(2, 2))
		for range 16 {
			body := strings.Repeat("x", random.IntN(300))
			records = append(records, r.batch(message(body), laden())...)
			if random.IntN(4) == 0 {
				r.vouch()
				durable = len(records)
			}
		}
		for _, crash := range crashes {
			what, next := fmt.Sprint("before ", crash.op), recoverRig(t, crash.disk, c)
			n := len(next.recovered)
			if n < crash.durable || n%2 != 0 {
				t.Fatalf("%s: recovered %d records, in batches of two of which %d were safe", what, n, crash.durable)
			}
			want := slices.Concat(records[:n], next.batch(message("after the crash")))
			next.sync()
			mustCutTo(t, what, next.disk.PowerCut().Files(), want...)
		}
	})
}

// The kernel calls the pages of a failed sync clean, so the next process has to write them again.
func TestRecoveryAfterAFailedSyncLeavesNoHole(t *testing.T) {
	bothModes(t, 8192, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		records := r.putMany(100)
		durable, failure := r.Durable(), errors.New("injected")
		r.disk.Before = func(simfs.Op) error { return failure }
		if err := r.Sync(t.Context(), r.Written()); !errors.Is(err, failure) || r.Durable() != durable {
			t.Fatalf("got %v, and the durable mark went from %d to %d", err, durable, r.Durable())
		}
		r.disk.Before = nil
		if _, err := r.Append([]Record{message("refused")}); !errors.Is(err, failure) {
			t.Fatalf("an append after the failed sync: got %v", err)
		}
		r = recoverRig(t, r.disk.Kill(), c)
		records = append(records, r.put("acknowledged"))
		r.sync()
		mustCutTo(t, "power cut", r.disk.PowerCutKeeping(0).Files(), records...)
	})
}
