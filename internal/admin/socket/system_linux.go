package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// checkPeer fails unless the other end of a connection is a process of one user. Root is no exception.
func checkPeer(conn *net.UnixConn, uid int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return fmt.Errorf("identify the socket's peer: %w", err)
	}
	if int(peer.Uid) != uid {
		return fmt.Errorf("the admin socket does not join the users with the ids %d and %d: %w", uid, peer.Uid, fs.ErrPermission)
	}
	return nil
}

// descriptorPath returns a path to an open directory, if /proc is mounted.
func descriptorPath(fd int) (string, bool) {
	path := "/proc/self/fd/" + strconv.Itoa(fd)
	_, err := os.Stat(path)
	return path, err == nil
}
