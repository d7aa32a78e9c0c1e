package commitlog

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
)

func TestOversizedBatchGetsItsOwnSegment(t *testing.T) {
	bothModes(t, 512, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		before := r.put("before")
		big := r.batch(message(strings.Repeat("x", 400)), message(strings.Repeat("y", 400)))
		r.vouch()
		after := r.put("after")
		want := []Segment{{}, {Base: big[0].Position - segmentHeaderBytes}, {Base: after.Position - segmentHeaderBytes}}
		if got := r.log.names(); !slices.Equal(got, want) {
			t.Errorf("got segments %v, want %v", got, want)
		}
		mustCutTo(t, "replay", r.image(), before, big[0], big[1], after)
	})
}

func TestSegmentsKeepToTheirSize(t *testing.T) {
	bothModes(t, 300, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		for n := range 150 {
			r.put(strings.Repeat("x", n))
			r.vouch()
		}
		for path, b := range r.image() {
			if len(b) > 300 {
				t.Errorf("%s has %d bytes", path, len(b))
			}
		}
	})
}

func TestSegmentAgeSurvivesRecovery(t *testing.T) {
	c := writerConfig(1024, false)
	r := newRig(t, c)
	r.put("first")
	r = recoverRig(t, r.disk.Kill(), c)
	for _, step := range []struct {
		age      time.Duration
		segments int
	}{{time.Hour - 1, 1}, {time.Hour, 2}, {9 * time.Hour, 2}} { // an empty segment has no age
		if left, begun := r.UntilAged(testStamp.Add(step.age)); begun && left <= 0 {
			must(t, r.Roll(t.Context(), testStamp.Add(step.age)))
		}
		if got := len(r.log.names()); got != step.segments {
			t.Errorf("after %v: got %d segments, want %d", step.age, got, step.segments)
		}
	}
}

func TestOpenSegmentsStayUnderTheCap(t *testing.T) {
	r := newRig(t, writerConfig(256, false))
	records := r.putMany(100)
	if open := r.disk.InUse(); len(open) > maxUnsyncedSegments {
		t.Errorf("a writer that never syncs holds %d files", len(open))
	}
	disk := r.image().disk(t)
	l := openLog(t, disk)
	if open := disk.InUse(); len(open) != 0 {
		t.Errorf("Open opened %v", open)
	}
	var holder Reader
	must(t, holder.Use(l, func() error {
		var lent Record
		must(t, holder.Read(records[0].Location, &lent))
		for _, want := range records {
			if got, err := read(l, want.Location); got != describe(&want) || err != nil {
				t.Fatalf("at %d: got %s, %v", want.Position, got, err)
			}
			if open := disk.InUse(); len(open) > testOpenLimit+1 || open[0] != pathOf(Segment{}) {
				t.Fatalf("got %v open, want the pinned segment and at most %d others", open, testOpenLimit)
			}
		}
		return nil
	}))
	l.Close()
	if _, err := read(l, records[0].Location); !errors.Is(err, errs.Closed) || len(disk.InUse()) != 0 {
		t.Errorf("after Close: got %v, with %v open", err, disk.InUse())
	}
}

func TestFullDiskIsNotFinal(t *testing.T) {
	bothModes(t, 1024, func(t *testing.T, c WriterConfig) {
		r := newRig(t, c)
		a := r.put("A")
		r.disk.Capacity = r.disk.Used()
		big := message(strings.Repeat("x", 2000))
		need, _ := r.Append([]Record{big})
		if err := r.MakeRoom(t.Context(), need); !errors.Is(err, errs.NoSpace) {
			t.Fatalf("got %v, want %v", err, errs.NoSpace)
		}
		r.vouch()
		r.disk.Capacity = 0
		big = r.batch(big)[0]
		mustCutTo(t, "replay", r.image(), a, big)
	})
}

func TestCatchUpFollowsAWriterAcrossSegments(t *testing.T) {
	r := newRig(t, writerConfig(256, false))
	follower := openLog(t, r.disk)
	got, tail, err := replayAll(follower)
	must(t, err)
	var records []Record
	for n := range 8 {
		records = append(records, r.putMany(n)...)
		tail, err = follower.CatchUp(tail, got.add)
		must(t, err)
		got.mustBe(t, "catching up", records...)
	}
}

// Positions come from view files, which a read has no reason to trust.
func TestReadWhereNoRecordCanBe(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	a := r.put("A")
	for _, p := range []Position{math.MinInt64, -1, 0, a.Position + 1, a.End(), 1 << 40, math.MaxInt64 - 1} {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("position %d: panic: %v", p, cause)
				}
			}()
			if _, err := read(r.log, Location{Position: p}); !errors.Is(err, errs.Damaged) {
				t.Errorf("position %d: got %v, want damage", p, err)
			}
		}()
	}
}

func TestWalkWithNoFlawFuncEndsAtTheFirstFlaw(t *testing.T) {
	r := newRig(t, writerConfig(1024, false))
	a := r.put("A")
	r.vouch()
	l, v := r.image().flipped(Segment{}, int(a.Position)).open(t), Visitor{Record: new(history).add}
	for name, walk := range map[string]func() error{
		"Survey":   func() error { _, err := l.Survey(Origin, v); return err },
		"WalkFile": func() error { return WalkFile(l.fs, pathOf(Segment{}), v) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if cause := recover(); cause != nil {
					t.Errorf("panic: %v", cause)
				}
			}()
			_ = mustBeDamage(t, name, walk(), Segment{})
		})
	}
}
