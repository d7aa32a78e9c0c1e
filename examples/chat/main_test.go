package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"testing"

	"github.com/braidlog/braid"
)

func TestShutdownEndsStreamsAndReleasesTheStore(t *testing.T) {
	cfg := config{addr: "127.0.0.1:0", dir: t.TempDir()}
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, cfg, out)
		out.CloseWithError(err)
		ended <- err
	}()
	line, err := bufio.NewReader(printed).ReadString('\n')
	check(t, err)
	live := followAt(t, regexp.MustCompile(`http://\S+`).FindString(line), "alice", "")

	if err := run(ctx, cfg, io.Discard); !errors.Is(err, braid.ErrLocked) {
		t.Errorf("a second server on the store: got %v, want ErrLocked", err)
	}

	stop()
	equal(t, "stream", live.rest(), ": connected\n\n")
	check(t, <-ended)
	store, err := openStore(cfg)
	check(t, err)
	check(t, store.Close())
}
