package vfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/braidlog/braid/internal/base/vfs"
)

// The user has a group of the same number. None of the numbers needs an account.
const user, readers, stranger = 12001, 12002, 12003

// ownedDir returns a directory of the user and the readers. Only root can make one.
func ownedDir(t *testing.T, mode fs.FileMode) string {
	dir := t.TempDir()
	if err := os.Chown(dir, user, readers); err != nil || os.Geteuid() != 0 {
		t.Skipf("cannot give a directory away: %v", err)
	}
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, mode))
	return dir
}

// asUser runs fn as the user, who is a member of some other groups.
func asUser(t *testing.T, groups []int, fn func()) {
	before, err := os.Getgroups()
	must(t, err)
	gid := os.Getegid()
	defer syscall.Umask(syscall.Umask(0o022))
	must(t, syscall.Setgroups(groups))
	must(t, syscall.Setegid(user))
	must(t, syscall.Seteuid(user))
	defer func() {
		must(t, syscall.Seteuid(0))
		must(t, syscall.Setegid(gid))
		must(t, syscall.Setgroups(before))
	}()
	fn()
}

func wantAccess(t *testing.T, path string, uid, gid int, mode uint32) {
	t.Helper()
	var stat syscall.Stat_t
	must(t, syscall.Stat(path, &stat))
	got, want := fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, stat.Mode&0o7777), fmt.Sprintf("%d:%d %o", uid, gid, mode)
	if got != want {
		t.Errorf("%s has %s, want %s", path, got, want)
	}
}

func protect(t *testing.T, dir string, names ...string) (exposed []string) {
	t.Helper()
	exposed, err := disk.Protect(dir, names)
	must(t, err)
	return exposed
}

func wantExposed(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%q stay open to others, want %q", got, want)
	}
}

// makeLog makes a directory with a file in it, as a writer does.
func makeLog(t *testing.T, dir string) (log, file string) {
	log = filepath.Join(dir, "log")
	file = filepath.Join(log, "file")
	protect(t, dir, "log")
	must(t, disk.Mkdir(log))
	must(t, vfs.WriteFile(disk, file, nil))
	return log, file
}

func TestOnlyTheDirectorysOwnGroupMayRead(t *testing.T) {
	for name, c := range map[string]struct {
		given             fs.FileMode
		groups            []int
		gid               int
		top, log, logFile uint32
	}{
		"a member":             {0o755, []int{readers}, readers, 0o750, 0o750, 0o640},
		"no member":            {0o755, nil, user, 0o750, 0o700, 0o600},
		"setgid and a member":  {fs.ModeSetgid | 0o755, []int{readers}, readers, 0o2750, 0o2750, 0o640},
		"setgid and no member": {fs.ModeSetgid | 0o755, nil, readers, 0o2755, 0o2750, 0o640},
		"a shared volume":      {0o777, nil, user, 0o777, 0o700, 0o600},
	} {
		t.Run(name, func(t *testing.T) {
			dir := ownedDir(t, c.given)
			asUser(t, c.groups, func() {
				log, file := makeLog(t, dir)
				var want []string
				if c.top&0o007 != 0 {
					want = []string{dir}
				}
				wantExposed(t, protect(t, dir, "log"), want...)
				wantAccess(t, dir, user, readers, c.top)
				wantAccess(t, log, user, c.gid, c.log)
				wantAccess(t, file, user, c.gid, c.logFile)
			})
		})
	}
}

func TestWhatRootMakesBelongsToTheDirectorysOwner(t *testing.T) {
	dir := ownedDir(t, 0o700)
	log, file := makeLog(t, dir)
	wantAccess(t, log, user, readers, 0o700)
	wantAccess(t, file, user, readers, 0o600)

	backup := filepath.Join(t.TempDir(), "backup")
	must(t, os.Chmod(dir, 0o750))
	must(t, disk.MkdirLike(backup, dir))
	wantAccess(t, backup, 0, readers, 0o750)
}

