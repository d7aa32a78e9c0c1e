package studies

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/report"
)

// tenTimes measures the same things in a full-sized store and in one of ten times the messages.
func tenTimes(t *harness.Trial) (figures []Figure, err error) {
	var sizes [2][]Figure
	for i, times := range []int{1, 10} {
		part := t.Part(i, harness.NewDataset(harness.Shape{Queues: t.Data.Queues, Depth: times * t.Data.Depth}, t.Data.Seed))
		sizes[i], err = measureAtSize(part, t.Data.Messages()/4)
		if err = errors.Join(err, os.RemoveAll(part.Dir), machine.FlushFileSystem(t.Dir)); err != nil {
			return nil, fmt.Errorf("%d× the messages: %w", times, err)
		}
	}
	for i, small := range sizes[0] {
		large := sizes[1][i]
		figures = append(figures,
			Figure{small.Label + ": 1× the messages", small.Value, small.Known},
			Figure{small.Label + ": 10× the messages", large.Value, large.Known},
			Figure{small.Label + ": 10× as a share of 1×, %", 100 * large.Value / small.Value, small.Known && small.Value > 0})
	}
	return figures, nil
}

// measureAtSize queries the store as its appends left it, and again after Compact.
func measureAtSize(t *harness.Trial, queries int) ([]Figure, error) {
	figures, err := measureWriter(t)
	if err != nil {
		return nil, err
	}
	usage, err := machine.MeasureDirectory(t.Dir)
	if err != nil {
		return nil, err
	}
	figures = append(figures,
		measured(harness.DiskUnit+", closed and not compacted", float64(usage.Bytes)/float64(t.Data.Messages())))
	var opens report.Samples
	for range 5 {
		start := time.Now()
		if err := t.WithStore(harness.Async, func(harness.Store) error {
			opens = append(opens, time.Since(start).Seconds()*1000)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	questions := t.Ledger.Questions(queries)
	heap, descriptors := machine.LiveHeapBytes(), machine.OpenDescriptors()
	err = t.WithStore(harness.Async, func(s harness.Store) error {
		e := &harness.Checker{Store: s, Ledger: t.Ledger}
		written, err := queryRates(t, e, questions, "")
		if err != nil {
			return err
		}
		figures = append(append(figures, written...), measured("open, ms", opens.Median()),
			heapSince("live heap after the queries", heap),
			Figure{"descriptors after the queries", float64(machine.OpenDescriptors() - descriptors), descriptors > 0})
		if err := s.Compact(); err != nil {
			return fmt.Errorf("compact: %w", err)
		}
		compacted, err := queryRates(t, e, questions, " after Compact")
		figures = append(figures, compacted...)
		return err
	})
	return figures, err
}

// measureWriter fills the store, and looks at the process before that is closed.
func measureWriter(t *harness.Trial) (figures []Figure, err error) {
	offsets := make([]int64, t.Data.Messages())
	heap, descriptors := machine.LiveHeapBytes(), machine.OpenDescriptors()
	err = t.WithStore(harness.Async, func(s harness.Store) error {
		peak := watchDescriptors()
		elapsed, err := t.Profiler.Time(func() error { return harness.Singly.Write(s, t.Data, offsets) })
		figures = []Figure{
			measured("appends/s", float64(len(offsets))/elapsed.Seconds()), heapSince("the writer's live heap", heap),
			{"the writer's most descriptors", float64(peak() - descriptors), descriptors > 0},
		}
		if err == nil {
			t.Ledger, err = harness.Singly.VerifyWithin(s, t.Data, offsets, t.Budget)
		}
		return err
	})
	return figures, err
}

func queryRates(
	t *harness.Trial, e *harness.Checker, questions []harness.Question, suffix string,
) (figures []Figure, _ error) {
	for _, kind := range []struct {
		unit string
		ask  func([]harness.Question) error
	}{{"lookups/s", e.Lookups}, {"seeks/s", e.Seeks}} {
		e.Stride, e.Skip = 1, 0
		if err := kind.ask(questions); err != nil {
			return nil, err
		}
		e.Stride = harness.TimedStride
		elapsed, err := t.Profiler.Time(func() error { return kind.ask(questions) })
		if err != nil {
			return nil, err
		}
		figures = append(figures, measured(kind.unit+suffix, float64(len(questions))/elapsed.Seconds()))
	}
	return figures, nil
}
