package admin

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/socket"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts braid.Options) *braid.Store {
	s, err := braid.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func listen(t *testing.T, s *braid.Store, dir string) *Server {
	srv, err := Listen(s)
	check(t, err)
	t.Cleanup(func() { check(t, srv.Close()) })
	_, err = socket.Connect(t.Context(), dir)
	check(t, err)
	return srv
}

func TestOnlyItsUserMayOpenIt(t *testing.T) {
	for _, umask := range []int{0, 0o777} {
		dir := t.TempDir()
		s := open(t, dir, braid.Options{})
		usual := syscall.Umask(umask)
		listen(t, s, dir)
		syscall.Umask(usual)
		for name, want := range map[string]fs.FileMode{"admin": fs.ModeDir | 0o700, "admin/socket": fs.ModeSocket | 0o600} {
			info, err := os.Lstat(filepath.Join(dir, name))
			if check(t, err); info.Mode() != want {
				t.Errorf("under the umask %o, %s has the mode %v", umask, name, info.Mode())
			}
		}
		check(t, os.Chmod(filepath.Join(dir, "admin"), 0o777))
		if _, err := socket.Connect(t.Context(), dir); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("a client met an open directory with %v", err)
		}
	}
}

func TestLifeCycle(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, braid.Options{})
	first := listen(t, s, dir)
	if _, err := Listen(s); !errors.Is(err, braid.ErrConflict) {
		t.Errorf("a second server: %v", err)
	}
	if _, err := Listen(open(t, dir, braid.Options{ReadOnly: true})); !errors.Is(err, braid.ErrReadOnly) {
		t.Errorf("a reader: %v", err)
	}
	check(t, first.Close())
	second := listen(t, s, dir)
	check(t, s.Close())
	<-second.done
	if _, err := os.Lstat(filepath.Join(dir, "admin/socket")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket outlives the store: %v", err)
	}
	if _, err := Listen(s); !errors.Is(err, braid.ErrClosed) {
		t.Errorf("a closed store: %v", err)
	}
}

func TestStaleSocketIsReplaced(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, braid.Options{})
	t.Chdir(dir)
	check(t, os.Mkdir("admin", 0o700))
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "admin/socket"})
	check(t, err)
	stale.SetUnlinkOnClose(false)
	check(t, stale.Close())
	if _, err := socket.Connect(t.Context(), dir); !errors.Is(err, socket.ErrNoSocket) {
		t.Errorf("a client met a stale socket with %v", err)
	}
	listen(t, s, dir)
}

func TestRootsDirectoryDoesNotKeepTheOwnerFromListening(t *testing.T) {
	const user = 12001 // who needs no account
	for _, killed := range []bool{false, true} {
		dir := t.TempDir()
		if err := os.Chown(dir, user, user); err != nil || os.Geteuid() != 0 {
			t.Skipf("cannot give a directory away: %v", err)
		}
		check(t, os.Chmod(filepath.Dir(dir), 0o755))
		check(t, open(t, dir, braid.Options{}).Close())
		check(t, os.Mkdir(filepath.Join(dir, "admin"), 0o700))
		if killed {
			check(t, syscall.Mknod(filepath.Join(dir, "admin/socket"), syscall.S_IFSOCK|0o600, 0))
		}
		func() {
			check(t, syscall.Seteuid(user))
			defer func() { check(t, syscall.Seteuid(0)) }()
			s := open(t, dir, braid.Options{})
			check(t, errors.Join(listen(t, s, dir).Close(), s.Close()))
		}()
	}
}

func TestLinksAreNotFollowed(t *testing.T) {
	for link, target := range map[string]string{"admin": ".", "admin/socket": "socket"} {
		dir, elsewhere := t.TempDir(), t.TempDir()
		s := open(t, dir, braid.Options{})
		check(t, os.WriteFile(filepath.Join(elsewhere, "socket"), []byte("kept"), 0o644))
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, link)), 0o700))
		check(t, os.Symlink(filepath.Join(elsewhere, target), filepath.Join(dir, link)))
		if _, err := socket.Connect(t.Context(), dir); !errors.Is(err, socket.ErrNoSocket) {
			t.Errorf("a client met a link at %s with %v", link, err)
		}
		listen(t, s, dir)
		if got, err := os.ReadFile(filepath.Join(elsewhere, "socket")); string(got) != "kept" {
			t.Errorf("the target of a link at %s holds %q, %v", link, got, err)
		}
	}
}

func TestLongPath(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 50))
	listen(t, open(t, dir, braid.Options{}), dir)
}
