package integration_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/decoded"
)

// filesWith returns the files below a directory that hold some text, once for each time that they do.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		n := max(bytes.Count(content, []byte(text)), bytes.Count(decoded.Records(path, content), []byte(text)))
		paths = append(paths, slices.Repeat([]string{path}, n)...)
		if errors.Is(err, fs.ErrNotExist) { // the background has removed it
			return nil
		}
		return err
	}))
	return paths
}

// flipBit changes one bit of a file in place.
func flipBit(t *testing.T, path string, at int64) {
	t.Helper()
	f := must(os.OpenFile(path, os.O_RDWR, 0))(t)
	var b [1]byte
	must(f.ReadAt(b[:], at))(t)
	b[0] ^= 1
	must(f.WriteAt(b[:], at))(t)
	check(t, f.Close())
}

// damageAfter flips a bit of the byte that follows some text in the log, and returns how to mend it.
func damageAfter(t *testing.T, dir, text string) (mend func()) {
	t.Helper()
	paths := filesWith(t, dir, text)
	if len(paths) != 1 {
		t.Fatalf("%q is in %q", text, paths)
	}
	at := int64(bytes.Index(must(os.ReadFile(paths[0]))(t), []byte(text)) + len(text))
	flipBit(t, paths[0], at)
	return func() { flipBit(t, paths[0], at) }
}

// marked returns a message that has a word in each part that an erasure has to remove.
func marked(word string) braid.Message {
	return braid.Message{
		Key:        []byte(word + " key"),
		Body:       []byte(word + " body"),
		LookupKeys: [][]byte{[]byte(word + " lookup key")},
		Headers:    []braid.Header{{Key: word + " header", Value: []byte(word + " value")}},
	}
}

func (s *testStore) wantNoSecret() {
	s.t.Helper()
	if paths := filesWith(s.t, s.dir, "SECRET"); len(paths) > 0 {
		s.t.Errorf("the secret is still in %q", slices.Compact(paths))
	}
}

func TestEraseLeavesNoByteOfTheDead(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.useSmallSegments()
		s.configure("", "log.cleaner.backoff.ms", ms(day))
		s.configure("expired", "retention.ms", "1000")
		ctx, secret, kept := t.Context(), marked("SECRET"), s.model("kept", "q")
		deletions := map[string]func(*braid.Queue) error{
			"queue":      func(q *braid.Queue) error { return q.Delete(ctx) },
			"start":      func(q *braid.Queue) error { return q.DeleteBefore(ctx, 3) },
			"key":        func(q *braid.Queue) error { return errorOf(q.DeleteKey(ctx, secret.Key)) },
			"lookup key": func(q *braid.Queue) error { return errorOf(q.DeleteLookupKey(ctx, secret.LookupKeys[0])) },
			"offset": func(q *braid.Queue) error {
				return errors.Join(errorOf(q.DeleteAt(ctx, 0)), errorOf(q.DeleteAt(ctx, 1)), errorOf(q.DeleteAt(ctx, 2)))
			},
			"topic":   func(*braid.Queue) error { return s.DeleteTopic(ctx, "topic") },
			"expired": func(*braid.Queue) error { return nil },
		}
		for round := range 3 { // a sliver of each segment, the active one included
			kept.put(marked("PUBLIC"), bulky(round, 700*kib))
			for topic := range deletions {
				s.put(topic, "q", secret)
			}
			if round == 1 {
				s.reopen()
			}
		}
		copies := len(filesWith(t, s.dir, "SECRET"))
		for topic, remove := range deletions {
			check(t, remove(s.Queue(topic, "q")))
		}
		wantEqual(t, "copies of the word, which no mark may add to", len(filesWith(t, s.dir, "SECRET")), copies)

		advance(time.Second)
		check(t, s.Erase(ctx))
		s.wantNoSecret()
		wantEqual(t, "copies of the live word", len(filesWith(t, s.dir, "PUBLIC")), 3*5)
		s.wantForGood(kept)
		s.wantNoSecret()
	})
}

func TestEraseTakesSupersededVersionsAndKeepsWhatTheLiveShare(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	m, plain := s.compacted("t", "q"), s.model("plain", "q")
	old, deleted := marked("SECRET"), marked("SECRET")
	old.Key, deleted.Key = []byte("shared key"), []byte("tombstone's key")
	old.LookupKeys = append(old.LookupKeys, []byte("shared lookup key"))
	m.put(old, deleted, sentBy("shared lookup key", "shared key"), tombstone("tombstone's key"))
	plain.put(keyed("k", "superseded, but not in a compacted topic"), keyed("k", "new"))
	check(t, s.Erase(t.Context()))
	s.wantNoSecret()
	m.compact()
	s.wantForGood(m, plain)
}

func TestEraseTakesSupersededVersionsWithinTheCompactionLag(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	m := s.compacted("t", "q")
	s.configure("t", "min.compaction.lag.ms", ms(day))
	m.put(keyed("k", "SECRET"), keyed("k", "new"))
	check(t, s.Erase(t.Context()))
	s.wantNoSecret()
}

func TestEraseRemovesWhatRepairSetAside(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	m := s.model("t", "q")
	m.put(marked("PUBLIC"), marked("SECRET"), marked("PUBLIC"))
	check(t, s.Close())
	damageAfter(t, s.dir, "SECRET bo")
	aside := must(braid.Repair(t.Context(), s.dir, braid.Options{}))(t).SetAside
	if len(filesWith(t, aside, "SECRET")) == 0 {
		t.Fatalf("Repair set nothing aside in %q", aside)
	}
	s.reopen()
	check(t, s.Erase(t.Context()))
	s.wantNoSecret()
	m.remove(atOffsets(1))
	s.wantForGood(m)
}

