package integration_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// lettered returns a message of one size for each letter, which is its key.
func lettered(keys string) (messages []braid.Message) {
	for _, key := range keys {
		messages = append(messages, keyed(string(key), "value"))
	}
	return messages
}

func TestCompactionKeepsTheLastOfEachKeyUnchanged(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s, random := newStore(t, opts), seeded(1)
		s.useSmallSegments()
		models := []*model{s.compacted("t", "a"), s.compacted("t", "b")}
		plain := s.model("plain", "a")
		for round := range 6 { // the queues share their keys, and each is compacted by itself
			for _, m := range append(models, plain) {
				var messages []braid.Message
				for i := range 30 {
					message := fullMessage(string(noise(i, 3*kib)))
					message.Key, message.Time = fmt.Append(nil, random.IntN(50)), minute(random.IntN(1000))
					message.LookupKeys = [][]byte{fmt.Append(nil, "user-", random.IntN(50))}
					messages = append(messages, message)
				}
				m.put(messages...)
			}
			if round%3 == 2 {
				s.compact()
				models[0].compact()
				models[1].compact()
			}
		}
		s.inEveryState(func(t *testing.T, s *braid.Store) {
			wantEqual(t, "Queues", must(collect(s.Queues(t.Context(), "t")))(t), []braid.QueueInfo{models[0].info(), models[1].info()})
		})
		s.wantForGood(models[0], models[1], plain)
	})
}

func TestReadingARemovedOffsetGivesTheNextSurvivor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		m.put(lettered("AABCCCAC")...)
		s.compact()
		ctx, q, b, a, c := t.Context(), m.handle(), m.all[2], m.all[6], m.all[7]

		wantRecords(t, "Read from 0", must(collect(q.Read(ctx, 0)))(t), []braid.Record{b, a, c})
		wantRecords(t, "Read from 3", must(collect(q.Read(ctx, 3)))(t), []braid.Record{a, c})
		wantRecords(t, "After 0", must(q.After(ctx, 0, 1))(t), []braid.Record{b})
		wantRecords(t, "After 3", must(q.After(ctx, 3, 1))(t), []braid.Record{a})
		wantRecords(t, "Before 5", must(q.Before(ctx, 5, 9))(t), []braid.Record{b})
		wantRecords(t, "Before 1", must(q.Before(ctx, 1, 9))(t), nil)
		f := startFollower(q.Follow(ctx, 4))
		f.wantNext(t, "Follow from 4", a, c)
		f.wantNext(t, "Follow, live", s.put("t", "q", keyed("A", "new")))
	})
}

func TestWhatCountsAsTheSameKey(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.compacted("t", "q")
	long := string(noise(1, 32*kib-1))
	m.put(keyed("", "old"), keyed("", "an empty key is a key"),
		keyed("a", "1"), keyed("A", "2"), keyed("a\x00", "3"), keyed(long+"x", "4"), keyed(long+"y", "5"),
		keyed("empty", "old"), keyed("empty", ""))
	s.compact()
	m.put(braid.Message{Key: []byte("b"), LookupKeys: [][]byte{[]byte("a"), []byte("c")}, Body: []byte("supersedes no a")})
	s.compact()
	m.put(keyed("c", "supersedes no lookup key"))
	s.configure("t", "delete.retention.ms", "0") // an empty body is no tombstone
	s.compact()
	m.remove(atOffsets(0, 7))
	s.wantForGood(m)
}

func TestCompactedTopicRefusesAMessageWithoutAKey(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"compact", "compact,delete"} {
		s := newStore(t, durable)
		s.configure("t", "cleanup.policy", policy)
		s.wantNoWrite(func() {
			wantError(t, "Append", errorOf(s.Queue("t", "q").Append(t.Context(), text("x"))), braid.ErrInvalid, `"t"`, "key")
			var b braid.Batch
			check(t, b.Append("plain", "q", text("x")))
			check(t, b.Append("t", "q", keyed("k", "x")))
			check(t, b.Append("t", "q", braid.Message{LookupKeys: [][]byte{[]byte("k")}}))
			wantNothingStored(t, "Write", errorOf(s.Write(t.Context(), &b)), braid.ErrInvalid)
		})
		wantEqual(t, "the first offset", s.put("t", "q", keyed("k", "x")).Offset, 0)
	}
}

