package socket

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
)

const (
	// maxConnections are served at once. Others wait in the system's backlog.
	maxConnections = 16
	// transferTimeout is how long a client may take to send its request, and to take the reply.
	transferTimeout = 30 * time.Second
	// closingTimeout is how long a client may hold up a server that is ending.
	closingTimeout = time.Second
	// acceptPause follows a failure to accept, such as a lack of descriptors.
	acceptPause = 100 * time.Millisecond
)

// A Server runs the operations that clients send on a store.
type Server struct {
	store     *braid.Store
	directory *directory
	listener  *net.UnixListener
	uid       int // of the only user that it serves
}

// Listen makes the socket in dir, which is the directory of a store that is open for writing. The
// writer's lock is what makes any earlier socket there a stale one. The caller must call Serve.
func Listen(store *braid.Store, dir string) (*Server, error) {
	f, err := makeDirectory(dir)
	if err != nil {
		return nil, err
	}
	listener, err := f.listen()
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return &Server{store, f, listener, os.Geteuid()}, nil
}

// Serve answers clients until ctx ends. It then cancels their operations, waits for them, and
// removes the socket.
func (s *Server) Serve(ctx context.Context) error {
	closed := make(chan error, 1)
	context.AfterFunc(ctx, func() { closed <- errors.Join(s.directory.removeSocket(), s.listener.Close()) })
	var acceptors sync.WaitGroup
	for range maxConnections {
		acceptors.Go(func() { s.accept(ctx) })
	}
	acceptors.Wait()
	return errors.Join(<-closed, s.directory.close())
}

func (s *Server) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.listener.AcceptUnix()
		if err == nil {
			s.converse(ctx, conn)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(acceptPause):
		}
	}
}

// converse serves one connection. If that fails there is nobody to report to, and the client sees the failure.
func (s *Server) converse(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close() //nolint:errcheck // see above
	result, err := s.answer(ctx, conn)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("the application has closed its admin socket: %w", err)
	}
	encoded, encodeErr := json.Marshal(result)
	if encodeErr != nil {
		err = errors.Join(err, fmt.Errorf("encode the result: %w", encodeErr))
	}
	_ = conn.SetWriteDeadline(time.Now().Add(transferTimeout))
	defer context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now().Add(closingTimeout)) })()
	_ = json.NewEncoder(conn).Encode(reply{encoded, wireErrorOf(err)})
}

func (s *Server) answer(ctx context.Context, conn *net.UnixConn) (result any, _ error) {
	if err := checkPeer(conn, s.uid); err != nil {
		return nil, err
	}
	req, err := readRequest(ctx, conn)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(routes, func(r route) bool { return r.name == req.Op })
	if i < 0 {
		return nil, notUnderstood(fmt.Errorf("there is no operation %.80q", req.Op))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = conn.Read(make([]byte, 1)) // it returns once either side has closed
		cancel()
	}()
	return routes[i].run(ctx, s.store, req)
}

func readRequest(ctx context.Context, conn *net.UnixConn) (req request, _ error) {
	if err := conn.SetReadDeadline(time.Now().Add(transferTimeout)); err != nil {
		return req, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })() // it fails only once conn is closed
	limited := &io.LimitedReader{R: conn, N: maxRequestBytes}
	src := bufio.NewReader(limited)
	line, err := src.ReadBytes('\n')
	switch {
	case ctx.Err() != nil:
		return req, ctx.Err()
	case err != nil && len(line) == maxRequestBytes:
		return req, errRequestTooLarge
	case err != nil:
		return req, fmt.Errorf("read the request: %w", err)
	}
	if err := decodeStrictly(line, &req); err != nil {
		return req, err
	}
	if req.PayloadBytes < 0 || req.PayloadBytes > maxPayloadBytes {
		return req, fmt.Errorf("%w: a request may carry %d bytes", errs.TooLarge, maxPayloadBytes)
	}
	limited.N = req.PayloadBytes
	req.payload = make([]byte, req.PayloadBytes)
	if _, err := io.ReadFull(src, req.payload); err != nil {
		return req, fmt.Errorf("read the request: %w", cmp.Or(ctx.Err(), withoutAddress(err)))
	}
	return req, conn.SetReadDeadline(time.Time{})
}

var errRequestTooLarge = fmt.Errorf("%w: the request has more than %d bytes", errs.TooLarge, maxRequestBytes)
