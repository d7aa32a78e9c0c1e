//go:build !unix

package adminsock

import (
	"errors"
	"fmt"
	"net"
)

// A folder's mode keeps nobody out on these systems, so they have no socket.
type folder struct{}

var errUnsupported = fmt.Errorf("an admin socket needs a Unix system: %w", errors.ErrUnsupported)

func makeFolder(string) (*folder, error) { return nil, errUnsupported }
func openFolder(string) (*folder, error) { return nil, ErrNoSocket }

func (*folder) listen() (*net.UnixListener, error) { return nil, errUnsupported }
func (*folder) dial() (*net.UnixConn, error)       { return nil, ErrNoSocket }
func (*folder) removeSocket() error                { return nil }
func (*folder) close() error                       { return nil }
