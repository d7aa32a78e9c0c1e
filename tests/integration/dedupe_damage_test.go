package integration_test

import (
	"bytes"
	"os"
	"path/filepath"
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
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
	s := newStore(t, braid.Options{Async: true})
	first := s.send("t", "q", text("DAMAGE"), braid.DedupeKey("key"))
	s.damageAt()
	wantEqual(t, "a retry", s.send("t", "q", text("again"), braid.DedupeKey("key")), duplicate(first))
	wantError(t, "the message", errorOf(s.Get(t.Context(), first.ID())), braid.ErrDamaged)
}

func TestARepairFreesTheKeysOfTheMessagesThatItLoses(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"plain", "without views", "sorted"} {
		t.Run(layout, func(t *testing.T) {
			s := newStore(t, async)
			// A message this large has a block to itself once it is sorted.
			body := func(word string) braid.Message { return braid.Message{Body: append(noise(0, 5*kib), word...)} }
			send := func(queue, word string) braid.Receipt { return s.send("t", queue, body(word), braid.DedupeKey(word)) }
			write := func() []braid.Receipt {
				var b braid.Batch
				for _, word := range []string{"first", "LOST in a batch", "last"} {
					check(t, b.Append("t", "batch", body(word)))
				}
				check(t, b.SetDedupeKey("key"))
				return must(s.Write(t.Context(), &b))(t)
			}
			before := send("q", "before")
			send("q", "LOST by itself")
			after := send("q", "after")
			write()
			deleted := send("other", "LOST and deleted")
			victims := []string{"LOST by itself", "LOST in a batch"}
			if layout == "plain" { // Only the views know whose a lost record was.
				victims = append(victims, "LOST and deleted")
			}
			must(s.Queue("t", "other").DeleteAt(t.Context(), deleted.Offset))(t)
			if layout == "sorted" {
				s.compact()
			}
			s.put("t", "q", text("intact"))
			check(t, s.Close())
			for _, word := range victims {
				damageAfter(t, filepath.Join(s.dir, "commitlog"), word[:len(word)-3])
			}
			if layout == "without views" {
				check(t, os.RemoveAll(filepath.Join(s.dir, "checkpoint")))
			}
			must(braid.Repair(t.Context(), s.dir, s.opts))(t)
			s.reopen()

			again := send("q", "LOST by itself")
			wantEqual(t, "the offset of a retry", again.Offset, 4)
			wantEqual(t, "a further retry", send("q", "LOST by itself"), duplicate(again))
			wantEqual(t, "the key before", send("q", "before"), duplicate(before))
			wantEqual(t, "the key after", send("q", "after"), duplicate(after))
			wantEqual(t, "a deleted message", send("other", "LOST and deleted"), duplicate(deleted))
			wantEqual(t, "a retry of the batch", areDuplicates(write()), []bool{true, false, true})
			wantEqual(t, "a further retry of it", areDuplicates(write()), []bool{true, true, true})
			s.wantSound()
		})
	}
}
