package transport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
)

const upgradeName = "braid"

// A Server answers calls. Connections that arrive before Start wait in the listener's backlog.
type Server struct {
	listener net.Listener
	mux      *http.ServeMux
	http     *http.Server
	logger   *slog.Logger
	ctx      context.Context
	cancel   context.CancelFunc

	mu      sync.Mutex // orders the start of a handler and Close
	running sync.WaitGroup
}

// Listen binds an address. The Security must have passed Check.
func Listen(addr string, s Security, logger *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	if s.TLS != nil {
		listener = tls.NewListener(listener, s.config())
	}
	server := &Server{listener: listener, mux: http.NewServeMux(), logger: logger}
	server.ctx, server.cancel = context.WithCancel(context.Background())
	server.http = &http.Server{
		Handler: http.HandlerFunc(server.serve), ReadHeaderTimeout: handshakeTimeout,
		BaseContext: func(net.Listener) context.Context { return server.ctx },
		ErrorLog:    log.New(&throttledLog{logger: logger}, "", 0),
	}
	return server, nil
}

// A throttledLog receives net/http's errors. It logs at most one warning in ten seconds and the rest at debug level,
// because a peer that fails the handshake retries many times a second.
type throttledLog struct {
	logger *slog.Logger
	last   time.Time // under the lock of the log.Logger that writes here
}

func (l *throttledLog) Write(line []byte) (int, error) {
	const pause = 10 * time.Second
	level := slog.LevelDebug
	if time.Since(l.last) >= pause {
		level = slog.LevelWarn
		l.last = time.Now()
	}
	l.logger.Log(context.Background(), level, "a connection has failed", "error", strings.TrimSpace(string(line)))
	return len(line), nil
}

// Start serves until Close.
func (s *Server) Start() {
	s.running.Go(func() {
		err := s.http.Serve(s.listener)
		if s.ctx.Err() == nil {
			s.logger.Error("the node takes no more connections", "error", err)
		}
	})
}

// Close ends the handlers' contexts and connections, and waits for them.
func (s *Server) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	// An error in closing a socket loses nothing. The listener is closed too, in case Start was never called.
	_ = s.http.Close()
	_ = s.listener.Close()
	s.running.Wait()
}

// serve checks a request's protocol version and routes it to its handler, for which Close will wait.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	open := s.ctx.Err() == nil
	if open {
		s.running.Add(1)
		defer s.running.Done()
	}
	s.mu.Unlock()
	w.Header().Set(protocolHeader, protocol)
	switch spoken := r.Header.Get(protocolHeader); {
	case !open:
		writeFailure(w, errs.Unavailable)
	case spoken != protocol:
		writeFailure(w, errs.Invalidf("this is a Braid node, which speaks protocol %s and not %q", protocol, spoken))
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func writeFailure(w http.ResponseWriter, err error) {
	w.WriteHeader(http.StatusConflict)
	_ = json.NewEncoder(w).Encode(failureOf(err)) // the caller sees a broken connection
}

// handle registers a handler that decodes a JSON request, calls serve, and sends back any error as a Failure.
func handle[Request any](s *Server, name string, serve func(http.ResponseWriter, *http.Request, Request) error) {
	s.mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		request, err := readRequest[Request](w, r)
		if err != nil {
			writeFailure(w, errs.Invalidf("the request: %w", err))
			return
		}
		if err := serve(w, r, request); err != nil {
			writeFailure(w, err)
		}
	})
}

func readRequest[Request any](w http.ResponseWriter, r *http.Request) (request Request, _ error) {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		return request, err
	}
	err = json.Unmarshal(text, &request)
	return request, err
}

// Handle has a server answer the method.
func (m Method[Request, Answer]) Handle(s *Server, answer func(context.Context, Request) (Answer, error)) {
	handle(s, string(m), func(w http.ResponseWriter, r *http.Request, request Request) error {
		result, err := answer(r.Context(), request)
		if err != nil {
			return err
		}
		_ = json.NewEncoder(w).Encode(result) // the caller sees a broken connection
		return nil
	})
}

// An Accept accepts a stream and returns its connection, which is closed when the handler returns.
type Accept func() (io.ReadWriteCloser, error)

// Handle has a server answer the stream. An error is sent back unless the call has been accepted.
func (m Stream[Request]) Handle(s *Server, serve func(context.Context, Request, Accept) error) {
	handle(s, string(m), func(w http.ResponseWriter, r *http.Request, request Request) error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		accepted := false
		err := serve(ctx, request, func() (io.ReadWriteCloser, error) {
			conn, _, err := http.NewResponseController(w).Hijack() // the caller sends nothing before our answer
			if err != nil {
				return nil, err
			}
			accepted = true
			context.AfterFunc(ctx, func() { _ = conn.Close() }) // the other end notices what is missing
			_, err = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n"+
				"Connection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n\r\n", upgradeName, protocolHeader, protocol)
			return conn, err
		})
		if !accepted {
			return err
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
			s.logger.Debug("a stream has ended", "stream", string(m), "error", err)
		}
		return nil
	})
}
