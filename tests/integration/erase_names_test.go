package integration_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// useSecretNames writes, in several segments, all that puts a name in a file: for a topic, for a queue
// and for a group that deleteSecretNames then deletes. Each of their queues gets two messages.
func (s *testStore) useSecretNames() {
	s.t.Helper()
	ctx := s.t.Context()
	s.useSmallSegments()
	s.configure("SECRET-topic", "retention.ms", ms(day))
	s.configure("SECRET-topic", "cleanup.policy", "compact")
	s.configure("SECRET-settings", "retention.ms", ms(day))
	for round := range 2 {
		s.put("chat", "public", bulky(round, 700*kib))
		s.put("chat", "public", bulky(round, 700*kib))
		s.put("SECRET-topic", "q", keyed("k", "v"))
		s.put("chat", "SECRET:bob", keyed("k", "v"))
		check(s.t, s.Queue("chat", "public").Cursor("SECRET@example.com").Commit(ctx, braid.Offset(round+1)))
		check(s.t, s.Queue("chat", "SECRET:bob").Cursor("bob").Commit(ctx, braid.Offset(round+1)))
		s.configure("SECRET-topic", "retention.ms", ms(time.Duration(round+2)*day))
		s.reopen()
	}
	must(s.Queue("chat", "SECRET:bob").DeleteAt(ctx, 1))(s.t)
	check(s.t, s.Queue("chat", "SECRET:cursor").Cursor("bob").Commit(ctx, 0))
	must(s.Queue("chat", "SECRET:later").Append(ctx, text("later"), braid.DeliverAt(time.Now().Add(day))))(s.t)
}

func (s *testStore) deleteSecretNames() {
	s.t.Helper()
	ctx := s.t.Context()
	check(s.t, s.DeleteTopic(ctx, "SECRET-topic"))
	check(s.t, s.DeleteTopic(ctx, "SECRET-settings"))
	for _, queue := range []string{"SECRET:bob", "SECRET:cursor", "SECRET:later"} {
		check(s.t, s.Queue("chat", queue).Delete(ctx))
	}
	check(s.t, s.Queue("chat", "public").Cursor("SECRET@example.com").Delete(ctx))
}

// wantDeletedAt checks that a queue answers as one that was deleted with some next offset.
func wantDeletedAt(t *testing.T, q *braid.Queue, next braid.Offset) {
	t.Helper()
	info := must(q.Info(t.Context()))(t)
	wantEqual(t, "first, next and count", []int64{int64(info.First), int64(info.Next), info.Messages}, []int64{int64(next), int64(next), 0})
	_, err := collect(q.Read(t.Context(), next-1))
	wantError(t, "a read below the start", err, braid.ErrTrimmed)
}

func TestEraseLeavesNoNameOfTheDeleted(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(*testStore){
		"at once":         func(*testStore) {},
		"after reopening": (*testStore).reopen,
		"after a rebuild": (*testStore).reopenFromLog,
		"after cleaning":  func(s *testStore) { check(s.t, s.Compact(s.t.Context(), "")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, braid.Options{})
			s.useSecretNames()
			s.deleteSecretNames()
			between(s)
			check(t, s.Erase(t.Context()))
			s.wantNoSecret()
			s.inEveryState(func(t *testing.T, store *braid.Store) {
				wantDeletedAt(t, store.Queue("chat", "SECRET:bob"), 2)
				wantDeletedAt(t, store.Queue("SECRET-topic", "q"), 2)
				wantEqual(t, "topics", must(collect(store.Topics(t.Context())))(t), []string{"chat"})
				wantEqual(t, "settings", must(store.Settings(t.Context(), "SECRET-topic"))(t), must(store.Settings(t.Context(), "chat"))(t))
				wantEqual(t, "survivors", len(readAll(t, store.Queue("chat", "public"))), 4)
			})
			s.wantNoSecret()
			must(braid.Verify(t.Context(), s.dir, braid.Options{}))(t)
		})
	}
}

func TestErasedQueueGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	s := newStore(t, braid.Options{})
	for life := range braid.Offset(3) {
		want := s.putBatch("chat", "SECRET:bob", text("a"), text("b"))
		wantEqual(t, "the first offset", want[0].Offset, 2*life)
		check(t, s.Erase(t.Context())) // which must leave a name that is in use again
		s.inEveryState(func(t *testing.T, store *braid.Store) {
			q := store.Queue("chat", "SECRET:bob")
			wantRecords(t, "messages", readAll(t, q), want)
			wantEqual(t, "topics", must(collect(store.Topics(t.Context())))(t), []string{"chat"})
			if life > 0 {
				_, err := collect(q.Read(t.Context(), 2*life-1))
				wantError(t, "a read below the start", err, braid.ErrTrimmed)
			}
		})
		check(t, s.Queue("chat", "SECRET:bob").Delete(t.Context()))
		check(t, s.Erase(t.Context()))
		check(t, s.Queue("chat", "SECRET:bob").Delete(t.Context())) // which has nothing to write
		s.wantNoSecret()
		if life == 1 {
			s.reopenFromLog()
		}
	}
}

func TestReaderKeepsUpWithErasedNames(t *testing.T) {
	t.Parallel()
	s := newStore(t, braid.Options{})
	s.useSecretNames()
	reader := s.lastingReader()
	wantEqual(t, "messages", len(readAll(t, reader.Queue("chat", "SECRET:bob"))), 1)
	s.deleteSecretNames()
	check(t, s.Erase(t.Context()))
	wantDeletedAt(t, reader.Queue("chat", "SECRET:bob"), 2)
	wantEqual(t, "settings", must(reader.Settings(t.Context(), "SECRET-topic"))(t), must(reader.Settings(t.Context(), "chat"))(t))
}

func TestBackupHoldsNoErasedName(t *testing.T) {
	t.Parallel()
	s, dest := newStore(t, braid.Options{}), filepath.Join(t.TempDir(), "backup")
	s.useSecretNames()
	must(braid.Backup(t.Context(), s.dir, dest, braid.Options{}))(t)
	s.deleteSecretNames()
	check(t, s.Erase(t.Context()))
	must(braid.Backup(t.Context(), s.dir, dest, braid.Options{}))(t)
	backup := openStore(t, dest, braid.Options{})
	backup.wantNoSecret()
	wantEqual(t, "the next offset", backup.put("chat", "SECRET:bob", text("again")).Offset, 2)
}

func TestEraseOnDeleteTakesTheNames(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(_ *testing.T, s *testStore) {
		s.configure("", "erase.on.delete", "true")
		s.useSecretNames()
		s.deleteSecretNames()
		advance(time.Minute)
		s.wantNoSecret()
	})
}

// The index of a store of format 1 does not say where a topic's older settings records lie.
func TestEraseTakesNamesOutOfFormat1(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../compat/testdata/format1/clean")))
	s := openStore(t, dir, braid.Options{})
	const topic = "expiring"
	if len(filesWith(t, filepath.Join(dir, "settings"), topic)) == 0 {
		t.Fatal("the topic has no settings")
	}
	check(t, s.DeleteTopic(t.Context(), topic))
	s.reopen()
	check(t, s.Erase(t.Context()))
	if paths := filesWith(t, dir, topic); len(paths) > 0 {
		t.Errorf("the name is still in %q", slices.Compact(paths))
	}
}

// Damage keeps the first erasure from the oldest segment, and from no other. What it leaves of the later
// records has to keep the old ones dead, and lead the next erasure to them.
func TestEraseOfNamesGoesOnAfterASegmentWasLeft(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*testStore){
		"a setting": func(s *testStore) { s.configure("SECRET-topic", "retention.ms", ms(day)) },
		"a message": func(s *testStore) { s.put("SECRET-topic", "q", text("hello")) },
	} {
		t.Run(name, func(t *testing.T) { eraseAroundDamage(t, use) })
	}
}

func eraseAroundDamage(t *testing.T, useName func(*testStore)) {
	s := newStore(t, braid.Options{})
	s.useSmallSegments()
	useName(s)
	s.put("chat", "public", text("a victim of damage"))
	for round := range 4 {
		s.put("chat", "public", bulky(round, 700*kib))
	}
	check(t, s.DeleteTopic(t.Context(), "SECRET-topic"))
	mend := damageAfter(t, s.dir, "a victim")
	wantError(t, "the first erasure", s.Erase(t.Context()), braid.ErrDamaged)
	check(t, s.Close())
	mend()

	s.reopenFromLog()
	wantEqual(t, "settings", must(s.Settings(t.Context(), "SECRET-topic"))(t), must(s.Settings(t.Context(), "chat"))(t))
	check(t, s.Erase(t.Context()))
	s.wantNoSecret()
}