func TestProtectLeavesAnotherUsersFile(t *testing.T) {
	dir := ownedDir(t, 0o755)
	file := filepath.Join(dir, "file")
	must(t, os.WriteFile(file, nil, 0o600))
	must(t, os.Chmod(file, 0o644))
	wantExposed(t, protect(t, dir, "file"), file)
	asUser(t, nil, func() { wantExposed(t, protect(t, dir, "file", "missing"), file) })
	wantAccess(t, file, 0, os.Getegid(), 0o644)
	wantAccess(t, dir, user, readers, 0o750)
}

func TestProtectClosesTheDirectoryBehindALink(t *testing.T) {
	dir, elsewhere := ownedDir(t, 0o700), ownedDir(t, 0o755)
	must(t, os.Symlink(elsewhere, filepath.Join(dir, "log")))
	wantExposed(t, protect(t, dir, "log"))
	wantAccess(t, elsewhere, user, readers, 0o750)
}

// volume returns a directory of root and the readers.
func volume(t *testing.T, mode fs.FileMode) string {
	dir := ownedDir(t, mode)
	must(t, os.Chown(dir, 0, readers))
	return dir
}

func TestWhatRootMakesBelongsToTheLogsOwner(t *testing.T) {
	for name, c := range map[string]struct {
		owner       int
		given       fs.FileMode
		groups      []int
		gid         int
		index, file uint32
	}{
		"writable by all":       {0, 0o777, nil, user, 0o700, 0o600},
		"writable by the group": {0, fs.ModeSetgid | 0o770, []int{readers}, readers, 0o2750, 0o640},
		"a third user's":        {stranger, 0o770, []int{readers}, readers, 0o750, 0o640},
	} {
		t.Run(name, func(t *testing.T) {
			dir := volume(t, c.given)
			must(t, os.Chown(dir, c.owner, readers))
			asUser(t, c.groups, func() {
				must(t, disk.Mkdir(filepath.Join(dir, "commitlog")))
				must(t, vfs.WriteFile(disk, filepath.Join(dir, "commitlog", "segment"), nil))
			})
			index, file := makeLog(t, dir)
			checkpoint := filepath.Join(dir, "checkpoint")
			must(t, vfs.WriteFile(disk, checkpoint, nil))
			wantAccess(t, index, user, c.gid, c.index)
			wantAccess(t, file, user, c.gid, c.file)
			wantAccess(t, checkpoint, user, c.gid, c.file)
		})
	}
}

// plantLink makes a link as if a user had.
func plantLink(t *testing.T, target, link string, uid int) {
	must(t, os.Symlink(target, link))
	must(t, os.Lchown(link, uid, uid))
}

func TestAStrangersLinkNamesNoOwner(t *testing.T) {
	for maker, want := range map[int]int{0: user, user: user, stranger: 0} {
		dir := volume(t, fs.ModeSetgid|0o777)
		log := ownedDir(t, 0o750)
		must(t, vfs.WriteFile(disk, filepath.Join(log, "segment"), nil))
		plantLink(t, log, filepath.Join(dir, "commitlog"), maker)
		file := filepath.Join(dir, "file")
		must(t, vfs.WriteFile(disk, file, nil))
		wantAccess(t, file, want, readers, 0o640)
	}
}

func TestProtectLeavesTheDirectoryBehindAStrangersLink(t *testing.T) {
	dir, elsewhere := volume(t, 0o777), volume(t, 0o755)
	link := filepath.Join(dir, "log")
	plantLink(t, elsewhere, link, stranger)
	wantExposed(t, protect(t, dir, "log"), dir, link)
	wantAccess(t, elsewhere, 0, readers, 0o755)
}

func TestCreateFollowsNoLink(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	must(t, os.WriteFile(target, []byte("kept"), 0o600))
	must(t, os.Symlink(target, link))
	if _, err := disk.Create(link); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("Create gives %v, want ELOOP", err)
	}
	content, err := os.ReadFile(target)
	must(t, err)
	if string(content) != "kept" {
		t.Errorf("the link's target holds %q", content)
	}
}