func TestCompactionKeepsMessagesWithoutKeys(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		s.putBatch("t", "q", text("first"), keyed("", "old"), braid.Message{}, keyed("", "new"), text("last"))
		s.send("t", "q", text("scheduled"), after(time.Hour))
		check(t, s.Prepare(ctx, "tx", batchOf(t, "t", "q", "prepared"), day))
		s.configure("t", "cleanup.policy", "compact")
		s.compact()
		advance(time.Hour)
		must(s.Commit(ctx, "tx"))(t)
		s.compact()
		advance(2 * day) // A message with neither key nor body is no tombstone that could expire.
		check(t, s.Erase(ctx))
		s.afterEachRestart(func(when string) {
			wantBodies(t, when, s.Queue("t", "q"), "first", "", "new", "last", "scheduled", "prepared")
			wantEqual(t, "the dirty ratio "+when, s.usage("t").DirtyRatio, 0)
		})
	})
}

func TestCompactTakesOneTopicOrAll(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("", "cleanup.policy", "compact")
	s.configure("exempt", "cleanup.policy", "delete")
	named, longer, exempt := s.model("t", "q"), s.model("t2", "q"), s.model("exempt", "q")
	for _, m := range []*model{named, longer, exempt} {
		m.put(lettered("ABAB")...)
	}
	check(t, s.Compact(t.Context(), "t"))
	named.compact()
	named.want("after Compact of t")
	longer.want("after Compact of t")

	s.compact()
	longer.compact()
	s.wantForGood(named, longer, exempt)
}

func TestDirtyRatioIsTheSupersededShareOfBytes(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.compacted("t", "q")
	m.put(lettered("ABAB")...)
	s.putBatch("plain", "q", lettered("ABAB")...)
	size := s.usage("t").Bytes / 4
	s.inEveryState(func(t *testing.T, store *braid.Store) {
		usage := must(store.Usage(t.Context()))(t)
		wantEqual(t, "Usage", usage, []braid.Usage{
			{Topic: "plain", Queues: 1, Messages: 4, Bytes: usage[0].Bytes},
			{Topic: "t", Queues: 1, Messages: 4, Bytes: 4 * size, Compacted: true, DirtyRatio: 0.5},
		})
	})
	s.compact()
	wantEqual(t, "Usage once compacted", s.usage("t"), braid.Usage{Topic: "t", Queues: 1, Messages: 2, Bytes: 2 * size, Compacted: true})
	m.put(lettered("AC")...)
	wantEqual(t, "the ratio of A, B and then A, C", s.usage("t").DirtyRatio, 0.25)
}

func TestBackgroundCompactionStartsAtTheDirtyRatio(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		keys, threshold string
		compacts        bool
	}{
		{"ABAB", "", true},
		{"ABABC", "", false},
		{"ABAB", "0.500000001", false},
		{"ABCDEFGABC", "0.3", true},
		{"ABCDEFGHAB", "0.3", false},
		{"ABCDEFGHIA", "0", true},
		{"AAAAAAAAAA", "1", false},
	} {
		t.Run(c.keys+"@"+c.threshold, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStore(t, async)
				m := s.compacted("t", "q")
				s.configure("t", "min.cleanable.dirty.ratio", c.threshold)
				m.put(lettered(c.keys)...)
				s.seal()
				advance(backoff)
				if c.compacts {
					m.compact()
				}
				m.want("after one round")
			})
		})
	}
}

func TestDirtAddsUpOverRoundsAndRestarts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		m.put(lettered("ABCD")...)
		for cycle := range 2 {
			for i, key := range "AABC" {
				m.want(fmt.Sprintf("in cycle %d, with %d of 4 keys' worth superseded", cycle, i))
				m.put(lettered(string(key))...)
				s.seal()
				if cycle == 1 && i == 1 {
					s.reopen()
				}
				advance(backoff)
			}
			m.compact()
			m.want("at half")
		}
	})
}

func TestDeletedMessagesAreNoLongerDirt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		m.put(lettered("AAAABBCDE")...)
		s.seal()
		advance(backoff)
		m.want("at four ninths")

		wantEqual(t, "DeleteKey", must(m.handle().DeleteKey(t.Context(), []byte("A")))(t), m.remove(hasKey("A")))
		wantEqual(t, "DirtyRatio", s.usage("t").DirtyRatio, 0.2)
		advance(backoff)
		m.want("at one fifth")
	})
}

