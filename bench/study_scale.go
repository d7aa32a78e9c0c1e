package main

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// tenTimes measures the same things in a full-sized store and in one of ten times the messages.
func tenTimes(t *trial) (figures []figure, err error) {
	var sizes [2][]figure
	for i, times := range []int{1, 10} {
		part := t.part(i, newDataset(shape{queues: t.data.queues, depth: times * t.data.depth}, t.data.seed))
		sizes[i], err = measureAtSize(part, t.data.messages()/4)
		if err = errors.Join(err, os.RemoveAll(part.dir), flushFileSystem(t.dir)); err != nil {
			return nil, fmt.Errorf("%d× the messages: %w", times, err)
		}
	}
	for i, small := range sizes[0] {
		large := sizes[1][i]
		figures = append(figures,
			figure{small.label + ": 1× the messages", small.value, small.known},
			figure{small.label + ": 10× the messages", large.value, large.known},
			figure{small.label + ": 10× as a share of 1×, %", 100 * large.value / small.value, small.known && small.value > 0})
	}
	return figures, nil
}

// measureAtSize queries the store as its appends left it, and again after Compact.
func measureAtSize(t *trial, queries int) ([]figure, error) {
	figures, err := measureWriter(t)
	if err != nil {
		return nil, err
	}
	usage, err := measureDirectory(t.dir)
	if err != nil {
		return nil, err
	}
	figures = append(figures, measured(diskUnit+", closed and not compacted", float64(usage.bytes)/float64(t.data.messages())))
	var opens samples
	for range 5 {
		start := time.Now()
		if err := t.withStore(async, func(store) error {
			opens = append(opens, time.Since(start).Seconds()*1000)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	questions := t.ledger.questions(queries)
	heap, descriptors := liveHeapBytes(), openDescriptors()
	err = t.withStore(async, func(s store) error {
		e := &examiner{store: s, ledger: t.ledger}
		written, err := queryRates(t, e, questions, "")
		if err != nil {
			return err
		}
		figures = append(append(figures, written...), measured("open, ms", opens.median()), heapSince("live heap after the queries", heap),
			figure{"descriptors after the queries", float64(openDescriptors() - descriptors), descriptors > 0})
		if err := s.settle(); err != nil {
			return fmt.Errorf("compact: %w", err)
		}
		compacted, err := queryRates(t, e, questions, " after Compact")
		figures = append(figures, compacted...)
		return err
	})
	return figures, err
}

// measureWriter fills the store, and looks at the process before that is closed.
func measureWriter(t *trial) (figures []figure, err error) {
	offsets := make([]int64, t.data.messages())
	heap, descriptors := liveHeapBytes(), openDescriptors()
	err = t.withStore(async, func(s store) error {
		peak := watchDescriptors()
		elapsed, err := t.profiler.time(func() error { return singly.write(s, t.data, offsets) })
		figures = []figure{
			measured("appends/s", float64(len(offsets))/elapsed.Seconds()), heapSince("the writer's live heap", heap),
			{"the writer's most descriptors", float64(peak() - descriptors), descriptors > 0},
		}
		if err == nil {
			t.ledger, err = singly.verifyWithin(s, t.data, offsets, t.budget)
		}
		return err
	})
	return figures, err
}

func queryRates(t *trial, e *examiner, questions []question, suffix string) (figures []figure, _ error) {
	for _, kind := range []struct {
		unit string
		ask  func([]question) error
	}{{"lookups/s", e.lookups}, {"seeks/s", e.seeks}} {
		e.stride, e.skip = 1, 0
		if err := kind.ask(questions); err != nil {
			return nil, err
		}
		e.stride = timedStride
		elapsed, err := t.profiler.time(func() error { return kind.ask(questions) })
		if err != nil {
			return nil, err
		}
		figures = append(figures, measured(kind.unit+suffix, float64(len(questions))/elapsed.Seconds()))
	}
	return figures, nil
}
