//go:build linux

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
)

var (
	soakFlag = flag.Duration("soak", 0, "how long to run (default: until every kind of work has been done)")
	seedFlag = flag.Uint64("seed", 1, "seed of the workload and the kills")
	rateFlag = flag.Uint("rate", 300, "most steps a second, of all writers together; a step has about three messages")
	sizeFlag = flag.Uint("store-mib", 0, "grow the store to over so many MiB, beside a continuous backup; needs -soak")
)

// stallTimeout is how long anything may stand still. It is far more than a busy machine explains.
const stallTimeout = 3 * time.Minute

// largeStoreSegments is how many segments' worth a large store holds, which is enough for merges of merges.
const largeStoreSegments = 64

func TestMain(m *testing.M) {
	childproc.ServeIfAsked(childVariable, runApp, failureEvent)
	m.Run()
}

// A run is the parent's side of the test.
type run struct {
	seed                 uint64
	length               time.Duration // zero for a short round
	size                 int64         // that the store is to grow to; zero unless the run is a large one
	scratch, dir, binary string
	began                time.Time
	model                *model
	fail                 context.CancelCauseFunc

	lives    int
	lastBorn time.Time // when the latest life began
	samples  []sample
	backup   *continuousBackup // nil unless the run is a large one

	mu      sync.Mutex
	current *life // nil between lives
}

// patience is how long a call may take whose work is in proportion to the store.
func (r *run) patience() time.Duration { return stallTimeout * time.Duration(1+r.size/(256<<20)) }

func TestSoak(t *testing.T) {
	if *rateFlag == 0 {
		t.Fatal("-rate must be at least 1")
	}
	if *sizeFlag > 0 && *soakFlag == 0 {
		t.Fatal("-store-mib needs -soak")
	}
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < *soakFlag {
		t.Fatalf("-soak=%v needs a longer -timeout, or -timeout 0", *soakFlag)
	}
	scratch, err := os.MkdirTemp("", "braid-soak-") //nolint:usetesting // a failed store is kept
	must(t, err)
	t.Logf("-seed=%d; if the test fails, its files are kept in %s", *seedFlag, scratch)
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	r := &run{
		seed: *seedFlag, length: *soakFlag, size: int64(*sizeFlag) << 20, fail: fail,
		scratch: scratch, dir: filepath.Join(scratch, "data"), binary: filepath.Join(scratch, "store"),
	}
	must(t, r.prepare(ctx))

	if r.size > 0 {
		err = r.soakLarge(ctx, t)
	} else {
		err = r.soak(ctx)
	}
	t.Logf("%d lives in %v:%s", r.lives, time.Since(r.began).Round(time.Second), r.model.describeTotals())
	long := r.length >= growthCheckedFrom && r.size == 0 // A large store grows by design.
	if undone := r.model.undone(r.required(long)); err == nil && len(undone) > 0 {
		err = fmt.Errorf("there were no %q", undone)
	}
	if long {
		table, growthErr := checkGrowth(r.samples)
		t.Logf("medians of the first third and the last:\n%s", table)
		err = errors.Join(err, growthErr)
	}
	must(t, err)
	must(t, os.RemoveAll(scratch))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// prepare builds the store command, and makes the store.
func (r *run) prepare(ctx context.Context) error {
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", r.binary,
		"github.com/braidlog/braid/cmd/store")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the command: %w\n%s", err, out)
	}
	retention, backoff := 20*time.Second, time.Second
	if r.length == 0 {
		retention, backoff = time.Second, 100*time.Millisecond
	}
	r.began, r.model = time.Now(), newModel(r.seed, retention)
	if r.size > 0 {
		r.model.history = planHistory(r.seed, r.size, r.began, r.length)
	}
	segmentBytes := max(r.size/largeStoreSegments, 1<<20)
	s, err := braid.Open(r.dir, braid.Options{})
	if err != nil {
		return err
	}
	ms := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return errors.Join(
		s.Configure(ctx, "", map[string]string{
			"segment.bytes":          strconv.FormatInt(segmentBytes, 10),
			"log.cleaner.backoff.ms": ms(backoff), "dedupe.window.ms": ms(dedupeWindow),
		}),
		s.Configure(ctx, events.String(), map[string]string{"retention.ms": ms(retention), "compression.type": "zstd"}),
		s.Configure(ctx, profiles.String(), map[string]string{
			"cleanup.policy": "compact", "delete.retention.ms": ms(retention),
		}),
		s.Close())
}

