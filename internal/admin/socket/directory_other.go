//go:build !unix

package socket

import (
	"errors"
	"fmt"
	"net"
)

// A directory's mode keeps nobody out on these systems, so they have no socket.
type directory struct{}

var errUnsupported = fmt.Errorf("an admin socket needs a Unix system: %w", errors.ErrUnsupported)

func makeDirectory(string) (*directory, error) { return nil, errUnsupported }
func openDirectory(string) (*directory, error) { return nil, ErrNoSocket }

func (*directory) listen() (*net.UnixListener, error) { return nil, errUnsupported }
func (*directory) dial() (*net.UnixConn, error)       { return nil, ErrNoSocket }
func (*directory) removeSocket() error                { return nil }
func (*directory) close() error                       { return nil }