func TestBackgroundCompactionLeavesTheActiveSegment(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		m := s.compacted("t", "q")
		m.put(lettered("ABAB")...)
		advance(day)
		m.want("while all is in the active segment")

		s.seal()
		m.compact()
		m.put(lettered("AAAA")...)
		advance(day)
		m.want("with the later messages in the active segment")

		advance(6*day + backoff)
		m.compact()
		m.want("once that has aged")
	})
}

func TestCleanerWaitsForItsBackoff(t *testing.T) {
	t.Parallel()
	for setting, wait := range map[string]time.Duration{"": backoff, "250": 250 * time.Millisecond, "3600000": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t, async)
			s.configure("", "log.cleaner.backoff.ms", setting)
			m := s.compacted("t", "q")
			for range 2 {
				m.put(lettered("ABAB")...)
				s.seal()
				advance(wait - 1)
				m.want(fmt.Sprint("just under ", wait))
				advance(1)
				m.compact()
				m.want(fmt.Sprint("at ", wait))
			}
		})
	}
}

func TestMinCompactionLag(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		m := s.compacted("t", "q")
		s.configure("t", "min.compaction.lag.ms", ms(time.Hour))
		s.configure("t", "min.cleanable.dirty.ratio", "0.1")
		backDated := braid.Message{Key: []byte("A"), Body: []byte("value"), Time: time.Unix(0, 0)}
		m.put(backDated, backDated)
		advance(30 * time.Minute)
		m.put(backDated)
		s.seal()

		advance(30*time.Minute - 1)
		s.compact()
		m.want("while all are young")
		advance(1)
		s.compact()
		m.remove(atOffsets(0))
		m.want("while the last is too young to supersede")
		advance(30*time.Minute + backoff)
		m.compact()
		m.want("in the background, once none is young")
	})
}

func TestMaxCompactionLagOverridesTheRatioAndTheActiveSegment(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		m := s.compacted("t", "q")
		s.configure("t", "max.compaction.lag.ms", ms(time.Hour))
		for _, restart := range []func(){func() {}, s.reopen, s.reopenFromLog} {
			m.put(lettered("ABCDEFGA")...)
			advance(time.Minute)
			restart()
			advance(59*time.Minute - 1)
			m.want("just under the lag")
			advance(1 + backoff)
			m.compact()
			m.want("past the lag")
		}
	})
}

func TestCompactionWorksInPassesWhenKeysDoNotFit(t *testing.T) {
	t.Parallel()
	keys := effort.Choose(10_000, 100_000)
	s := newStore(t, async)
	s.configure("", "log.cleaner.dedupe.buffer.size", "106000") // for a thousand keys
	m := s.compacted("t", "q")
	var messages []braid.Message
	for _, key := range slices.Concat(seeded(1).Perm(keys), seeded(2).Perm(keys)[:keys/4], seeded(3).Perm(keys)[:keys/4]) {
		messages = append(messages, keyed(fmt.Sprintf("key-%06d", key), "v"))
	}
	m.put(messages...)
	s.compact()
	m.compact()
	s.reopenFromLog()
	wantEqual(t, "Info", must(m.handle().Info(t.Context()))(t), m.info())
	wantRecords(t, "Read", readAll(t, m.handle()), m.live())
	s.wantSound()
}

func TestKeyLargerThanTheBudgetIsCompacted(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.configure("", "log.cleaner.dedupe.buffer.size", "1024")
	m := s.compacted("t", "q")
	for i := range 7 {
		m.put(keyed(string(noise(i%3, 32*kib)), "v"))
	}
	s.compact()
	m.compact()
	s.wantForGood(m)
}

func TestIdleCompactedTopicCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		m.put(append(lettered("ABABAB"), tombstone("B"))...)
		advance(30 * day) // past the compaction, the tombstone's end, and the rolls that follow them
		m.put(lettered("C")...)
		advance(30 * day)
		files, woken := survey(t, s.dir), wakeUps()

		advance(3650 * day)
		if n := wakeUps() - woken; n > 1000 {
			t.Errorf("goroutines woke about %d times", n)
		}
		wantEqual(t, "the files", survey(t, s.dir), files)
	})
}
