//go:build unix

package integration_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/vfs"
)

func setUmask(t *testing.T, mask int) {
	before := syscall.Umask(mask)
	t.Cleanup(func() { syscall.Umask(before) })
}

// eachEntry visits a directory and all below it.
func eachEntry(t *testing.T, dir string, visit func(path string, info fs.FileInfo)) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return err
	}))
}

// wantModes checks that all directories have a mode, and all files that mode without the right to execute.
func wantModes(t *testing.T, what, dir string, dirMode fs.FileMode) {
	t.Helper()
	eachEntry(t, dir, func(path string, info fs.FileInfo) {
		want := dirMode
		if !info.IsDir() {
			want &^= 0o111
		}
		if info.Mode().Perm() != want {
			t.Errorf("%s: %s has the mode %#o, want %#o", what, path, info.Mode().Perm(), want)
		}
	})
}

// makeEveryKindOfFile leaves a closed store that has had all its views written, has been cleaned, and has been repaired.
func makeEveryKindOfFile(t *testing.T, dir string) {
	t.Helper()
	s, ctx := openStore(t, dir, durable), t.Context()
	s.useSmallSegments()
	s.putBatch("t", "q", keyed("k", "deleted"), keyed("k", "kept"))
	must(s.Queue("t", "q").DeleteAt(ctx, 0))(t)
	s.compact()
	s.put("t", "q", text("to be damaged"))
	check(t, s.Queue("t", "q").Cursor("g").Commit(ctx, 1))
	must(s.Queue("t", "q").Append(ctx, text("scheduled"), braid.DeliverAt(time.Now().Add(time.Hour))))(t)
	var b braid.Batch
	check(t, b.Append("t", "q", text("prepared")))
	check(t, s.Prepare(ctx, "open", &b, time.Hour))
	check(t, s.Close())
	for _, path := range must(filepath.Glob(filepath.Join(dir, "commitlog", "0*")))(t) {
		data := must(os.ReadFile(path))(t)
		check(t, os.WriteFile(path, bytes.Replace(data, []byte("to be damaged"), []byte("it is damaged"), 1), 0))
	}
	if report := must(braid.Repair(ctx, dir, durable))(t); report.SetAside == "" {
		t.Fatal("the repair has set nothing aside")
	}
}

func TestNewStoreAndItsCopiesArePrivate(t *testing.T) {
	for _, umask := range []int{0, 0o022} {
		setUmask(t, umask)
		dir, backup, restored := newPath(t), newPath(t), newPath(t)
		makeEveryKindOfFile(t, dir)
		must(braid.Backup(t.Context(), dir, backup, durable))(t)
		must(braid.Restore(t.Context(), backup, restored, time.Time{}, durable))(t)
		for _, made := range []string{dir, backup, restored} {
			wantModes(t, "with its parent", filepath.Dir(made), 0o700)
		}
	}
}

func TestDirectoryDecidesWhetherTheGroupMayRead(t *testing.T) {
	setUmask(t, 0o077)
	for given, want := range map[fs.FileMode]fs.FileMode{0o700: 0o700, 0o705: 0o700, 0o750: 0o750, 0o755: 0o750} {
		dir, newBackup, givenBackup := t.TempDir(), newPath(t), t.TempDir()
		check(t, os.Chmod(dir, given))
		makeEveryKindOfFile(t, dir)
		wantModes(t, "the store", dir, want)
		must(braid.Backup(t.Context(), dir, newBackup, durable))(t)
		wantModes(t, "a backup in a new directory", filepath.Dir(newBackup), want)
		must(braid.Backup(t.Context(), dir, givenBackup, durable))(t)
		wantModes(t, "a backup in a private directory", givenBackup, 0o700)
	}
}

// openToAll gives a store the modes that the first release did.
func openToAll(t *testing.T, dir string) {
	eachEntry(t, dir, func(path string, info fs.FileInfo) {
		mode := fs.FileMode(0o644)
		if info.IsDir() {
			mode = 0o755
		}
		check(t, os.Chmod(path, mode))
	})
}

