package studies

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/stores"
)

// allocations counts what the whole process allocates for each operation, background work included.
func allocations(t *harness.Trial) (figures []Figure, err error) {
	count := func(label string, operations int, work func() error) {
		if err != nil {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err = work(); err != nil {
			err = fmt.Errorf("%s: %w", label, err)
		}
		runtime.ReadMemStats(&after)
		figures = append(figures,
			measured(label+": allocations", float64(after.Mallocs-before.Mallocs)/float64(operations)),
			measured(label+": bytes", float64(after.TotalAlloc-before.TotalAlloc)/float64(operations)))
	}
	few := harness.NewDataset(harness.Spread(t.Data.Messages()/100, 8, 1), t.Data.Seed)
	for i, row := range []struct {
		label string
		plan  harness.AppendPlan
		data  *harness.Dataset
	}{
		{"async append", harness.Singly, t.Data},
		{"durable append", harness.AppendPlan{Durability: harness.Durable, Writers: 1}, few},
		{"message in a batch of 100", harness.LoadPlan, t.Data},
	} {
		part, offsets := t.Part(i, row.data), make([]int64, row.data.Messages())
		failed := part.WithStore(row.plan.Durability, func(s harness.Store) error {
			count(row.label, len(offsets), func() error { return row.plan.Write(s, row.data, offsets) })
			if err != nil {
				return err
			}
			l, err := row.plan.Verify(s, row.data, offsets)
			if err == nil && row.plan.Batch > 0 {
				countQueries(&harness.Checker{Store: s, Ledger: l, Stride: 1}, count)
			}
			return err
		})
		if failed != nil {
			return nil, failed
		}
	}
	return figures, err
}

func countQueries(e *harness.Checker, count func(label string, operations int, work func() error)) {
	questions := e.Ledger.Questions(e.Ledger.Messages() / 10)
	count("message read, owned", e.Ledger.Depth, func() error { return e.ReadQueue(harness.Store.Read, 0) })
	count("message read, lent", e.Ledger.Depth, func() error { return e.ReadQueue(harness.Store.Scan, 0) })
	count("newest 20", len(questions), func() error { return e.NewestPages(questions) })
	count("key lookup", len(questions), func() error { return e.Lookups(questions) })
	count("time seek", len(questions), func() error { return e.Seeks(questions) })
}

// compactionRate compacts a topic of small messages in which every key has two versions.
func compactionRate(t *harness.Trial) ([]Figure, error) {
	n := t.Data.Messages()
	s := newStream(t.Data, harness.Topic, n/2, harness.BodyBytes)
	figures, err := measureCompact(t, map[string]string{"cleanup.policy": "compact"},
		func(db *braid.Store) error { return s.write(db, n) },
		func(db *braid.Store) error { return s.checkOnly(db, n-s.keyCount, n) })
	if err != nil {
		return nil, err
	}
	seconds := figures[slices.IndexFunc(figures, func(f Figure) bool { return f.Label == compactTimeLabel })].Value
	return append(figures, measured("Compact, messages/s", float64(n)/seconds)), nil
}

// rebuildRate makes every index again from a log that is in the page cache.
func rebuildRate(t *harness.Trial) (figures []Figure, err error) {
	if err := t.Load(); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		stats, err := db.Stats(context.Background())
		if err != nil {
			return err
		}
		elapsed, err := t.Profiler.Time(func() error { return db.Rebuild(context.Background()) })
		if err != nil {
			return fmt.Errorf("rebuild: %w", err)
		}
		figures = []Figure{
			measured("Rebuild, messages/s", float64(t.Data.Messages())/elapsed.Seconds()),
			measured("Rebuild, MiB/s of log", float64(stats.LogBytes)/harness.Mebibyte/elapsed.Seconds()),
		}
		return harness.Audit(&stores.Braid{DB: db, Names: t.Data.Names}, t.Ledger)
	})
	return figures, err
}
