package studies

import (
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// waitTimeout ends a wait for something that a faulty store would never bring.
const waitTimeout = 10 * time.Minute

// measureRate times a step for each of n items, and returns how many it did in a second.
func measureRate(t *harness.Trial, n int, step func(i int) error) (float64, error) {
	elapsed, err := t.Profiler.Time(func() error {
		for i := range n {
			if err := step(i); err != nil {
				return err
			}
		}
		return nil
	})
	return float64(n) / elapsed.Seconds(), err
}

func heapSince(label string, before int64) Figure {
	return measured(label+", MiB", float64(machine.LiveHeapBytes()-before)/harness.Mebibyte)
}

// measureReopened measures what a closed store takes on the disk and to open, and then runs a step in it.
// The step is given the live heap from before the opening.
func measureReopened(t *harness.Trial, step func(db *braid.Store, heap int64) ([]Figure, error)) ([]Figure, error) {
	usage, err := machine.MeasureDirectory(t.Dir)
	if err != nil {
		return nil, err
	}
	figures := []Figure{measured("disk after close, MiB", float64(usage.Bytes)/harness.Mebibyte)}
	heap, start := machine.LiveHeapBytes(), time.Now()
	err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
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
