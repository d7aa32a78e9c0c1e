package integration_test

import (
	"testing"

	"github.com/braidlog/braid"
)

func TestDeletedKeyStaysDeletedWhenALaterValueGoes(t *testing.T) {
	t.Parallel()
	later := braid.Message{Key: []byte("k"), LookupKeys: [][]byte{[]byte("l")}, Body: []byte("new")}
	for name, remove := range map[string]func(*testStore, *braid.Queue){
		"DeleteAt":        func(s *testStore, us *braid.Queue) { must(us.DeleteAt(s.t.Context(), 1))(s.t) },
		"DeleteLookupKey": func(s *testStore, us *braid.Queue) { must(us.DeleteLookupKey(s.t.Context(), []byte("l")))(s.t) },
		"DeleteBefore":    func(s *testStore, us *braid.Queue) { check(s.t, us.DeleteBefore(s.t.Context(), braid.End)) },
		"retention": func(s *testStore, _ *braid.Queue) {
			s.put("t", "us", bulky(1, 1000))
			s.configure("t", "cleanup.policy", "compact,delete")
			s.configure("t", "retention.bytes", "1000")
			s.compact()
		},
	} {
		for compactions, order := range []string{"uncompacted", "compacted once", "compacted after each"} {
			t.Run(name+", "+order, func(t *testing.T) {
				inBubble(t, func(t *testing.T, s *testStore) {
					s.configure("t", "cleanup.policy", "compact")
					s.put("t", "eu", keyed("k", "old"))
					s.put("t", "us", tombstone("k"))
					if compactions > 1 {
						s.compact()
					}
					s.put("t", "us", later)
					if compactions > 0 {
						s.compact()
					}
					remove(s, s.Queue("t", "us"))
					advance(3 * day)
					s.afterEachRestart(func(when string) {
						wantDeleted(t, when, s, "k")
						wantBodies(t, "eu "+when, s.Queue("t", "eu"), "old")
					})
				})
			})
		}
	}
}

func TestOnlyTheLastHidingTombstoneOutlivesCompaction(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("t", "cleanup.policy", "compact")
		s.put("t", "eu", keyed("k", "old"))
		for range 5 {
			s.putBatch("t", "us", tombstone("k"), keyed("k", "new"))
			s.compact()
			wantBodies(t, "us", s.Queue("t", "us"), "", "new")
		}
		s.put("t", "eu", keyed("k", "newest"))
		s.compact()
		wantBodies(t, "us once nothing is hidden", s.Queue("t", "us"), "new")
	})
}
