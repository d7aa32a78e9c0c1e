package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/braidlog/braid"
)

// patience ends a wait for something that a faulty store would never bring.
const patience = 10 * time.Minute

// awaitSettled returns once the store's statistics have stayed the same for t.settle, with the
// processors mostly free: the cleaner looks for a long time before it changes anything.
func (t *trial) awaitSettled(db *braid.Store) error {
	const looks, cpuSlack = 20, 20 * time.Millisecond
	period := t.settle / looks
	ctx, cancel := context.WithTimeout(context.Background(), patience+t.settle)
	defer cancel()
	var last braid.Stats
	for same := 0; same < looks; same++ {
		began, _ := processCPU()
		time.Sleep(period)
		ended, _ := processCPU()
		stats, err := db.Stats(ctx)
		if err = errors.Join(err, stats.Health); err != nil {
			return fmt.Errorf("wait for the store to settle: %w", err)
		}
		if ended-began > period/4+cpuSlack || !reflect.DeepEqual(stats, last) {
			last, same = stats, -1
		}
	}
	return nil
}

// rate times a step for each of n items, and returns how many it did in a second.
func (t *trial) rate(n int, step func(i int) error) (float64, error) {
	elapsed, err := t.profiler.time(func() (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = step(i)
		}
		return err
	})
	return float64(n) / elapsed.Seconds(), err
}

func heapSince(label string, before int64) figure {
	return measured(label+", MiB", float64(liveHeapBytes()-before)/mebibyte)
}

// reopened measures what a closed store takes on the disk and to open, and then runs a step in it.
// The step is given the live heap from before the opening.
func (t *trial) reopened(step func(db *braid.Store, heap int64) ([]figure, error)) ([]figure, error) {
	usage, err := measureDirectory(t.dir)
	if err != nil {
		return nil, err
	}
	figures := []figure{measured("disk after close, MiB", float64(usage.bytes)/mebibyte)}
	heap, start := liveHeapBytes(), time.Now()
	err = t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		figures = append(figures, measured("open, ms", time.Since(start).Seconds()*1000))
		figures = append(figures, heapSince("live heap after reopening", heap))
		more, err := step(db, heap)
		figures = append(figures, more...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("after reopening: %w", err)
	}
	return figures, nil
}

// A permutation maps the numbers below n to each other.
type permutation func(i, n int) int

func inOrder(i, _ int) int { return i }

// scattered multiplies by a prime that is above any n.
func scattered(i, n int) int { return int(int64(i) * 2654435761 % int64(n)) }
