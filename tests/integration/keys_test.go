package integration_test

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid"
)

// wantKeys compares a listing of state/q, in which each message is its key, an equals sign and its body.
func wantKeys(t *testing.T, what string, s *braid.Store, filters []braid.Filter, want ...string) {
	t.Helper()
	listed := must(collect(s.Queue("state", "q").Keys(t.Context(), filters...)))(t)
	wantEqual(t, what, each(listed, func(r braid.Record) string { return fmt.Sprintf("%s=%s", r.Key, r.Body) }), want)
}

func TestKeysAreListedInByteOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.configure("state", "cleanup.policy", "compact")
		s.putBatch("state", "q", keyed("b", "old"), keyed("\xff\xff", "high"), keyed("a\x00b", "zero"), keyed("a", "1"),
			keyed("gone", "x"), keyed("deleted", "x"), keyed("", "empty"))
		s.put("state", "q2", keyed("c", "of another queue"))
		s.reopen()
		s.putBatch("state", "q", keyed("b", "new"), tombstone("gone"), keyed("\xff", "2"))
		must(s.Queue("state", "q").DeleteKey(t.Context(), []byte("deleted")))(t)
		s.throughout(func(when string, s *braid.Store) {
			wantKeys(t, when, s, nil, "=empty", "a=1", "a\x00b=zero", "b=new", "\xff=2", "\xff\xff=high")
			wantKeys(t, when+", by prefix", s, []braid.Filter{braid.Prefix("a")}, "a=1", "a\x00b=zero")
			wantKeys(t, when+", by a prefix that is no text", s, []braid.Filter{braid.Prefix("\xff")}, "\xff=2", "\xff\xff=high")
			wantKeys(t, when+", a page", s, []braid.Filter{braid.AfterKey([]byte("a")), braid.Limit(2)}, "a\x00b=zero", "b=new")
			wantKeys(t, when+", after the empty key", s, []braid.Filter{braid.AfterKey([]byte{}), braid.Limit(1)}, "a=1")
		})
	})
}

func TestKeysOfATopicThatIsCompactedLater(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.put("state", "q", keyed("before", "1"))
		wantError(t, "before", errorOf(collect(s.Queue("state", "q").Keys(t.Context()))), braid.ErrInvalid, "cleanup.policy")
		s.configure("state", "cleanup.policy", "compact")
		s.put("state", "q", keyed("after", "2"))
		s.throughout(func(when string, s *braid.Store) { wantKeys(t, when, s, nil, "after=2", "before=1") })
	})
}

func TestAKeyComesBackAfterListingsHaveSkippedIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("state", "cleanup.policy", "compact")
	var tombstones []braid.Message
	for i := range 2000 {
		tombstones = append(tombstones, tombstone(fmt.Sprintf("%04d", i)))
	}
	s.putBatch("state", "q", append(tombstones, keyed("last", "x"))...)
	wantKeys(t, "at first", s.Store, nil, "last=x")
	s.put("state", "q", keyed("1000", "back"))
	wantKeys(t, "afterwards", s.Store, nil, "1000=back", "last=x")
}

func TestAnErasedKeyLeavesTheOrderOfKeys(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("state", "cleanup.policy", "compact")
	s.putBatch("state", "q", keyed("a secret key", "x"), keyed("other", "y"))
	s.reopen()
	must(s.Queue("state", "q").DeleteKey(t.Context(), []byte("a secret key")))(t)
	check(t, s.Erase(t.Context()))
	wantEqual(t, "files with the key", filesWith(t, s.dir, "secret key"), nil)
	wantKeys(t, "afterwards", s.Store, nil, "other=y")
}

func TestAPageCanLeaveOutSupersededVersions(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		all := s.putBatch("t", "q", keyed("a", "1"), keyed("b", "1"), text("no key"), keyed("a", "2"), keyed("c", "1"))
		s.put("t", "other", keyed("b", "2"))
		s.throughout(func(when string, s *braid.Store) {
			q := s.Queue("t", "q")
			wantRecords(t, when+": After", must(q.After(t.Context(), braid.Start, 2, braid.LatestOnly()))(t), all[1:3])
			wantRecords(t, when+": Read", must(collect(q.Read(t.Context(), 0, braid.LatestOnly())))(t), all[1:])
			wantEqual(t, when+": Before", len(must(q.Before(t.Context(), 3, 9, braid.LatestOnly()))(t)), 2)
			wantEqual(t, when+": Count", must(q.Count(t.Context(), 0, braid.LatestOnly()))(t), 4)
		})
	})
}

func TestAScopeHasTheCallsByKey(t *testing.T) {
	t.Parallel()
	s, ctx := newStore(t, async), t.Context()
	app := s.TopicPrefix("app.")
	s.put("app.users", "all", keyed("ann", "profile"))
	newest := s.put("app.devices", "all", keyed("ann", "phone"))
	s.put("other", "q", keyed("ann", "outside"))
	s.put("app.chat", "a", braid.Message{LookupKeys: [][]byte{[]byte("ann")}})
	s.send("app.later", "a", braid.Message{LookupKeys: [][]byte{[]byte("ann")}}, after(day))
	wantEqual(t, "Latest", must(app.Latest(ctx, []byte("ann"), []byte("none")))(t), []*braid.Record{&newest, nil})
	wantEqual(t, "by lookup key", must(app.DeleteLookupKey(ctx, []byte("ann")))(t), 2)
	wantEqual(t, "by key", must(app.DeleteKey(ctx, []byte("ann")))(t), 2)
	wantRecords(t, "in the scope", must(collect(app.Lookup(ctx, []byte("ann"))))(t), nil)
	wantScheduled(t, "afterwards", s.Store)
	wantBodies(t, "outside it", s.Queue("other", "q"), "outside")
}
