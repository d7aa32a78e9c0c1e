// Chat is a web chat that keeps all of its state in a Braid store. It has no sign-in.
//
// The code that talks to the store is in internal/chat. This package serves it over HTTP.
package main

import (
	"cmp"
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
	"sync"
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
	peers     []string // where the nodes of a cluster reach each other; none for a single store
	certs     string
}

func main() {
	cfg, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chat:", err)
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

func parseFlags() (cfg config, _ error) {
	flag.StringVar(&cfg.addr, "addr", "127.0.0.1:8080", "the `address` to listen on; further nodes take the next ports")
	flag.StringVar(&cfg.dir, "dir", "",
		"the store's `directory` (default "+defaultDir()+", with -nodes at its end for a cluster)")
	flag.BoolVar(&cfg.admin, "admin", false,
		"let the store command change the running store, through a socket in its directory")
	nodes := flag.Int("nodes", 1, "run a cluster of 3 or 5 nodes, each with its own directory and web address")
	port := flag.Int("node-port", 7421, "the first of the loopback `port`s at which the nodes reach each other")
	flag.StringVar(&cfg.certs, "certs", "",
		"the `directory` of \"store cluster certs node1 node2 node3\", so that the store command can reach the nodes")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return cfg, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *nodes == 1 && cfg.certs != "":
		return cfg, errors.New("-certs is for a cluster, so it needs -nodes")
	case *nodes == 1:
		cfg.dir = cmp.Or(cfg.dir, defaultDir())
		return cfg, nil
	case *nodes != 3 && *nodes != 5:
		return cfg, errors.New("-nodes is 1, 3 or 5")
	}
	cfg.dir = cmp.Or(cfg.dir, defaultDir()+"-nodes")
	for i := range *nodes {
		cfg.peers = append(cfg.peers, fmt.Sprint("127.0.0.1:", *port+i))
	}
	return cfg, nil
}

func defaultDir() string {
	base, err := os.UserConfigDir()
	if err != nil {
		base = "."
	}
	return filepath.Join(base, "braid-chat")
}

func openStore(cfg config) (*braid.Store, error) {
	return braid.Open(cfg.dir, braid.Options{Logger: slog.Default()})
}

// openStores is the one place that knows what kind of store the chat runs on. Any that is not nil has to
// be closed.
func openStores(ctx context.Context, cfg config) ([]*braid.Store, error) {
	if len(cfg.peers) > 0 {
		return openNodes(ctx, cfg)
	}
	store, err := openStore(cfg)
	return []*braid.Store{store}, err
}

// run serves the chat on each store, until ctx ends or a server fails.
func run(ctx context.Context, cfg config, out io.Writer) (err error) {
	stores, err := openStores(ctx, cfg)
	for _, store := range stores {
		if store != nil {
			defer func() { err = errors.Join(err, store.Close()) }()
		}
	}
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failures := make([]error, len(stores))
	var serving sync.WaitGroup
	for i := 0; i < len(stores) && ctx.Err() == nil; i++ {
		own, announced := cfg, make(chan struct{})
		if len(stores) > 1 {
			own.addr = nthAddr(cfg.addr, i)
			own.dir = filepath.Join(cfg.dir, nodeName(i))
		}
		serving.Go(func() {
			defer stop()
			failures[i] = runOn(ctx, stores[i], own, func(addr net.Addr) {
				_, _ = fmt.Fprintf(out, "Chat is at http://%s with its store in %s. Ctrl-C stops it.\n", addr, own.dir)
				close(announced)
			})
		})
		select { // so that the addresses are printed in order
		case <-announced:
		case <-ctx.Done():
		}
	}
	serving.Wait()
	return errors.Join(failures...)
}

// runOn serves the chat on one store, which may be a cluster's node, until ctx ends.
func runOn(ctx context.Context, store *braid.Store, cfg config, announce func(net.Addr)) (err error) {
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
	announce(addr)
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
