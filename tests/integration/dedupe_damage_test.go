package integration_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/braidlog/braid"
)

// damageAt flips a bit in the last record of the first segment that holds the text "DAMAGE", and opens the store again.
// It returns where that bit is.
func (s *testStore) damageAt() (path string, at int64) {
	t := s.t
	t.Helper()
	s.put("afterwards", "q", text("intact"))
	check(t, s.Close())
	path = segmentPaths(t, s.dir)[0]
	at = int64(bytes.LastIndex(must(os.ReadFile(path))(t), []byte("DAMAGE")))
	flipBit(t, path, at)
	s.reopen()
	return path, at
}

func TestADamagedMessageRefusesRetriesUntilItIsGone(t *testing.T) {
	for name, remove := range map[string]func(s *testStore) error{
		"DeleteAt":     func(s *testStore) error { return errorOf(s.Queue("t", "q").DeleteAt(t.Context(), 1)) },
		"DeleteBefore": func(s *testStore) error { return s.Queue("t", "q").DeleteBefore(t.Context(), 2) },
		"Delete":       func(s *testStore) error { return s.Queue("t", "q").Delete(t.Context()) },
		"Repair": func(s *testStore) error {
			check(s.t, s.Close())
			defer s.reopen()
			return errorOf(braid.Repair(t.Context(), s.dir, s.opts))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, braid.Options{Async: true})
			send := func(key, body string) (braid.Receipt, error) {
				return s.Queue("t", "q").Append(t.Context(), keyed(key, body), braid.DedupeKey(key))
			}
			before := must(send("before", "intact"))(t)
			must(send("lost", "DAMAGE"))(t)
			after := must(send("after", "intact"))(t)
			path, _ := s.damageAt()
			s.wantNoWrite(func() {
				_, err := send("lost", "again")
				wantError(t, "a retry", err, braid.ErrDamaged, `offset 1 of queue "q" in topic "t"`, path)
			})

			check(t, remove(s))
			again := must(send("lost", "again"))(t)
			wantEqual(t, "the offset of the next retry", again.Offset, 3)
			wantEqual(t, "a further retry", must(send("lost", "again"))(t), duplicate(again))
			wantEqual(t, "the key before", must(send("before", "again"))(t), duplicate(before))
			wantEqual(t, "the key after", must(send("after", "again"))(t), duplicate(after))
		})
	}
}

func TestAGoodCopyOfItsSegmentGivesAMessageItsKeyBack(t *testing.T) {
	s := newStore(t, braid.Options{Async: true})
	send := func() (braid.Receipt, error) {
		return s.Queue("t", "q").Append(t.Context(), keyed("key", "DAMAGE"), braid.DedupeKey("key"))
	}
	first := must(send())(t)
	path, at := s.damageAt()
	wantError(t, "a retry", errorOf(send()), braid.ErrDamaged)
	check(t, s.Close())
	flipBit(t, path, at)
	s.reopen()
	wantEqual(t, "the next retry", must(send())(t), duplicate(first))
}

func TestADamagedReceiptRefusesRetriesUntilItIsGone(t *testing.T) {
	s := newStore(t, braid.Options{Async: true})
	send := func() (braid.Receipt, error) { // The receipt follows the message, in a queue that is named after the topic.
		return s.Queue("DAMAGE", "q").Append(t.Context(), text("x"), braid.DedupeKey("key"))
	}
	must(send())(t)
	s.damageAt()
	wantError(t, "a retry", errorOf(send()), braid.ErrDamaged)
	check(t, s.DeleteTopic(t.Context(), "DAMAGE"))
	wantEqual(t, "a duplicate in the next topic of that name", must(send())(t).Duplicate, false)
}

func TestAReceiptAnswersForAMessageThatIsDamaged(t *testing.T) {
	s := newStore(t, braid.Options{Async: true})
	first := s.send("t", "q", text("DAMAGE"), braid.DedupeKey("key"))
	s.damageAt()
	wantEqual(t, "a retry", s.send("t", "q", text("again"), braid.DedupeKey("key")), duplicate(first))
	wantError(t, "the message", errorOf(s.Get(t.Context(), first.ID())), braid.ErrDamaged)
}
