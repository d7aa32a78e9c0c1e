package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/braidlog/braid"
)

// allocations counts what the whole process allocates for each operation, background work included.
func allocations(t *trial) (figures []figure, err error) {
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
	few := newDataset(spread(t.data.messages()/100, 8, 1), t.data.seed)
	for i, row := range []struct {
		label string
		plan  appendPlan
		data  *dataset
	}{
		{"async append", singly, t.data},
		{"durable append", appendPlan{durability: durable, writers: 1}, few},
		{"message in a batch of 100", loadPlan, t.data},
	} {
		part, offsets := t.part(i, row.data), make([]int64, row.data.messages())
		failed := part.withStore(row.plan.durability, func(s store) error {
			if count(row.label, len(offsets), func() error { return row.plan.write(s, row.data, offsets) }); err != nil {
				return err
			}
			l, err := row.plan.verify(s, row.data, offsets)
			if err == nil && row.plan.batch > 0 {
				countQueries(&examiner{store: s, ledger: l, stride: 1}, count)
			}
			return err
		})
		if failed != nil {
			return nil, failed
		}
	}
	return figures, err
}

func countQueries(e *examiner, count func(label string, operations int, work func() error)) {
	questions := e.ledger.questions(e.ledger.messages() / 10)
	count("message read, owned", e.ledger.depth, func() error { return e.readQueue(store.read, 0) })
	count("message read, lent", e.ledger.depth, func() error { return e.readQueue(store.scan, 0) })
	count("newest 20", len(questions), func() error { return e.newestPages(questions) })
	count("key lookup", len(questions), func() error { return e.lookups(questions) })
	count("time seek", len(questions), func() error { return e.seeks(questions) })
}

// compactionRate compacts a topic of small messages in which every key has two versions.
func compactionRate(t *trial) ([]figure, error) {
	n := t.data.messages()
	s := newStream(t.data, topic, n/2, bodyBytes)
	figures, err := measureCompact(t, map[string]string{"cleanup.policy": "compact"},
		func(db *braid.Store) error { return s.write(db, n) },
		func(db *braid.Store) error { return s.checkOnly(db, n-s.keyCount, n) })
	if err != nil {
		return nil, err
	}
	seconds := figures[slices.IndexFunc(figures, func(f figure) bool { return f.label == compactTimeLabel })].value
	return append(figures, measured("Compact, messages/s", float64(n)/seconds)), nil
}

// rebuildRate makes every index again from a log that is in the page cache.
func rebuildRate(t *trial) (figures []figure, err error) {
	if err := t.load(); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	err = t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		stats, err := db.Stats(context.Background())
		if err != nil {
			return err
		}
		elapsed, err := t.profiler.time(func() error { return db.Rebuild(context.Background()) })
		if err != nil {
			return fmt.Errorf("rebuild: %w", err)
		}
		figures = []figure{
			measured("Rebuild, messages/s", float64(t.data.messages())/elapsed.Seconds()),
			measured("Rebuild, MiB/s of log", float64(stats.LogBytes)/mebibyte/elapsed.Seconds()),
		}
		return audit(&braidStore{db: db, names: t.data.names}, t.ledger)
	})
	return figures, err
}
