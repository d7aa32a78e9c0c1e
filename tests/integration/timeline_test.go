package integration_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// putTexts appends n messages of the same size, one at a time.
func (s *testStore) putTexts(prefix string, n int) (records []braid.Record) {
	for i := range n {
		records = append(records, s.put("t", "q", text(fmt.Sprintf("%s %04d", prefix, i))))
	}
	return records
}

func (s *testStore) token() braid.Token { return must(s.Token(s.t.Context()))(s.t) }

// wantStale checks that a token is refused, and returns the place where the histories part.
func (s *testStore) wantStale(what string, token braid.Token) braid.Token {
	s.t.Helper()
	_, err := collect(s.Topic("t").Follow(s.t.Context(), token, braid.Limit(0)))
	wantError(s.t, what, err, braid.ErrStaleToken)
	wantError(s.t, what, err, braid.ErrInvalid)
	stale, ok := errors.AsType[*braid.StaleTokenError](err)
	if !ok {
		s.t.Fatalf("%s: got %v, want a StaleTokenError", what, err)
	}
	return stale.Fork
}

func (s *testStore) wantAfter(what string, token braid.Token, want []braid.Record) {
	s.t.Helper()
	changes := must(collect(s.Topic("t").Follow(s.t.Context(), token, braid.Limit(len(want)))))(s.t)
	wantRecords(s.t, what, each(changes, changedRecord), want)
}

// copied returns a copy of the files of a store that is closed or idle.
func copied(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "copy")
	check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// The bubble's clock stands still and the messages have one size, so nothing but the timelines tells the histories apart.
func TestATokenFromLostWritesIsStale(t *testing.T) {
	t.Parallel()
	for _, restarts := range []int{0, 1, 2, 9} {
		t.Run(fmt.Sprint(restarts, " restarts"), func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				kept := s.putTexts("old", 5)
				s.reopen()
				kept = append(kept, s.putTexts("old", 5)...)
				atBackup, backup := s.token(), t.TempDir()
				must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
				s.putTexts("bad", 5)
				for range restarts {
					s.reopen()
					s.putTexts("bad", 5)
				}
				lost := s.token()
				history := must(collect(s.Topic("t").Follow(t.Context(), "", braid.Limit(11))))(t)

				back := openStore(t, t.TempDir(), durable)
				check(t, back.Close())
				back.dir = filepath.Join(back.dir, "restored")
				must(braid.Restore(t.Context(), backup, back.dir, time.Time{}, durable))(t)
				back.reopen()
				back.wantStale("before any write", lost)
				added := back.putTexts("new", 100)
				back.reopenFromLog()

				fork := back.wantStale("after more writes than were lost", lost)
				if restarts <= 2 {
					back.wantAfter("from the fork", fork, added)
				} else { // where it may lie early
					all := must(collect(back.Topic("t").Follow(t.Context(), fork, braid.Limit(len(added)))))(t)
					if all[0].Offset > added[0].Offset {
						t.Errorf("the fork lies at offset %d, past the first new message", all[0].Offset)
					}
				}
				back.wantAfter("from the backup's own token", atBackup, added)
				back.wantAfter("from a token within the backup", history[8].Token(), append(kept[9:], added...))
				back.wantStale("from the first lost message", history[10].Token())
				s.wantAfter("the other way round", s.wantStale("the other way round", back.token()), []braid.Record{history[10].Record})
			})
		})
	}
}

// A seal lengthens the log without a write, by more than a short message does.
func TestASealDoesNotPassForALostMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.put("t", "q", text("kept"))
		older, atCopy := copied(t, s.dir), s.token()
		s.put("t", "q", text("lost"))
		lost := s.token()

		back := openStore(t, older, durable)
		advance(8 * day)
		back.wantSegments("after segment.ms", 2)
		back.reopen()
		pastSeal := back.token()
		back.wantStale("before any write", lost)
		added := back.putTexts("new", 2)
		back.wantAfter("from the fork", back.wantStale("after writes", lost), added)
		back.wantAfter("from the copy's own token", atCopy, added)
		back.wantAfter("from past the seal", pastSeal, added)
	})
}

func TestATokenThatPassedOverALostDeletionIsStale(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s.putTexts("old", 3)
		older := copied(t, s.dir)
		must(s.Queue("t", "q").DeleteAt(t.Context(), 0))(t)
		second := must(collect(s.Topic("t").Follow(t.Context(), "", braid.Limit(1))))(t)[0]
		openStore(t, older, durable).wantStale("where the first message is alive again", second.Token())
	})
}

func TestBackupKeepsTheOnlyCopyOfAnotherHistory(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, older, newer := t.Context(), t.TempDir(), t.TempDir()
		want := s.putTexts("old", 50)
		must(braid.Backup(ctx, s.dir, older, durable))(t)
		want = append(want, s.putTexts("bad", 50)...)
		must(braid.Backup(ctx, s.dir, newer, durable))(t)

		dir := newPath(t)
		must(braid.Restore(ctx, older, dir, time.Time{}, durable))(t)
		back := openStore(t, dir, durable)
		back.putTexts("new", 100)
		check(t, back.Queue("t", "q").DeleteBefore(ctx, braid.End))
		back.compact()
		_, err := braid.Backup(ctx, dir, newer, durable)
		wantError(t, "into the newer backup", err, braid.ErrInvalid, "holds messages that the source does not")
		wantRecords(t, "the newer backup", readAll(t, openStore(t, newer, readOnly).Queue("t", "q")), want)
		must(braid.Backup(ctx, dir, older, durable))(t)
	})
}
