package output

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// pipeModes are the kinds of file that a drainer is for.
const pipeModes = fs.ModeNamedPipe

func isClosedPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// awaitEmptyPipe returns once a pipe is empty. FlushFileBuffers waits for that, and fails if the reader
// leaves first.
func awaitEmptyPipe(ctx context.Context, pipe *os.File) error {
	flushed := make(chan error, 1)
	go func() { flushed <- pipe.Sync() }()
	select {
	case err := <-flushed:
		if isClosedPipe(err) {
			return exit.ErrOutputClosed
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// wasReadToEnd reports whether a reader that has gone is known to have taken every byte first. If it had,
// awaitEmptyPipe would have succeeded.
func wasReadToEnd(*os.File) bool { return false }
