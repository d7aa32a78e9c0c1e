package integration_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/braidlog/braid"
)

func TestScopeLookupMergesTopicsAndPages(t *testing.T) {
	t.Parallel()
	s, ctx, random := newStore(t, async), t.Context(), seeded(1)
	var all []braid.Record
	for i := range 150 {
		m := keyed([]string{"k", "other", "doomed"}[random.IntN(3)], strconv.Itoa(i))
		if m.Tag = []string{"", "paid"}[random.IntN(2)]; i%4 == 0 {
			m.LookupKeys = [][]byte{[]byte("k")}
		}
		topic := []string{"tenant", "tenant-1", "tenant-10", "tenant-2", "u"}[random.IntN(5)]
		all = append(all, s.put(topic, strconv.Itoa(random.IntN(3)), m))
		if i == 70 {
			s.reopen()
		}
	}
	must(s.DeleteKey(ctx, "tenant-1", []byte("doomed")))(t)
	check(t, s.Queue("tenant", "0").Cursor("k").Commit(ctx, 0)) // the store's own records have keys too
	check(t, s.Prepare(ctx, "k", new(braid.Batch), day))
	all = where(reversed(all), func(r braid.Record) bool {
		return (hasKey("k")(r) || hasLookupKey("k")(r)) && (r.Topic != "tenant-1" || !hasKey("doomed")(r))
	})

	s.throughout(func(when string, s *braid.Store) {
		for _, prefix := range []string{"", "tenant-", "tenant-1", "v"} {
			want := where(all, func(r braid.Record) bool { return strings.HasPrefix(r.Topic, prefix) })
			lookup := s.TopicPrefix(prefix).Lookup
			for _, size := range []int{1, 7, 1000} {
				wantRecords(t, fmt.Sprintf("%s: %q in pages of %d", when, prefix, size), lookupInPages(t, lookup, []byte("k"), size, nil), want)
			}
			wantRecords(t, when+": with a tag", lookupInPages(t, lookup, []byte("k"), 5, []braid.Filter{braid.WithTag("paid")}),
				where(want, func(r braid.Record) bool { return r.Tag == "paid" }))
		}
		wantRecords(t, when+": one topic", lookupInPages(t, s.Topic("tenant-1").Lookup, []byte("k"), 3, nil),
			where(all, func(r braid.Record) bool { return r.Topic == "tenant-1" }))
	})
}

func TestScopeLookupGoesOnAfterThePageEndIsDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		var all []braid.Record
		for i := range 9 {
			advance(1)
			all = append(all, s.put("t"+strconv.Itoa(i%3), "q", keyed("k", "v")))
		}
		check(t, s.DeleteTopic(t.Context(), all[5].Topic))
		s.throughout(func(when string, s *braid.Store) {
			got := must(collect(s.TopicPrefix("t").Lookup(t.Context(), []byte("k"), braid.OlderThan(all[5].ID()))))(t)
			wantRecords(t, when, got, []braid.Record{all[4], all[3], all[1], all[0]})
		})
	})
}
