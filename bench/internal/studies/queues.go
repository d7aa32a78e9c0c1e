package studies

import (
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/stores"
)

const (
	// descriptorPeriod is how often descriptors are counted. One that is held for less can be missed.
	descriptorPeriod = time.Millisecond
)

// manyQueues measures what a store of many short queues takes from the machine.
func manyQueues(t *harness.Trial) (_ []Figure, err error) {
	peakDescriptors := watchDescriptors()
	var written, reopened []Figure
	if written, err = writeQueues(t); err == nil {
		reopened, err = reopenQueues(t)
	}
	peak := peakDescriptors()
	if err != nil {
		return nil, err
	}
	return append(append(written, reopened...), Figure{"peak descriptors of the process", float64(peak), peak > 0}), nil
}

func writeQueues(t *harness.Trial) ([]Figure, error) {
	plan, offsets := harness.AppendPlan{Durability: harness.Async, Writers: 1}, make([]int64, t.Data.Messages())
	heap := -machine.LiveHeapBytes()
	s, err := stores.OpenBareBraid(t.Dir, t.Data.Names, braid.Options{Async: true})
	if err != nil {
		return nil, err
	}
	err = harness.Using(s, func(s *stores.Braid) (err error) {
		if err := plan.Write(s, t.Data, offsets); err != nil {
			return err
		}
		heap += machine.LiveHeapBytes()
		t.Ledger, err = plan.Verify(s, t.Data, offsets)
		return err
	})
	if err != nil {
		return nil, err
	}
	usage, err := machine.MeasureDirectory(t.Dir)
	return []Figure{
		measured("files after close", float64(usage.Files)),
		measured("disk after close, MiB", float64(usage.Bytes)/harness.Mebibyte),
		measured("live heap after writing, MiB", float64(heap)/harness.Mebibyte),
	}, err
}

func reopenQueues(t *harness.Trial) ([]Figure, error) {
	var s *stores.Braid
	before := machine.LiveHeapBytes()
	elapsed, err := harness.Stopwatch(func() (err error) {
		s, err = stores.OpenBareBraid(t.Dir, t.Data.Names, braid.Options{Async: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	heap := machine.LiveHeapBytes() - before
	if err := harness.Using(s, func(s *stores.Braid) error { return harness.Audit(s, t.Ledger) }); err != nil {
		return nil, fmt.Errorf("after reopening: %w", err)
	}
	return []Figure{
		measured("live heap after reopening, MiB", float64(heap)/harness.Mebibyte),
		measured("open, ms", elapsed.Seconds()*1000),
	}, nil
}

// watchDescriptors counts the open descriptors until stop is called, which returns the most that it
// saw, or 0 if they cannot be counted.
func watchDescriptors() (stop func() int) {
	done, result := make(chan struct{}), make(chan int)
	go func() {
		ticker := time.NewTicker(descriptorPeriod)
		defer ticker.Stop()
		for peak := 0; ; {
			peak = max(peak, machine.OpenDescriptors())
			select {
			case <-ticker.C:
			case <-done:
				result <- peak
				return
			}
		}
	}()
	return func() int {
		close(done)
		return <-result
	}
}
