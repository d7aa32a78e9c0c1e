package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/base/errs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts a server for a user whose id is so far from this one's. Calling stop waits for its end.
func serve(t *testing.T, uidOffset int) (_ *Client, stop func()) {
	dir := t.TempDir()
	store, err := braid.Open(dir, braid.Options{})
	check(t, err)
	s, err := Listen(store, dir)
	check(t, err)
	s.uid += uidOffset
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(ctx); close(ended) }()
	stop = func() { cancel(); check(t, <-ended) }
	t.Cleanup(func() { stop(); check(t, store.Close()) })
	return &Client{dir}, stop
}

// A stub is an operation whose work a test supplies.
type stub struct{}

func (stub) Run(context.Context, *braid.Store) (int, error) { return 0, errors.ErrUnsupported }

func stubWith(t *testing.T, run func(context.Context) (int, error)) {
	usual := routes
	routes = append(routes, route{"stub", reflect.TypeFor[stub](), writes, func(ctx context.Context, _ *braid.Store, _ request) (any, error) { return run(ctx) }})
	t.Cleanup(func() { routes = usual })
}

func TestErrorsKeepTheirTextAndIdentity(t *testing.T) {
	damage := &errs.Damage{File: "f", Byte: 7, Reason: "bad"}
	sent := fmt.Errorf("\xff: %w", errors.Join(errs.StoreFull, damage))
	stubWith(t, func(context.Context) (int, error) { return 3, sent })
	c, _ := serve(t, 0)
	n, got := Call(t.Context(), c, stub{})
	if d, ok := errors.AsType[*errs.Damage](got); n != 3 || !ok || *d != *damage || got.Error() != sent.Error() {
		t.Fatalf("got %d and %q", n, got)
	}
	for name, identity := range identities {
		if errors.Is(got, identity) != errors.Is(sent, identity) {
			t.Errorf("the two differ in matching %q", name)
		}
	}
}

func TestEitherSideCancels(t *testing.T) {
	running, cancelled := make(chan struct{}), make(chan struct{}, 3)
	stubWith(t, func(ctx context.Context) (int, error) {
		running <- struct{}{}
		<-ctx.Done()
		cancelled <- struct{}{}
		return 1, ctx.Err()
	})
	c, stop := serve(t, 0)

	conn, err := c.dial(t.Context())
	check(t, err)
	_, err = conn.Write([]byte(`{"Op":"stub"}` + "\n"))
	check(t, err)
	<-running
	check(t, conn.Close())
	<-cancelled

	ctx, interrupt := context.WithCancel(t.Context())
	go func() { <-running; interrupt() }()
	if n, err := Call(ctx, c, stub{}); n != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted client got %d and %v", n, err)
	}

	silent, err := c.dial(t.Context()) // it must not hold up the end
	check(t, err)
	go func() { <-running; stop() }()
	if _, err := Call(t.Context(), c, stub{}); err == nil || !strings.Contains(err.Error(), "has closed its admin socket") {
		t.Errorf("the client of an ending server got %v", err)
	}
	stop()
	check(t, silent.Close())
}

func TestBadRequestsAreRefused(t *testing.T) {
	c, _ := serve(t, 0)
	for line, want := range map[string]string{
		"hello":          "does not understand",
		`{"Op":"later"}`: `no operation "later"`,
		`{"Op":"delete place","Args":{"Topic":"t","Only":1}}`: `unknown field "Only"`,
		`{"Op":"delete place","Args":{}}`:                     "the topic name is empty",
		`{"Op":"delete messages","Args":{"Topic":"t"}}`:       "cannot be selected",
		strings.Repeat(" ", maxRequestBytes):                  "too large",
	} {
		conn, err := c.dial(t.Context())
		check(t, err)
		r, err := exchange(t.Context(), conn, net.Buffers{[]byte(line + "\n")}, time.Time{})
		if check(t, errors.Join(err, conn.Close())); r.Error == nil || !strings.Contains(r.Error.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", line, r.Error, want)
		}
	}
	_, err := Call(t.Context(), c, ops.Health{})
	check(t, err)
}

func TestAnotherUserIsRefused(t *testing.T) {
	c, _ := serve(t, 1)
	if _, err := Connect(t.Context(), c.dir); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
}
