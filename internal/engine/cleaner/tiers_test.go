package cleaner

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
)

const testFileBytes = 128 << 20

// A tieredLog is sealed segments that are sorted and merged by the rules, and shrink to half when they are sorted.
type tieredLog struct {
	tiers
	segments      []segmentFiles
	end           commitlog.Position
	sorted, moved int64 // bytes that have been sorted for the first time, and in all
}

func newTieredLog() *tieredLog {
	isCorrupt := func(segmentUsage) bool { return false }
	return &tieredLog{tiers: tiers{testFileBytes, maxMergedSegments * testFileBytes, false, isCorrupt}}
}

func (l *tieredLog) seal(bytes, queues int64) {
	s := commitlog.SegmentInfo{Segment: commitlog.Segment{Base: l.end}, Next: l.end + commitlog.Position(bytes), Bytes: bytes}
	l.segments = append(l.segments, segmentFiles{{SegmentInfo: s}})
	l.end = s.Next
	for steps := true; steps; {
		steps = false
		for group := range l.due(l.segments) {
			l.replace(group, queues)
			steps = true
			break
		}
	}
}

func (l *tieredLog) replace(group segmentFiles, queues int64) {
	base, end := group[0].Base, group[len(group)-1].Next
	merged := segmentUsage{contents: &commitlog.Contents{RecordBytes: int64(end - base), Queues: queues}}
	merged.SegmentInfo = commitlog.SegmentInfo{
		Segment: commitlog.Segment{Base: base, End: end, Parts: 1}, Next: end, Bytes: int64(end-base) / 2,
	}
	if !group[0].Sorted() {
		l.sorted += merged.Bytes
	}
	l.moved += merged.Bytes
	first := slices.IndexFunc(l.segments, func(s segmentFiles) bool { return s[0].Base == base })
	l.segments = slices.Replace(l.segments, first, first+len(group), segmentFiles{merged})
}

func TestTiersKeepFewSegmentsForLittleCopying(t *testing.T) {
	for name, c := range map[string]struct {
		size                   func(*rand.Rand) int64
		mostSegments, mostCopy int
	}{
		"full segments":   {func(*rand.Rand) int64 { return testFileBytes }, 30, 5},
		"any size":        {func(r *rand.Rand) int64 { return 1 + r.Int64N(testFileBytes) }, 30, 6},
		"a quiet store's": {func(r *rand.Rand) int64 { return 1000 + r.Int64N(10_000) }, 12, 30},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		l := newTieredLog()
		for range 600 {
			l.seal(c.size(random), 100_000)
			for _, s := range l.segments {
				if !s[0].Sorted() || s[0].recordBytes() > l.segmentBytes {
					t.Fatalf("%s: %+v is left", name, s[0])
				}
			}
		}
		if len(l.segments) > c.mostSegments || l.moved > int64(c.mostCopy)*l.sorted {
			t.Errorf("%s: %d segments, and each byte was written %d times", name, len(l.segments), l.moved/l.sorted)
		}
	}
}

func TestLongQueuesAreSortedOnceAndNotMerged(t *testing.T) {
	l := newTieredLog()
	for range 20 {
		l.seal(testFileBytes, 8)
	}
	if l.moved != l.sorted || l.sorted != int64(l.end)/2 {
		t.Errorf("of %d bytes, %d were sorted and %d written", l.end/2, l.sorted, l.moved)
	}
}
