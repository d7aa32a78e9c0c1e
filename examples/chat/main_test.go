package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/braidlog/braid"
)

// launch runs the whole program. stop ends it, and returns what run did.
func launch(t *testing.T, cfg config) (urls []string, stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, cfg, out)
		out.CloseWithError(err)
		ended <- err
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = stop() }) // a test that gets to its end has checked it
	lines := bufio.NewReader(printed)
	for range max(len(cfg.peers), 1) {
		line, err := lines.ReadString('\n')
		check(t, err)
		urls = append(urls, regexp.MustCompile(`http://\S+`).FindString(line))
	}
	return urls, stop
}

func TestTheAdminSocketIsOptIn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere the path of a test's directory may be too long for a socket")
	}
	for _, wanted := range []bool{false, true} {
		cfg := config{addr: "127.0.0.1:0", dir: t.TempDir(), admin: wanted}
		exists := func() bool {
			_, err := os.Stat(filepath.Join(cfg.dir, "admin", "socket"))
			return err == nil
		}
		_, stop := launch(t, cfg)
		equal(t, "a socket while it runs", exists(), wanted)
		check(t, stop())
		equal(t, "a socket afterwards", exists(), false)
	}
}

func TestShutdownEndsStreamsAndReleasesTheStore(t *testing.T) {
	cfg := config{addr: "127.0.0.1:0", dir: t.TempDir()}
	urls, stop := launch(t, cfg)
	live := followAt(t, urls[0], "alice", "")

	if err := run(t.Context(), cfg, io.Discard); !errors.Is(err, braid.ErrLocked) {
		t.Errorf("a second server on the store: got %v, want ErrLocked", err)
	}

	check(t, stop())
	equal(t, "stream", strings.ReplaceAll(live.rest(), "event: ping\ndata:\n\n", ""), "")
	store, err := openStore(cfg)
	check(t, err)
	check(t, store.Close())
}
