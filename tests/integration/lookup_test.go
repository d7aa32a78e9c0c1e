package integration_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid"
)

type lookupFunc func(context.Context, []byte, ...braid.Filter) iter.Seq2[braid.Record, error]

// lookupInPages pages through a lookup as its documentation says to.
func lookupInPages(t *testing.T, lookup lookupFunc, key []byte, size int, filters []braid.Filter) (all []braid.Record) {
	t.Helper()
	for last := braid.ID(""); ; last = all[len(all)-1].ID() {
		paging := append(slices.Clone(filters), braid.Limit(size), braid.OlderThan(last))
		page := must(collect(lookup(t.Context(), key, paging...)))(t)
		if len(page) > size {
			t.Fatalf("a page of %d has %d records", size, len(page))
		}
		if all = append(all, page...); len(page) < size {
			return all
		}
	}
}

func TestLookupWithFiltersAndPaging(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := reversed(fillLayers(s))
	s.put("t2", "q", keyed("c", "another topic's"))

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		inTopic := func(ctx context.Context, key []byte, filters ...braid.Filter) iter.Seq2[braid.Record, error] {
			return s.Lookup(ctx, "t", key, filters...)
		}
		// b is only ever a key, c is a key or a lookup key or both, and z is neither.
		for _, key := range []string{"b", "c", "z"} {
			for _, c := range filterCases {
				want := where(all, func(r braid.Record) bool {
					return (string(r.Key) == key || string(r.LookupKeys[0]) == key) && c.pass(r)
				})
				what := fmt.Sprintf("key %s, %s", key, c.name)
				wantRecords(t, what, must(collect(inTopic(t.Context(), []byte(key), c.filters...)))(t), want)
				wantRecords(t, what+", in pages", lookupInPages(t, inTopic, []byte(key), 37, c.filters), want)
				wantRecords(t, what+", in one queue", lookupInPages(t, s.Queue("t", "q").Lookup, []byte(key), 8, c.filters), where(want, inQueueQ))
			}
		}
	})
}

func TestLookupMatchesExactly(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	k := []byte("k")
	r := s.putBatch("t", "q",
		text("no key"),
		keyed("", "empty key"),
		keyed("k", "value"),
		keyed("k\x00", "longer key"),
		braid.Message{Key: k, LookupKeys: [][]byte{k, k}, Body: []byte("found once")},
		braid.Message{LookupKeys: [][]byte{{}}, Body: []byte("empty lookup key")},
		braid.Message{Key: k},
	)
	s.inEveryState(func(t *testing.T, s *braid.Store) {
		for key, want := range map[string][]braid.Record{"": {r[5], r[1]}, "k": {r[6], r[4], r[2]}, "k\x00": {r[3]}, "K": nil} {
			wantRecords(t, strconv.Quote(key), must(collect(s.Lookup(t.Context(), "t", []byte(key))))(t), want)
		}
	})
}

func TestLookupPagesAreSteadyUnderAppends(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	want := reversed(s.putBatch("t", "q", numbered(10)...))
	var got []braid.Record
	for last := braid.ID(""); len(got) < len(want); last = got[len(got)-1].ID() {
		page := must(collect(s.Lookup(t.Context(), "t", []byte("k"), braid.Limit(2), braid.OlderThan(last))))(t)
		if len(page) != 2 {
			t.Fatalf("a page of 2 has %d records", len(page))
		}
		got = append(got, page...)
		s.put("t", "q", keyed("k", "newer"))
		s.reopenFromLog()
	}
	wantRecords(t, "the pages", got, want)
}

func TestLatest(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	put := func(queue string, m braid.Message) *braid.Record {
		r := s.put("t", queue, m)
		return &r
	}
	put("a", braid.Message{Key: []byte("changed"), Body: []byte("old"), Time: lastInstant})
	put("a", keyed("deleted", "old"))
	put("a", braid.Message{Key: []byte("revived")})
	shared := put("a", keyed("shared", "in a"))
	deletedInB := put("a", keyed("deleted in b", "in a"))
	emptyKey := put("a", keyed("", "empty key"))
	s.reopen()
	changed := put("a", braid.Message{Key: []byte("changed"), Body: []byte("new, though earlier"), Time: noon})
	put("a", braid.Message{Key: []byte("deleted")})
	revived := put("a", keyed("revived", ""))
	sharedInB := put("b", keyed("shared", "in b"))
	put("b", braid.Message{Key: []byte("deleted in b")})
	put("a", braid.Message{LookupKeys: [][]byte{[]byte("changed"), []byte("lookup key")}, Body: []byte("no key")})
	s.put("t2", "a", keyed("changed", "another topic's"))

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		for key, want := range map[string]struct{ inA, inTopic *braid.Record }{
			"changed":      {changed, changed},
			"deleted":      {},
			"revived":      {revived, revived},
			"shared":       {shared, sharedInB},
			"deleted in b": {deletedInB, nil},
			"":             {emptyKey, emptyKey},
			"lookup key":   {},
			"unused":       {},
		} {
			wantEqual(t, key+" in the queue", must(s.Queue("t", "a").Latest(t.Context(), []byte(key)))(t)[0], want.inA)
			wantEqual(t, key+" in the topic", must(s.Latest(t.Context(), "t", []byte(key)))(t)[0], want.inTopic)
		}
		wantEqual(t, "answers for no keys", len(must(s.Latest(t.Context(), "t"))(t)), 0)
	})
}

func TestLatestOfManyKeys(t *testing.T) {
	t.Parallel()
	const keyCount = 3000
	s, random := newStore(t, async), seeded(1)
	current := map[string]*braid.Record{}
	for range 3 {
		s.reopen()
		messages := make([]braid.Message, keyCount)
		for i := range messages {
			if messages[i] = keyed(strconv.Itoa(random.IntN(keyCount)), strconv.Itoa(i)); i%5 == 0 {
				messages[i].Body = nil
			}
		}
		for _, r := range s.putBatch("t", "q", messages...) {
			if current[string(r.Key)] = &r; r.Body == nil {
				delete(current, string(r.Key))
			}
		}
	}
	keys := make([][]byte, keyCount) // some repeat, and some were never written
	for i := range keys {
		keys[i] = []byte(strconv.Itoa(random.IntN(keyCount)))
	}

	s.inEveryState(func(t *testing.T, s *braid.Store) {
		got := must(s.Latest(t.Context(), "t", keys...))(t)
		for i := 0; i < len(keys) && !t.Failed(); i++ {
			wantEqual(t, "key "+string(keys[i]), got[i], current[string(keys[i])])
		}
	})
}
