package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// A cleaning is a log of a few sealed segments, and which of their records are to stay.
type cleaning struct {
	*rig
	all, kept, gone []Record
}

func newCleaning(t testing.TB) cleaning {
	c := cleaning{rig: newRig(t, writerConfig(400, false))}
	c.all = c.putMany(20)
	c.roll()
	for i, r := range c.all {
		if i%5 < 2 {
			c.gone = append(c.gone, r)
		} else {
			c.kept = append(c.kept, r)
		}
	}
	return c
}

// packed carries the cleaning out, and returns the new segment and where its table starts.
func (c cleaning) packed() (s Segment, tableStart int) {
	must(c.t, c.rewrite(c.kept))
	tableStart = segmentHeaderBytes
	for _, r := range c.kept {
		tableStart += int(r.Size)
	}
	return c.log.names()[0], tableStart
}

func TestRewriteKeepsPositions(t *testing.T) {
	c := newCleaning(t)
	for _, keep := range []int{len(c.kept), 4, 0} { // a packed segment can be packed again
		c.kept, c.gone = c.kept[:keep], append(c.gone, c.kept[keep:]...)
		c.packed()
		census := c.log.Removed()
		for _, want := range c.kept {
			if got, err := read(c.log, want.Location); got != describe(&want) || err != nil || !census.Kept(want.Position) {
				t.Errorf("kept at %d: got %s, %v; in the census: %t", want.Position, got, err, census.Kept(want.Position))
			}
		}
		for _, r := range c.gone {
			if _, err := read(c.log, r.Location); !errors.Is(err, ErrGone) || census.Kept(r.Position) {
				t.Errorf("gone from %d: got %v; in the census: %t", r.Position, err, census.Kept(r.Position))
			}
		}
		must(t, census.Close())
		mustCutTo(t, "replay", c.image(), c.kept...)
	}
	if _, err := c.log.Replay(c.all[0].End(), Origin, new(history).add); !errors.Is(err, ErrCleaned) {
		t.Errorf("a replay from inside the cleaned range: got %v, want %v", err, ErrCleaned)
	}
}

func TestReaderInAnotherProcessFindsTheReplacement(t *testing.T) {
	c := newCleaning(t)
	stale, want := openLog(t, c.disk), c.kept[len(c.kept)-1]
	c.packed()
	if got, err := read(stale, want.Location); got != describe(&want) || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAReplayThatMeetsARollIsNotOvertakenByCleaningBehindIt(t *testing.T) {
	c := newCleaning(t)
	last := c.put("past the checkpoint")
	stale := openLog(t, c.disk)
	c.packed()
	c.disk.Before = func(op simfs.Op) error {
		var got history
		if _, err := stale.Replay(last.Position, last.Position, got.add); err != nil || len(got) != 1 {
			t.Errorf("before %v: got %d records and %v", op, len(got), err)
		}
		return nil
	}
	c.roll()
}

func TestCrashDuringRewriteLeavesOneGenerationWhole(t *testing.T) {
	c := newCleaning(t)
	c.disk.Before = func(op simfs.Op) error {
		for range 10 {
			l := openLog(t, c.disk.PowerCut())
			must(t, l.RemoveObsolete())
			got, _, err := replayAll(l)
			must(t, err)
			if len(got) != len(c.kept) {
				got.mustBe(t, fmt.Sprint("before ", op), c.all...)
			}
		}
		return nil
	}
	c.packed()
	mustCutTo(t, "afterwards", c.disk.PowerCutKeeping(0).Files(), c.kept...)
}

func TestTableDamageHidesNoRecord(t *testing.T) {
	c := newCleaning(t)
	s, tableStart := c.packed()
	for fileOffset := tableStart; fileOffset < len(c.image()[pathOf(s)]); fileOffset++ {
		for _, bit := range []byte{0x01, 0x20, 0x80} {
			what, im := fmt.Sprintf("byte %d, bit %#x", fileOffset, bit), c.image()
			im[pathOf(s)][fileOffset] ^= bit
			l := im.open(t)
			census := l.Removed()
			for _, want := range c.kept {
				got, err := read(l, want.Location)
				if !errors.Is(err, errs.Damaged) && (err != nil || got != describe(&want)) || !census.Kept(want.Position) {
					t.Fatalf("%s: at %d got %v; in the census: %t", what, want.Position, err, census.Kept(want.Position))
				}
			}
			got, flaws, _ := surveyAll(t, l)
			got.mustBe(t, what, c.kept...)
			if len(flaws) == 0 {
				t.Fatalf("%s: the survey finds no flaw", what)
			}
		}
	}
}

// A repair keeps what the survey finds, so an intact record that it skips is lost for good.
func TestSurveyOfPackedSegmentGoesOnPastABadRecord(t *testing.T) {
	c := newCleaning(t)
	s, _ := c.packed()
	const firstRecord = segmentHeaderBytes + frameBytes
	footer := len(c.image()[pathOf(s)]) - footerBytes
	for name, places := range map[string][]int{
		"alone":                    {firstRecord},
		"with a bad run elsewhere": {firstRecord, footer - runBytes},
		"with a bad footer":        {firstRecord, footer},
	} {
		t.Run(name, func(t *testing.T) {
			got, _, _ := surveyAll(t, c.image().flipped(s, places...).open(t))
			got.mustBe(t, "survey", c.kept[1:]...)
		})
	}
}

func TestWalkFileReadsASegmentUnderAnyName(t *testing.T) {
	c := newCleaning(t)
	second, third := c.log.names()[1], c.log.names()[2]
	plain := c.image()[pathOf(second)]
	inSecond := slices.DeleteFunc(slices.Clone(c.all), func(r Record) bool { return r.Position < second.Base || r.Position > third.Base })
	s, _ := c.packed()
	disk := image{"/plain": plain, "/packed": c.image()[pathOf(s)], "/text": []byte("not a segment")}.disk(t)
	for path, want := range map[string][]Record{"/plain": inSecond, "/packed": c.kept} {
		var got history
		must(t, WalkFile(disk, path, Visitor{got.add, func(f Flaw) error { return f.Damage }}))
		got.mustBe(t, path, want...)
	}
	if err := WalkFile(disk, "/text", Visitor{}); !errors.Is(err, ErrNotSegment) {
		t.Errorf("got %v, want %v", err, ErrNotSegment)
	}
}

func TestMendingSurvivesACrashAtEveryStep(t *testing.T) {
	r := newRig(t, writerConfig(256, false))
	records := r.putMany(10)
	r.vouch()
	disk := r.image().flipped(Segment{}, int(records[1].Position)).disk(t)
	l := openLog(t, disk)
	_, _, end := surveyAll(t, l)
	note := []Record{message("the repair's own record")}
	must(t, l.BeginRepair(end, note))
	if err := l.CheckRepairComplete(); !errors.Is(err, errs.Damaged) {
		t.Errorf("with the repair pending: got %v, want damage", err)
	}

	var crashes []*simfs.Disk
	disk.Before = func(simfs.Op) error {
		crashes = append(crashes, disk.Kill(), disk.PowerCut(), disk.PowerCut())
		return nil
	}
	must(t, l.FinishRepair(end, 0, new(history).add))
	for i, crashed := range append(crashes, disk) {
		l := openLog(t, crashed)
		pending, err := l.UnfinishedRepair()
		must(t, err)
		if pending != 0 {
			must(t, l.FinishRepair(pending, 0, new(history).add))
		}
		mustCutTo(t, fmt.Sprint("crash ", i), crashed.Files(), slices.Concat(records[:1], records[2:], note)...)
	}
}
