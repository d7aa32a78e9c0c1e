// Package admin lets the store command change a store while the application has it open.
//
// One process at a time may write to a store, so commands such as "store append", "store consume" and
// "store config" are refused beside a running application. Once that has called [Listen], they
// hand their work to it instead, and "store stats" shows its health. docs/cli.md lists them.
//
// The socket is admin/socket in the store's directory. Only the application's own user may open it,
// and any process of that user may then append or delete any message.
package admin

import (
	"context"
	"fmt"
	"sync"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/socket"
	"github.com/braidlog/braid/internal/engine"
)

// listening has a key for each *braid.Store that has a Server.
var listening sync.Map

// A Server answers the store command on behalf of one store. Only [Listen] makes one.
type Server struct {
	stop context.CancelFunc
	done chan struct{}
	err  error // set before done is closed
}

// Listen makes a store's socket, in place of any that a crash has left, and serves it until
// [Server.Close] is called or the store closes.
//
// It fails with [braid.ErrReadOnly] unless the store is open for writing, with [braid.ErrConflict]
// if the store has a server already, and on Windows with [errors.ErrUnsupported]. On systems other
// than Linux, the absolute path of the store's directory may have at most 90 bytes.
func Listen(store *braid.Store) (*Server, error) {
	e := engine.Of(store)
	if err := e.Writable(context.Background()); err != nil {
		return nil, fmt.Errorf("admin socket: %w", err)
	}
	if _, taken := listening.LoadOrStore(store, nil); taken {
		return nil, fmt.Errorf("admin socket: %w: the store has one already", braid.ErrConflict)
	}
	listener, err := socket.Listen(store, e.Dir())
	if err != nil {
		listening.Delete(store)
		return nil, fmt.Errorf("admin socket: %w", err)
	}
	ctx, stop := context.WithCancel(e.Closing)
	s := &Server{stop: stop, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		defer listening.Delete(store)
		if err := listener.Serve(ctx); err != nil {
			s.err = fmt.Errorf("close the admin socket: %w", err)
		}
	}()
	return s, nil
}

// Close removes the socket, interrupts the commands that are under way and waits for them. It leaves
// the store open. It may be called again, from any goroutine, and after the store has closed.
func (s *Server) Close() error {
	s.stop()
	<-s.done
	return s.err
}
