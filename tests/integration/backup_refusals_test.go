package integration_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// wantNoBackup checks that a backup into a directory that exists is refused, and changes nothing there.
func wantNoBackup(t *testing.T, dir, dest string, want error, mention string) {
	t.Helper()
	wantUntouched(t, dest, func() { wantError(t, "Backup", errorOf(braid.Backup(t.Context(), dir, dest, durable)), want, mention) })
}

func TestBackupReplacesNoOtherStore(t *testing.T) {
	t.Parallel()
	b, other := newBackedUp(t, 1), newBackedUp(t, 1)
	twin := restored(t, b.dest, time.Time{})
	wantError(t, "swapped, beside the writer", errorOf(braid.Backup(t.Context(), b.dest, b.dir, durable)), braid.ErrLocked)
	for _, s := range []*testStore{b.testStore, other.testStore, twin} {
		check(t, s.Close())
	}
	wantNoBackup(t, b.dir, other.dir, braid.ErrInvalid, "another store")
	wantNoBackup(t, b.dir, other.dest, braid.ErrInvalid, "another store")
	wantNoBackup(t, b.dir, twin.dir, braid.ErrInvalid, "not a backup")
	wantNoBackup(t, b.dest, b.dir, braid.ErrInvalid, "not a backup")
}

func TestBackupReplacesNoneThatWasWrittenTo(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(s *testStore){
		"a message": func(s *testStore) { s.put("t", "q", text("only here")) },
		"a setting": func(s *testStore) { s.configure("t", "retention.ms", "86400000") },
		"a cursor":  func(s *testStore) { check(s.t, s.Queue("t", "q").Cursor("g").Commit(s.t.Context(), 1)) },
		"cleaned since": func(s *testStore) {
			check(s.t, s.Queue("t", "q").DeleteBefore(s.t.Context(), braid.End))
			s.compact()
		},
		"behind damage": func(s *testStore) {
			s.put("t", "q", text("rots here"))
			s.put("t", "q", text("only here"))
			check(s.t, s.Close())
			damageAfter(s.t, s.dir, "rots")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackedUp(t, 1)
			promoted := openStore(t, b.dest, durable)
			write(promoted)
			check(t, promoted.Close())
			wantNoBackup(t, b.dir, b.dest, braid.ErrInvalid, "written to since")
		})
	}
}

func TestBackupKeepsWhatARestoredSourceHasLost(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		b := &backedUp{s, newPath(t)}
		first := s.put("t", "q", text("kept"))
		advance(time.Second)
		s.put("t", "q", text("lost"))
		b.backUp()

		back := restored(t, b.dest, first.StoredAt)
		wantNoBackup(t, back.dir, b.dest, braid.ErrInvalid, "earlier time")
		advance(time.Second)
		for _, body := range []string{"anew", "and past the backup's end"} {
			back.put("t", "q", text(body))
			wantNoBackup(t, back.dir, b.dest, braid.ErrInvalid, "earlier time")
		}
	})
}

func TestWhollyRestoredStoreGoesOnWithItsBackup(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	b.testStore = restored(t, b.dest, time.Time{})
	b.grow(1)
	wantAtMost(t, "bytes copied", b.backUp().CopiedBytes, 2*310*kib)
}

func TestCopiesLeaveForeignFilesAlone(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 1)
	for _, name := range []string{"notes.txt", "commitlog/notes.txt", "commitlog.old/notes.txt"} {
		dir := t.TempDir()
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte("mine"), 0o600))
		for _, dest := range []string{dir, path} {
			wantNoBackup(t, b.dir, dest, braid.ErrNotStore, "")
			wantUntouched(t, dir, func() {
				wantError(t, "Restore", errorOf(braid.Restore(t.Context(), b.dest, dest, time.Time{}, durable)), braid.ErrNotStore)
			})
		}
	}
	b.dest = t.TempDir() // as the root of a new disk is
	check(t, os.Mkdir(filepath.Join(b.dest, "lost+found"), 0o700))
	b.backUp()
}

func TestCopiesStayOutOfTheirSource(t *testing.T) {
	t.Parallel()
	source := newBackedUp(t, 1).dest // which, being a backup, would pass for an earlier one
	refusals := map[string]string{
		source:                                  "the source itself",
		source + "/../directory/":               "the source itself",
		filepath.Join(source, "copy"):           "inside the source",
		filepath.Join(source, "commitlog", "x"): "inside the source",
		filepath.Dir(source):                    "has the source inside",
	}
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(source, link) == nil && errorOf(os.Stat(link)) == nil { // not every system can
		refusals[link], refusals[filepath.Join(link, "a", "b")] = "the source itself", "inside the source"
	}
	wantUntouched(t, source, func() {
		for dest, mention := range refusals {
			wantError(t, dest, errorOf(braid.Backup(t.Context(), source, dest, durable)), braid.ErrInvalid, mention)
			wantError(t, dest, errorOf(braid.Restore(t.Context(), source, dest, time.Time{}, durable)), braid.ErrInvalid, mention)
		}
	})
	must(braid.Backup(t.Context(), source, source+"-2", durable))(t)
}

func TestCopyOfNothingMakesNothing(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	missing, dest := filepath.Join(root, "missing"), filepath.Join(root, "dest")
	wantUntouched(t, root, func() {
		wantError(t, "Backup", errorOf(braid.Backup(t.Context(), missing, dest, durable)), fs.ErrNotExist)
		wantError(t, "Restore", errorOf(braid.Restore(t.Context(), missing, dest, time.Time{}, durable)), braid.ErrNotStore)
		wantError(t, "no path", errorOf(braid.Backup(t.Context(), newStore(t, async).dir, "", durable)), braid.ErrInvalid)
	})
}

func TestBackupKeepsWhatARepairHasLost(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 3)
	b.put("t", "q", text("DOOMED message"))
	b.grow(1)
	b.backUp()
	check(t, b.Close())
	damageAfter(t, b.dir, "DOOMED")
	wantEqual(t, "the losses", len(must(braid.Repair(t.Context(), b.dir, durable))(t).Lost), 1)
	wantNoBackup(t, b.dir, b.dest, braid.ErrInvalid, "before the source was repaired")
	other := newPath(t)
	for range 2 {
		must(braid.Backup(t.Context(), b.dir, other, durable))(t)
	}
}

func TestCopyOfAPrivateStoreIsPrivate(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("directories have no modes")
	}
	s, copied := newStore(t, durable), newPath(t)
	check(t, os.Chmod(s.dir, 0o700))
	must(braid.Backup(t.Context(), s.dir, copied, durable))(t)
	wantEqual(t, "the mode", must(os.Stat(copied))(t).Mode().Perm(), 0o700)
}
