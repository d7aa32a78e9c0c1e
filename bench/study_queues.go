package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/braidlog/braid"
)

const (
	mebibyte = 1 << 20
	// descriptorPeriod is how often descriptors are counted. One that is held for less can be missed.
	descriptorPeriod = time.Millisecond
)

// manyQueues measures what a store of many short queues takes from the machine.
func manyQueues(t *trial) (_ []figure, err error) {
	peakDescriptors := watchDescriptors()
	var written, reopened []figure
	if written, err = writeQueues(t); err == nil {
		reopened, err = reopenQueues(t)
	}
	peak := peakDescriptors()
	if err != nil {
		return nil, err
	}
	return append(append(written, reopened...), figure{"peak descriptors of the process", float64(peak), peak > 0}), nil
}

func writeQueues(t *trial) ([]figure, error) {
	plan, offsets := appendPlan{durability: async, writers: 1}, make([]int64, t.data.messages())
	heap := -liveHeapBytes()
	s, err := openBareBraid(t.dir, t.data.names, braid.Options{Async: true})
	if err != nil {
		return nil, err
	}
	err = using(s, func(s *braidStore) (err error) {
		if err := plan.write(s, t.data, offsets); err != nil {
			return err
		}
		heap += liveHeapBytes()
		t.ledger, err = plan.verify(s, t.data, offsets)
		return err
	})
	if err != nil {
		return nil, err
	}
	usage, err := measureDirectory(t.dir)
	return []figure{
		measured("files after close", float64(usage.files)),
		measured("disk after close, MiB", float64(usage.bytes)/mebibyte),
		measured("live heap after writing, MiB", float64(heap)/mebibyte),
	}, err
}

func reopenQueues(t *trial) ([]figure, error) {
	var s *braidStore
	before := liveHeapBytes()
	elapsed, err := stopwatch(func() (err error) {
		s, err = openBareBraid(t.dir, t.data.names, braid.Options{Async: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	heap := liveHeapBytes() - before
	if err := using(s, func(s *braidStore) error { return audit(s, t.ledger) }); err != nil {
		return nil, fmt.Errorf("after reopening: %w", err)
	}
	return []figure{
		measured("live heap after reopening, MiB", float64(heap)/mebibyte),
		measured("open, ms", elapsed.Seconds()*1000),
	}, nil
}

func liveHeapBytes() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool outlives one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// watchDescriptors counts the open descriptors until stop is called, which returns the most that it
// saw, or 0 if they cannot be counted.
func watchDescriptors() (stop func() int) {
	done, result := make(chan struct{}), make(chan int)
	go func() {
		ticker := time.NewTicker(descriptorPeriod)
		defer ticker.Stop()
		for peak := 0; ; {
			peak = max(peak, openDescriptors())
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
