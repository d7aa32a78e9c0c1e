package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	goflag "flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var (
	liveQueryCount  = goflag.Int("live.queries", 30, "queries that TestBesideALiveWriter runs")
	liveBackupCount = goflag.Int("live.backups", 2, "backups that TestBesideALiveWriter takes")
	liveAsync       = goflag.Bool("live.async", false, "open the writer of TestBesideALiveWriter with Options.Async")
)

// The writer works in rounds, each one batch, so the number of rounds says all that a store holds.
// Round n appends offset n of the topic "events", moves the cursor "g" past it, and writes a new
// version of each key of the compacted topic "table". The first round of each lap also schedules a
// message, and comes after a change of settings.
const (
	liveKeys      = 8
	liveBodyBytes = 8 << 10
	liveLapRounds = 32 // two segments
)

func liveTime(round int) time.Time { return time.Unix(1_800_000_000+int64(round), 0).UTC() }
func liveLaps(rounds int) int      { return (rounds + liveLapRounds - 1) / liveLapRounds }

// liveMessage returns the key and the body at an offset.
func liveMessage(topic string, offset int) (key, body string) {
	if topic == "events" {
		return fmt.Sprint("e", offset), fmt.Sprint("event ", offset)
	}
	return fmt.Sprint("k", offset%liveKeys), strconv.Itoa(offset) + strings.Repeat(".", liveBodyBytes)
}

type liveWriter struct {
	store               *braid.Store
	rounds, compactions atomic.Int64 // that have been acknowledged
	lastID              atomic.Pointer[braid.ID]
}

func (w *liveWriter) round(ctx context.Context) error {
	n := int(w.rounds.Load())
	var b braid.Batch
	add := func(topic string, offset int) error {
		key, body := liveMessage(topic, offset)
		return b.Append(topic, "0", braid.Message{Key: []byte(key), Body: []byte(body), Time: liveTime(n)})
	}
	err := errors.Join(add("events", n), b.CommitCursor(w.store.Queue("events", "0").Cursor("g"), braid.End))
	for k := range liveKeys {
		err = errors.Join(err, add("table", n*liveKeys+k))
	}
	if n%liveLapRounds == 0 {
		err = errors.Join(err,
			b.Append("later", "0", braid.Message{Body: []byte("x")}, braid.DeliverAt(time.Now().AddDate(1, 0, 0))),
			w.store.Configure(ctx, "events", map[string]string{"dedupe.window.ms": strconv.Itoa(liveLaps(n + 1))}))
	}
	receipts, writeErr := w.store.Write(ctx, &b)
	if err = errors.Join(err, writeErr); err == nil {
		w.lastID.Store(new(receipts[0].ID()))
		w.rounds.Add(1)
	}
	return err
}

// run appends and compacts at once, until told to stop. Appends wait only where they would get more
// than a lap ahead of compaction, which keeps the store's size in bounds.
func (w *liveWriter) run(ctx context.Context, stop *atomic.Bool) error {
	for !stop.Load() {
		compacted := make(chan error, 1)
		go func() { compacted <- w.store.Compact(ctx, "") }()
		var err error
		for i := 0; i < liveLapRounds && err == nil; i++ {
			err = w.round(ctx)
		}
		if err = errors.Join(err, <-compacted); err != nil {
			return err
		}
		w.compactions.Add(1)
	}
	return nil
}

// A liveAsker runs store processes on a directory that must hold at least so many rounds, and at most
// those that the writer has begun.
type liveAsker struct {
	ctx    context.Context
	writer *liveWriter
	dir    string
	least  int
}

func (w *liveWriter) asker(ctx context.Context, dir string) liveAsker {
	return liveAsker{ctx, w, dir, int(w.rounds.Load())}
}