func TestWriterClosesAStoreThatOthersCanRead(t *testing.T) {
	t.Parallel()
	dir, backup := newPath(t), newPath(t)
	makeEveryKindOfFile(t, dir)
	must(braid.Backup(t.Context(), dir, backup, durable))(t)
	check(t, os.CopyFS(filepath.Join(dir, "diverged-1", "commitlog"), os.DirFS(filepath.Join(dir, "commitlog"))))
	openToAll(t, dir)
	openToAll(t, backup)
	check(t, openStore(t, dir, readOnly).Close())
	must(braid.Backup(t.Context(), dir, backup, durable))(t)
	wantModes(t, "after reading", dir, 0o755)
	wantModes(t, "the backup, after another", backup, 0o750)

	check(t, openStore(t, dir, durable).Close())
	wantModes(t, "after a writer", dir, 0o750)
	for _, mode := range []fs.FileMode{0o700, 0o750} {
		check(t, os.Chmod(dir, mode))
		check(t, openStore(t, dir, durable).Close())
		wantModes(t, "after a change of the directory's mode", dir, mode)
	}
}

func TestWriterSharesNoFileThatIsNotTheStores(t *testing.T) {
	t.Parallel()
	s := openStore(t, newPath(t), durable)
	keys := filepath.Join(s.dir, "certs")
	check(t, os.Mkdir(keys, 0o700))
	check(t, os.WriteFile(filepath.Join(keys, "ca.key"), nil, 0o600))
	check(t, os.Symlink(keys, filepath.Join(s.dir, "damaged")))
	check(t, os.Chmod(s.dir, 0o750))
	s.reopen()
	wantModes(t, "the keys", keys, 0o700)
}

func TestRootLeavesAStoreInItsOwnDirectoryToTheUser(t *testing.T) {
	t.Parallel()
	const user = 12001 // needs no account
	for _, mode := range []fs.FileMode{0o777, fs.ModeSetgid | 0o770} {
		dir := t.TempDir()
		if err := os.Chown(dir, 0, user); err != nil || os.Geteuid() != 0 {
			t.Skipf("cannot give a directory away: %v", err)
		}
		check(t, os.Chmod(dir, mode))
		check(t, openStore(t, dir, durable).Close())
		for _, entry := range must(os.ReadDir(dir))(t) {
			if entry.Name() != "commitlog" { // so that root makes all the rest
				check(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
			}
		}
		eachEntry(t, filepath.Join(dir, "commitlog"), func(path string, _ fs.FileInfo) { check(t, os.Chown(path, user, user)) })
		makeEveryKindOfFile(t, dir)
		eachEntry(t, dir, func(path string, info fs.FileInfo) {
			if uid := info.Sys().(*syscall.Stat_t).Uid; uid != user && path != dir {
				t.Errorf("in a directory of mode %v, %s belongs to user %d", mode, path, uid)
			}
		})
	}
}

func TestRootsBackupDoesNotGoToWhoeverHasMadeItsLogsDirectory(t *testing.T) {
	t.Parallel()
	const stranger = 12002 // needs no account
	s := newStore(t, async)
	s.put("t", "q", text("secret"))
	for _, name := range []string{"commitlog", "commitlog.old"} {
		backup := t.TempDir()
		planted := filepath.Join(backup, name)
		check(t, errors.Join(os.Chmod(backup, 0o777), os.Mkdir(planted, 0o700)))
		if err := os.Chown(planted, stranger, stranger); err != nil || os.Geteuid() != 0 {
			t.Skipf("cannot give a directory away: %v", err)
		}
		must(braid.Backup(t.Context(), s.dir, backup, durable))(t)
		eachEntry(t, backup, func(path string, info fs.FileInfo) {
			if info.Sys().(*syscall.Stat_t).Uid == stranger {
				t.Errorf("%s belongs to whoever made %s", path, name)
			}
		})
	}
}

func TestALogInAStickyDirectoryNamesNoOwner(t *testing.T) {
	t.Parallel()
	const stranger = 12002
	dir := t.TempDir()
	planted, made := filepath.Join(dir, "commitlog"), filepath.Join(dir, "commitlog.new")
	check(t, errors.Join(os.Chmod(dir, fs.ModeSticky|0o777), os.Mkdir(planted, 0o700)))
	check(t, os.WriteFile(filepath.Join(planted, "segment"), nil, 0o600))
	if err := os.Chown(planted, stranger, stranger); err != nil || os.Geteuid() != 0 {
		t.Skipf("cannot give a directory away: %v", err)
	}
	check(t, vfs.MakeDir(vfs.OS{}, made))
	wantEqual(t, "the owner", must(os.Stat(made))(t).Sys().(*syscall.Stat_t).Uid, 0)
}
