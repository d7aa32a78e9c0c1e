//go:build !windows

package output

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

func isClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }

// awaitEmptyPipe returns once a pipe is empty and has a reader. No event says that a pipe has become
// empty, so it asks at growing intervals.
func awaitEmptyPipe(ctx context.Context, pipe *os.File) error {
	const firstInterval, lastInterval = 20 * time.Microsecond, 20 * time.Millisecond
	conn, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	for interval := firstInterval; ; interval = min(2*interval, lastInterval) {
		var empty bool
		var askErr error
		if err := conn.Control(func(fd uintptr) { empty, askErr = isEmptyPipe(int(fd)) }); err != nil {
			return err
		}
		if empty || askErr != nil {
			return askErr
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// isEmptyPipe fails with errOutputClosed if the reader has gone. It asks that last, since a reader's
// leaving may be what has emptied the pipe.
func isEmptyPipe(fd int) (bool, error) {
	unread, err := unreadBytes(fd)
	if err != nil {
		return false, fmt.Errorf("ask how much of the output is unread: %w", err)
	}
	events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	_, err = unix.Poll(events, 0)
	switch {
	case errors.Is(err, unix.EINTR):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("ask whether the output has a reader: %w", err)
	case events[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0:
		return false, exit.ErrOutputClosed
	}
	return unread == 0, nil
}
