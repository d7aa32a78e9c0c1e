// Chat is a web chat that keeps all of its state in a Braid store. It has no sign-in.
//
// The code that talks to the store is in internal/chat. This package serves it over HTTP.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

// shutdownGrace is how long requests may go on after Ctrl-C.
const shutdownGrace = 2 * time.Second

type config struct {
	addr, dir string
	admin     bool
}

func main() {
	var cfg config
	flag.StringVar(&cfg.addr, "addr", "127.0.0.1:8080", "the `address` to listen on")
	flag.StringVar(&cfg.dir, "dir", defaultDir(), "the store's `folder`")
	flag.BoolVar(&cfg.admin, "admin", false, "let the store command change the running store, through a socket in its folder")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "chat: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	if err := run(ctx, cfg, os.Stdout); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func defaultDir() string {
	base, err := os.UserConfigDir()
	if err != nil {
		base = "."
	}
	return filepath.Join(base, "braid-chat")
}

// openStore is the one place that knows what kind of store the chat runs on.
func openStore(cfg config) (*braid.Store, error) {
	return braid.Open(cfg.dir, braid.Options{Logger: slog.Default()})
}

// run serves the chat until ctx ends.
func run(ctx context.Context, cfg config, out io.Writer) (err error) {
	store, err := openStore(cfg)
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	c, err := chat.New(ctx, store)
	if err != nil {
		return err
	}
	if cfg.admin {
		socket, failure := admin.Listen(store)
		if failure != nil {
			return fmt.Errorf("open the admin socket: %w", failure)
		}
		defer func() { err = errors.Join(err, socket.Close()) }()
	}

	listener, err := net.Listen("tcp", cfg.addr)
	if err != nil {
		return fmt.Errorf("%w (choose another address with -addr)", err)
	}
	addr, ok := listener.Addr().(*net.TCPAddr)
	loopback := ok && addr.IP.IsLoopback()
	if !loopback {
		slog.Warn("there is no sign-in: whoever reaches this address can read and write as any user", "addr", addr)
	}
	_, _ = fmt.Fprintf(out, "Chat is at http://%s with its store in %s. Ctrl-C stops it.\n", addr, cfg.dir)
	return serve(ctx, listener, guard(routes(ctx, c, metricsOf(store)), loopback))
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    15 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close() // a sender that is cut off sends again
	}
	return nil
}
