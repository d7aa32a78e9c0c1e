package integration_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
)

// segmentSizes returns the lengths of a closed store's log files, oldest first.
func segmentSizes(t *testing.T, dir string) (sizes []int64) {
	t.Helper()
	for _, path := range segmentPaths(t, dir) {
		sizes = append(sizes, survey(t, path)[""].Size)
	}
	return sizes
}

func segmentPaths(t *testing.T, dir string) []string {
	t.Helper()
	return must(filepath.Glob(filepath.Join(dir, "commitlog", "????????????????????")))(t)
}

const durableMarkBytes = 32

func TestSegmentsRollBySize(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		var want []braid.Record
		for i := range 45 { // ten to a segment
			want = append(want, s.put("t", "q", braid.Message{Body: noise(i, 100*kib)}))
			if i%17 == 16 {
				s.reopen()
			}
		}
		s.inEveryState(func(t *testing.T, s *braid.Store) {
			wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
			wantEqual(t, "Segments", must(s.Stats(t.Context()))(t).Segments, 5)
		})

		stats := s.stats()
		check(t, s.Close())
		if sizes := segmentSizes(t, s.dir); slices.Max(sizes) > mib {
			t.Errorf("segments of %d bytes exceed segment.bytes", sizes)
		}
		_, bytes := diskUsage(t, filepath.Join(s.dir, "commitlog"))
		wantEqual(t, "LogBytes", stats.LogBytes, bytes-durableMarkBytes)
	})
}

// The bodies step across the size at which a message stops fitting in a segment, with the log's own
// closing records competing for the last bytes.
func TestMessagesAboutTheSizeOfASegment(t *testing.T) {
	t.Parallel()
	body := noise(1, mib)
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		var want []braid.Record
		for short := 0; short < 280; short += 20 {
			want = append(want, s.put("t", "q", braid.Message{Body: body[:mib-short]}))
			if short%40 == 0 {
				s.reopen()
			}
			want = append(want, s.put("t", "q", braid.Message{}))
		}
		s.reopenFromLog()
		wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
		check(t, s.stats().Health)
	})
}

func TestOversizedBatchGetsItsOwnSegment(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		want := []braid.Record{s.put("t", "q", text("before"))}
		want = append(want, s.putBatch("t", "q", slices.Repeat([]braid.Message{{Body: noise(1, 700*kib)}}, 5)...)...)
		want = append(want, s.put("t", "q", braid.Message{Body: noise(2, 2*mib)}))
		s.reopen()
		want = append(want, s.put("t", "q", text("after")))

		s.inEveryState(func(t *testing.T, s *braid.Store) { wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want) })
		check(t, s.Close())
		var wholeMiB []int64
		for _, size := range segmentSizes(t, s.dir) {
			wholeMiB = append(wholeMiB, size/mib)
		}
		wantEqual(t, "MiB in each segment", wholeMiB, []int64{0, 3, 2, 0})
	})
}

func TestLargestSegmentsTakeOnlyWhatTheyHold(t *testing.T) {
	t.Parallel()
	if strconv.IntSize < 64 {
		t.Skip("a segment of 4 GiB cannot be mapped")
	}
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.useSmallSegments()
		s.reopen()
		s.configure("", "segment.bytes", "4294967296")
		var want []braid.Record
		for i := range 6 { // a segment that was begun at 1 MiB takes the first alone
			want = append(want, s.put("t", "q", braid.Message{Body: noise(i, 600*kib)}))
		}
		if _, bytes := diskUsage(t, s.dir); bytes > 16*mib {
			t.Errorf("the store takes %d bytes", bytes)
		}
		s.inEveryState(func(t *testing.T, s *braid.Store) {
			wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
			wantEqual(t, "Segments", must(s.Stats(t.Context()))(t).Segments, 2)
		})
	})
}

func TestNewStoreIsSmall(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		s.put("t", "q", fullMessage("first"))
		if _, bytes := diskUsage(t, s.dir); bytes >= 8*mib {
			t.Errorf("a store of one message takes %d bytes", bytes)
		}
	})
}