// liveAsk runs a command, which must succeed without a warning, and decodes its lines.
func liveAsk[T any](a liveAsker, args ...string) (rows []T, _ error) {
	cmd := exec.CommandContext(a.ctx, "store", append(args, "--dir", a.dir, "--json")...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), childEnv...), &stderr
	out, err := cmd.Output()
	if err != nil || strings.Contains(stderr.String(), "store:") {
		return nil, fmt.Errorf("store %q: %w: %s", args, cmp.Or(err, errors.New("a warning")), &stderr)
	}
	for line := range bytes.Lines(out) {
		var row T
		if err := json.Unmarshal(line, &row); err != nil {
			return nil, fmt.Errorf("store %q: %w", args, err)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// liveAskOne is liveAsk for a command that prints one line.
func liveAskOne[T any](a liveAsker, args ...string) (row T, _ error) {
	rows, err := liveAsk[T](a, args...)
	if err != nil || len(rows) != 1 {
		return row, cmp.Or(err, fmt.Errorf("store %q prints %d lines", args, len(rows)))
	}
	return rows[0], nil
}

// wantRounds checks the number of rounds that an answer implies.
func (a liveAsker) wantRounds(what string, got int) error {
	if most := int(a.writer.rounds.Load()) + 1; got < a.least || got > most {
		return fmt.Errorf("%s shows %d rounds, want %d to %d", what, got, a.least, most)
	}
	return nil
}

func (a liveAsker) wantLaps(what string, got int) error {
	if least, most := liveLaps(a.least), liveLaps(int(a.writer.rounds.Load())+1); got < least || got > most {
		return fmt.Errorf("%s shows %d laps, want %d to %d", what, got, least, most)
	}
	return nil
}

// backUp takes a backup, which must be whole, of one moment, and hold all that was acknowledged.
func (a liveAsker) backUp(dest string) error {
	if _, err := liveAskOne[copyReport](a, "backup", dest); err != nil {
		return err
	}
	a.dir = dest
	queues, err := liveAsk[liveQueue](a, "queues")
	if err != nil || len(queues) != 2 || queues[1].Next != liveKeys*queues[0].Next {
		return cmp.Or(err, fmt.Errorf("the queues are not of one moment: %+v", queues))
	}
	err = a.wantRounds("the backup", queues[0].Next)
	a.least = queues[0].Next
	return cmp.Or(err, a.verify(), a.readEvents(), a.readTable(), a.groups(), a.pending())
}

// TestBesideALiveWriter asks from other processes while a writer appends, rolls and compacts. At full size:
//
//	go test ./cmd/store -run BesideALiveWriter -v -timeout 30m -live.queries 1000 -live.backups 20
func TestBesideALiveWriter(t *testing.T) {
	ctx, dir, backups := t.Context(), t.TempDir(), t.TempDir()
	s, err := braid.Open(dir, braid.Options{Async: *liveAsync})
	check(t, err)
	defer func() { check(t, s.Close()) }()
	w := &liveWriter{store: s}
	check(t, s.Configure(ctx, "", map[string]string{"segment.bytes": "1048576"}))
	check(t, s.Configure(ctx, "table", map[string]string{"cleanup.policy": "compact"}))
	check(t, w.round(ctx))

	var stop atomic.Bool
	asking, giveUp := context.WithCancel(ctx) // a follower would wait for ever on a writer that has failed
	var writing, askers sync.WaitGroup
	writing.Go(func() {
		defer giveUp()
		if err := w.run(ctx, &stop); err != nil {
			t.Errorf("the writer: %v", err)
		}
	})
	due := make(chan int, *liveBackupCount)
	askers.Go(func() {
		for i := range due { // five go into each directory, so most are incremental
			if err := w.asker(asking, dir).backUp(filepath.Join(backups, strconv.Itoa(i/5))); err != nil {
				t.Errorf("backup %d: %v", i, err)
			}
		}
	})
	for i, taken := 0, 0; i < *liveQueryCount && asking.Err() == nil; i++ {
		for ; taken < *liveBackupCount && taken**liveQueryCount < (i+1)**liveBackupCount; taken++ {
			due <- taken
		}
		if err := liveQueries[i%len(liveQueries)](w.asker(asking, dir)); err != nil {
			t.Errorf("query %d: %v", i, err)
		}
	}
	close(due)
	askers.Wait()
	stop.Store(true)
	writing.Wait()

	stats, err := s.Stats(ctx)
	if check(t, cmp.Or(err, stats.Health)); stats.ReclaimedBytes == 0 {
		t.Error("the cleaner has reclaimed nothing, so nothing raced with it")
	}
	t.Logf("%d queries and %d backups beside %d batches and %d compactions, which reclaimed %s",
		*liveQueryCount, *liveBackupCount, w.rounds.Load(), w.compactions.Load(), output.SizeCell(stats.ReclaimedBytes))
}
