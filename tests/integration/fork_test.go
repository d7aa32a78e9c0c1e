package integration_test

import (
	"testing"

	"github.com/braidlog/braid"
)

func TestForkIsEmptyIfTheLostWritesKilledMessages(t *testing.T) {
	t.Parallel()
	last := func(s *testStore, after braid.Token, n int) braid.Token {
		changes := must(collect(s.Topic("t").Follow(s.t.Context(), after, braid.WithDeletions(), braid.Limit(n))))(s.t)
		return changes[n-1].Token()
	}
	for name, follow := range map[string]func(s *testStore, beforeDeletion braid.Token) braid.Token{
		"passed over":           func(s *testStore, _ braid.Token) braid.Token { return last(s, "", 1) },
		"passed over and on":    func(s *testStore, _ braid.Token) braid.Token { return last(s, last(s, "", 1), 1) },
		"told of":               func(s *testStore, before braid.Token) braid.Token { return last(s, before, 2) },
		"missing in a snapshot": func(s *testStore, _ braid.Token) braid.Token { return s.token() },
		"cleaned away": func(s *testStore, _ braid.Token) braid.Token {
			s.compact()
			s.reopen()
			return last(s, "", 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s.putTexts("old", 5)
				older, before := copied(t, s.dir), s.token()
				check(t, s.Queue("t", "q").DeleteBefore(t.Context(), 4))
				s.putTexts("bad", 1)
				token := follow(s, before)
				wantEqual(t, "the fork", openStore(t, older, durable).wantStale("in the older copy", token), "")
			})
		})
	}
}

func TestForkOutlastsADeletionThatBothHistoriesHave(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putTexts("old", 5)
		check(t, s.Queue("t", "q").DeleteBefore(t.Context(), 4))
		older := copied(t, s.dir)
		s.putTexts("bad", 1)
		back := openStore(t, older, durable)
		added := back.putTexts("new", 2)
		back.wantAfter("from the fork", back.wantStale("in the older copy", s.token()), added)
	})
}
