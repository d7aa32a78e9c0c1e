package crashtest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
	"github.com/braidlog/braid/internal/testkit/effort"
)

var (
	killsFlag = flag.Int("kills", 0, "kills in each mode (default 6, or 25 in a full run; of the pipeline, 30 or 60)")
	cutsFlag  = flag.Int("cuts", 0, "power cuts in each mode (default 2, or 6 in a full run)")
	seedFlag  = flag.Uint64("seed", 0, "seed of the kills and the power cuts (default random)")
)

func TestMain(m *testing.M) {
	RunChildIfAsked()
	childproc.ServeIfAsked(pipelineVariable, obeyPipeline, failureEvent)
	m.Run()
}

func inBothModes(t *testing.T, test func(t *testing.T, async bool)) {
	t.Run("durable", func(t *testing.T) { test(t, false) })
	t.Run("async", func(t *testing.T) { test(t, true) })
}

func rounds(flagged, full, quick int) int { return cmp.Or(flagged, effort.Choose(quick, full)) }

// campaignConfig returns a configuration that logs the progress of a long run.
func campaignConfig(t *testing.T, dir string, rounds int, async bool) Config {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed=%d", seed)
	return Config{Dir: dir, Rounds: rounds, Seed: seed, Async: async, Progress: func(r Result) {
		if r.Rounds%100 == 0 || r.Rounds == rounds {
			t.Logf("%+v", r)
		}
	}}
}

// interruptible returns a context that Ctrl-C ends, so that the test still cleans up.
func interruptible(t *testing.T) context.Context {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	t.Cleanup(stop)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantViolation(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, ErrViolation) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a violation that says %q", err, text)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Fatalf("the directory holds %v (%v), want nothing", left, err)
	}
}

func TestKills(t *testing.T) {
	ctx := interruptible(t)
	inBothModes(t, func(t *testing.T, async bool) {
		t.Parallel() // Each mode spends most of its time waiting for the disk.
		// Not t.TempDir, which would take a failed store with it.
		c := newCampaign(campaignConfig(t, os.TempDir(), rounds(*killsFlag, 25, 6), async), nil)
		result, err := c.runInScratch(ctx)
		t.Logf("rounds that tested cleaning: %+v", c.coverage)
		must(t, err)
		if result.Rounds >= 10 && result.Acknowledged == 0 {
			t.Errorf("no acknowledgement was checked: %+v", result)
		}
	})
}

func TestRunRemovesItsFiles(t *testing.T) {
	dir := t.TempDir()
	_, err := Run(t.Context(), Config{Dir: dir, Rounds: 2})
	must(t, err)
	wantEmpty(t, dir)
}

func TestRunEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := Run(ctx, Config{Dir: dir, Rounds: 100, Progress: func(Result) { cancel() }})
	if !errors.Is(err, context.Canceled) || result.Rounds != 1 {
		t.Fatalf("got %v after %d rounds, want a cancellation after 1", err, result.Rounds)
	}
	wantEmpty(t, dir)
}

func TestRunRefusesAnIncompleteConfig(t *testing.T) {
	for _, config := range []Config{{Rounds: 1}, {Dir: t.TempDir()}} {
		if _, err := Run(t.Context(), config); !errors.Is(err, braid.ErrInvalid) {
			t.Errorf("%+v: got %v, want ErrInvalid", config, err)
		}
	}
}

func TestRunReportsAStoreThatLostMessages(t *testing.T) {
	const seed = 7
	dir := t.TempDir()
	var store string
	_, err := Run(t.Context(), Config{Dir: dir, Rounds: 20, Seed: seed, Progress: func(r Result) {
		if r.Acknowledged == 0 || store != "" {
			return
		}
		stores, err := filepath.Glob(filepath.Join(dir, "*", "store-1"))
		must(t, err)
		store = stores[0]
		must(t, os.RemoveAll(store))
		must(t, open(t, store, braid.Options{}).Close())
	}})
	wantViolation(t, err, fmt.Sprintf("seed %d, store kept in %s", seed, store))
	_, err = os.Stat(store)
	must(t, err)
}

func TestAFailedWriterIsReported(t *testing.T) {
	dir := t.TempDir()
	open(t, dir, braid.Options{})
	_, err := crashSession(t.Context(), orders{Dir: dir, Operations: 1}, crashPoint{phase: closed}, nil)
	if err == nil || !strings.Contains(err.Error(), braid.ErrLocked.Error()) {
		t.Fatalf("got %v, want the writer's ErrLocked", err)
	}
}

func open(t *testing.T, dir string, opts braid.Options) *braid.Store {
	t.Helper()
	s, err := braid.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}
