//go:build unix

package socket

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	directoryName = "admin"
	socketName    = "socket"
	directoryMode = 0o700
	socketMode    = 0o600
)

// A directory holds the socket, and only its owner may enter it. A socket is born with whatever mode
// the umask leaves, so it is the directory that keeps others out from the first moment.
type directory struct {
	path string
	fd   int
}

// makeDirectory makes a new directory in place of any earlier one. So a server that is slow to end, and
// knows its directory by descriptor, cannot remove the socket of its successor.
func makeDirectory(dir string) (*directory, error) {
	path := filepath.Join(dir, directoryName)
	if err := removeStale(path); err != nil {
		return nil, err
	}
	if err := os.Mkdir(path, directoryMode); err != nil {
		return nil, err
	}
	// The umask may have taken the owner's own rights. Not every system can leave a link unfollowed here.
	if info, err := os.Lstat(path); err == nil && info.IsDir() && info.Mode().Perm() != directoryMode {
		if err := os.Chmod(path, directoryMode); err != nil {
			return nil, err
		}
	}
	return openDirectory(dir)
}

// removeStale removes a link, or a directory that holds at most a socket.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		f, err := openUnfollowed(path)
		if errors.Is(err, fs.ErrPermission) {
			return removeOthers(path)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(f.removeSocket(), f.close()); err != nil {
			return err
		}
	case info.Mode().Type() != fs.ModeSymlink:
		return fmt.Errorf("the file %s is in the way; move it", path)
	}
	return os.Remove(path)
}

// removeOthers gets another user's directory out of the way, such as root's after a run under sudo. If a kill has left
// the socket in it, only that user could empty it, so it gets another name.
func removeOthers(path string) error {
	if err := os.Remove(path); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return os.Rename(path, path+"-stale-"+rand.Text())
}

func openUnfollowed(path string) (*directory, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &directory{path, fd}, nil
}

// openDirectory opens the directory in dir if it is this user's alone.
func openDirectory(dir string) (*directory, error) {
	f, err := openUnfollowed(filepath.Join(dir, directoryName))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil, ErrNoSocket
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	switch err = unix.Fstat(f.fd, &stat); {
	case err != nil:
		err = &fs.PathError{Op: "stat", Path: f.path, Err: err}
	case int(stat.Uid) != os.Geteuid():
		err = fmt.Errorf("%s is for the user with the id %d alone: %w", f.path, stat.Uid, fs.ErrPermission)
	case stat.Mode&0o077 != 0:
		err = fmt.Errorf("%s is open to other users, so it is not trusted: %w", f.path, fs.ErrPermission)
	default:
		return f, nil
	}
	return nil, errors.Join(err, f.close())
}

func (f *directory) close() error { return os.NewSyscallError("close", unix.Close(f.fd)) }

func (f *directory) socketPath() string { return filepath.Join(f.path, socketName) }

// address names the socket through the directory's descriptor where the system can. That is short
// however long the path is, and holds even if the directory is swapped for a link.
func (f *directory) address() (*net.UnixAddr, error) {
	name := f.socketPath()
	if short, ok := descriptorPath(f.fd); ok {
		name = filepath.Join(short, socketName)
	}
	if most := len(unix.RawSockaddrUnix{}.Path) - 1; len(name) > most {
		return nil, fmt.Errorf("the path %s is too long for a socket, which takes %d bytes; open the store by a shorter path, such as a symbolic link", name, most)
	}
	if name[0] == '@' { // package net would take it for an abstract address
		name = "./" + name
	}
	return &net.UnixAddr{Name: name, Net: "unix"}, nil
}

func (f *directory) listen() (*net.UnixListener, error) {
	address, err := f.address()
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, &fs.PathError{Op: "listen at", Path: f.socketPath(), Err: withoutAddress(err)}
	}
	listener.SetUnlinkOnClose(false)
	if err := unix.Fchmodat(f.fd, socketName, socketMode, 0); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "chmod", Path: f.socketPath(), Err: err}, f.removeSocket(), listener.Close())
	}
	return listener, nil
}

func (f *directory) dial() (*net.UnixConn, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(f.fd, socketName, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, ErrNoSocket
	}
	address, err := f.address()
	if err != nil {
		return nil, err
	}
	conn, err := net.DialUnix("unix", nil, address)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoSocket
	}
	if err != nil {
		return nil, &fs.PathError{Op: "connect to", Path: f.socketPath(), Err: withoutAddress(err)}
	}
	return conn, nil
}

func (f *directory) removeSocket() error {
	if err := unix.Unlinkat(f.fd, socketName, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "remove", Path: f.socketPath(), Err: err}
	}
	return nil
}