// soakLarge is soak beside a continuous backup. It then checks the store's size, its files and the bucket.
func (r *run) soakLarge(ctx context.Context, t *testing.T) error {
	if err := r.startBackup(ctx, t); err != nil {
		return err
	}
	if err := r.soak(ctx); err != nil {
		return err
	}
	stats, err := statsOf(ctx, r.dir)
	if err != nil {
		return err
	}
	if stats.LogBytes <= r.size {
		return fmt.Errorf("the log has %d bytes, want over %d", stats.LogBytes, r.size)
	}
	deleted, expired, err := r.model.history.countErased(r.dir, r.lastBorn)
	if err != nil {
		return err
	}
	r.model.add(erasedDeleted, deleted)
	r.model.add(erasedExpired, expired)
	err = r.auditBucket(ctx)
	t.Logf("the log has %d MiB in %d files, and the bucket had at most %d MiB",
		stats.LogBytes>>20, stats.Segments, r.backup.peakBytes>>20)
	return err
}

// soak runs lives, queries and backups side by side, and then a last life that finishes all work.
func (r *run) soak(ctx context.Context) error {
	queryPause, backupPause := 500*time.Millisecond, 12*time.Second
	if r.length == 0 {
		queryPause, backupPause = 50*time.Millisecond, 500*time.Millisecond
	}
	if r.size > 0 { // A backup's audit takes time in proportion to the store.
		backupPause = max(backupPause, r.length/15)
	}
	var observers sync.WaitGroup
	done := make(chan struct{})
	repeat := func(pause time.Duration, job func(context.Context, int) error) {
		for n := 0; ; n++ {
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
			if err := job(ctx, n); err != nil {
				r.fail(err)
				return
			}
		}
	}
	observers.Go(func() { repeat(queryPause, r.ask) })
	observers.Go(func() { repeat(backupPause, r.backUp) })
	if r.backup != nil {
		observers.Go(func() { repeat(time.Second, r.countRequests) })
	}

	rng := rand.New(rand.NewPCG(r.seed, 0))
	err := r.mixLives(ctx, rng)
	if err == nil {
		err = r.completeWork(ctx, rng)
	}
	if err == nil {
		err = r.live(ctx, &life{brief: brief{Last: true, TidyEvery: time.Hour}}, rng)
	}
	if err != nil {
		r.fail(err)
	}
	close(done)
	observers.Wait()
	return context.Cause(ctx)
}

// completeWork adds brief lives, and then one that lasts until every kind of work has been done. They are
// all of a short round.
func (r *run) completeWork(ctx context.Context, rng *rand.Rand) error {
	const briefLives = 6
	for n := 0; n < briefLives || !r.model.has(asyncKills) || !r.model.has(durableKills); n++ {
		if err := r.live(ctx, r.drawShortLife(rng, 300*time.Millisecond), rng); err != nil {
			return err
		}
	}
	if r.size > 0 { // The calls of the next life would leave the background nothing to merge.
		l := &life{brief: brief{Async: true, TidyEvery: time.Hour}, span: r.patience()}
		l.enough = func() bool {
			return r.model.hasWholeHistory() && r.model.has(viewMerges) && r.model.has(segmentMerges)
		}
		if err := r.live(ctx, l, rng); err != nil {
			return err
		}
	}
	l := &life{brief: brief{Async: true, TidyEvery: 500 * time.Millisecond}, span: r.patience()}
	l.enough = func() bool { return len(r.model.undone(everyRun())) == 0 }
	return r.live(ctx, l, rng)
}

// mixLives alternates spells of short lives with lives of several minutes, in which a leak would show.
func (r *run) mixLives(ctx context.Context, rng *rand.Rand) error {
	left := func() time.Duration { return r.length - time.Since(r.began) }
	for spell, async := warmUp-startUp, r.seed%2 == 0; ; spell, async = time.Minute, !async {
		if r.size > 0 { // Merges take a long life, so even a brief run has to have one.
			spell = min(spell, r.length/3)
		}
		for end := time.Now().Add(min(spell, left())); time.Now().Before(end); {
			if err := r.live(ctx, r.drawShortLife(rng, 4*time.Second), rng); err != nil {
				return err
			}
		}
		if left() <= 0 {
			return nil
		}
		span := min(4*time.Minute+drawDuration(rng, 2*time.Minute), left())
		if err := r.live(ctx, &life{brief: brief{Async: async, TidyEvery: 100 * time.Second}, span: span}, rng); err != nil {
			return err
		}
	}
}

// drawShortLife aims one kill in five at Open. Half of the other lives compact and erase often.
func (r *run) drawShortLife(rng *rand.Rand, limit time.Duration) *life {
	l := &life{brief: brief{Async: r.lives%2 == 0, TidyEvery: time.Hour}}
	if rng.IntN(5) == 0 {
		l.span = drawDuration(rng, 40*time.Millisecond)
		return l
	}
	l.steps, l.span = 50+rng.Int64N(100), drawDuration(rng, limit)
	if rng.IntN(2) == 0 {
		l.TidyEvery = limit/4 + drawDuration(rng, limit/2)
	}
	return l
}

func drawDuration(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)))
}
