package integration_test

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid"
)

func TestOlderThanPagesAcrossADeletedMessageOfABatch(t *testing.T) {
	t.Parallel()
	for deleted := range 6 {
		t.Run(fmt.Sprint(deleted), func(t *testing.T) {
			s := newStore(t, async)
			var b braid.Batch
			for i := range 6 {
				check(t, b.Append(fmt.Sprint("t", i%2), fmt.Sprint("q", i), keyed("k", fmt.Sprint(i))))
			}
			must(s.Write(t.Context(), &b))(t)
			scope := s.TopicPrefix("t")
			all := must(collect(scope.Lookup(t.Context(), []byte("k"))))(t)
			last := all[deleted]
			must(s.Queue(last.Topic, last.Queue).DeleteAt(t.Context(), last.Offset))(t)
			s.inEveryState(func(t *testing.T, s *braid.Store) {
				page := must(collect(s.TopicPrefix("t").Lookup(t.Context(), []byte("k"), braid.OlderThan(last.ID()))))(t)
				wantRecords(t, "the next page", page, all[deleted+1:])
			})
		})
	}
}

func TestOlderThanPagesAcrossAReclaimedMessageWhateverTheClockDid(t *testing.T) {
	dir := t.TempDir()
	var all []braid.Record
	put := func(s *testStore, queue string) { all = append(all, s.put("t", queue, keyed("k", queue))) }
	runWithClock(t, dir, 2*day, func(_ *testing.T, s *testStore) { put(s, "older") })
	runWithClock(t, dir, day, func(_ *testing.T, s *testStore) {
		for range 3 {
			put(s, "q")
		}
	})
	runWithClock(t, dir, 0, func(t *testing.T, s *testStore) {
		put(s, "newer")
		must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
		s.compact()
		page := must(collect(s.Lookup(t.Context(), "t", []byte("k"), braid.OlderThan(all[2].ID()))))(t)
		wantRecords(t, "the next page", page, reversed(all[:2]))
	})
}