func TestEraseFailsRatherThanLeaveTheDeadBehind(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.putBatch("t", "q", marked("SECRET"), marked("PUBLIC"))
	s.seal()
	s.reopen()
	must(s.Queue("t", "q").DeleteAt(t.Context(), 0))(t)
	mend := damageAfter(t, s.dir, "PUBLIC bo")
	wantError(t, "Erase", s.Erase(t.Context()), braid.ErrDamaged)
	mend()
	check(t, s.Erase(t.Context()))
	s.wantNoSecret()
}

// A tripwire is a context that does something the nth time that it is asked for its error.
type tripwire struct {
	context.Context
	left int
	trip func()
}

func (w *tripwire) Err() error {
	if w.left--; w.left == 0 {
		w.trip()
	}
	return w.Context.Err()
}

// The interruption comes later each time, until it is too late. The secret is too small a part of
// its segments for anything but an erasure to rewrite them.
func TestInterruptedEraseResumes(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(s *testStore, cancel func()) (resume func()){
		"cancelled": func(_ *testStore, cancel func()) func() {
			cancel()
			return func() { advance(backoff) }
		},
		"cancelled and rebuilt": func(s *testStore, cancel func()) func() {
			cancel()
			return s.reopenFromLog
		},
		"closed": func(s *testStore, _ func()) func() {
			go func() { _ = s.Close() }() // it waits for the erasure to stop
			synctest.Wait()
			return s.reopen
		},
	} {
		t.Run(name, func(t *testing.T) {
			resumed := 0
			for checks, finished := 1, false; !finished && !t.Failed(); checks += 1 + checks/2 {
				synctest.Test(t, func(t *testing.T) {
					s := newStore(t, async)
					s.useSmallSegments()
					m := s.model("t", "q")
					m.put(marked("SECRET"), bulky(1, 600*kib), bulky(2, 600*kib), marked("SECRET"))
					wantEqual(t, "DeleteKey", must(s.DeleteKey(t.Context(), "t", m.all[0].Key))(t), m.remove(hasKey("SECRET key")))
					before, resume := s.stats().Written, func() {}

					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					var begun bool
					err := s.Erase(&tripwire{ctx, checks, func() {
						begun = s.stats().Written > before
						resume = interrupt(s, cancel)
					}})
					if finished = err == nil; !finished && !errors.Is(err, context.Canceled) {
						wantError(t, "Erase", err, braid.ErrClosed)
					}
					resume()
					synctest.Wait()
					if begun {
						resumed++
						s.wantNoSecret()
					}
					m.want("afterwards")
					s.wantSound()
				})
			}
			if resumed < 3 {
				t.Errorf("only %d erasures were interrupted", resumed)
			}
		})
	}
}

func TestFinishedEraseDoesNotResume(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, async)
		m := s.compacted("t", "q")
		for _, restart := range []func(){s.reopen, s.reopenFromLog, s.reopenFromLog} {
			check(t, s.Erase(t.Context()))
			m.compact()
			s.compact()
			m.put(lettered("ABCA")...)
			restart()
			advance(time.Hour)
			m.want("below the dirty ratio")
		}
	})
}

func TestEraseOnDeleteNeedsNoSecondCall(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("t", "erase.on.delete", "true")
		s.put("other", "q", keyed("k", "plain"))
		must(s.DeleteKey(t.Context(), "other", []byte("k")))(t)
		must(s.DeleteKey(t.Context(), "t", []byte("absent")))(t)
		wantEqual(t, "erasing, after deletions that ask for none", s.stats().Erasing, false)
		for i := range braid.Offset(2) {
			s.put("t", "q", marked("SECRET"))
			must(s.Queue("t", "q").DeleteAt(t.Context(), i))(t)
			wantEqual(t, "erasing, after a deletion", s.stats().Erasing, true)
			if i == 0 {
				s.reopen()
			}
			advance(time.Minute)
			wantEqual(t, "erasing, a round later", s.stats().Erasing, false)
			s.wantNoSecret()
		}
	})
}

func TestFollowerOfASnapshotLearnsOfItsErasures(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	token := must(s.Token(t.Context()))(t)
	s.putBatch("t", "q", text("kept"), text("in the snapshot"))
	must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
	check(t, s.Erase(t.Context()))
	s.put("t", "q", text("later"))
	var deleted []braid.OffsetRange
	for c, err := range s.Topic("t").Follow(t.Context(), token, braid.WithDeletions()) {
		if check(t, err); string(c.Body) == "later" {
			break
		}
		deleted = append(deleted, c.Deleted...)
	}
	wantEqual(t, "the deletions", deleted, []braid.OffsetRange{{First: 1, Last: 1}})
}

func TestEraseOnDeleteCoversCancel(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s.configure("t", "erase.on.delete", "true")
		r := must(s.Queue("t", "q").Append(t.Context(), marked("SECRET"), braid.DeliverAt(time.Now().Add(time.Hour))))(t)
		check(t, s.CancelScheduled(t.Context(), r.ID()))
		advance(time.Minute)
		s.wantNoSecret()
	})
}
