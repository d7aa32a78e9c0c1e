package worker_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid/internal/base/worker"
)

// runForAYear runs a worker for a year of a bubble's clock.
func runForAYear(t *testing.T, w *worker.Worker, failed func(error, bool) bool) {
	ctx, cancel := context.WithTimeout(t.Context(), 365*24*time.Hour)
	defer cancel()
	w.Run(ctx, failed)
}

func TestWhenTheStepRuns(t *testing.T) {
	const stepTakes = time.Minute
	type delays = []time.Duration
	for name, c := range map[string]struct{ before, duringFirstRun, want delays }{
		"never unless asked":              {},
		"at the earliest request":         {before: delays{time.Hour, time.Second, time.Minute}, want: delays{time.Second}},
		"once for many requests":          {before: delays{time.Hour, 0, 0}, want: delays{0}},
		"after a run, never beside it":    {before: delays{0}, duringFirstRun: delays{time.Second}, want: delays{0, stepTakes}},
		"again at a time that a run sets": {before: delays{0}, duringFirstRun: delays{time.Hour}, want: delays{0, time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var w *worker.Worker
				var got delays
				start := time.Now()
				request := func(list delays) {
					for _, delay := range list {
						w.RunWithin(delay)
					}
				}
				w = worker.New(name, func() error {
					if got = append(got, time.Since(start)); len(got) == 1 {
						request(c.duringFirstRun)
					}
					time.Sleep(stepTakes)
					return nil
				})
				request(c.before)
				runForAYear(t, w, nil)
				if !slices.Equal(got, c.want) {
					t.Errorf("ran at %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestFailureIsRetriedForAsLongAsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure, start := errors.New("failure"), time.Now()
		result, lastRun := failure, start
		w := worker.New("failing", func() error {
			lastRun = time.Now()
			return result
		})
		var repeats []bool
		w.RunWithin(0)
		runForAYear(t, w, func(_ error, repeated bool) bool {
			repeats = append(repeats, repeated)
			return len(repeats) < 3
		})
		if !slices.Equal(repeats, []bool{false, true, true}) || lastRun.Sub(start) != 2*time.Second || !errors.Is(w.Err(), failure) {
			t.Errorf("got repeats %v, a last run after %v, and %v", repeats, lastRun.Sub(start), w.Err())
		}
		result = nil
		w.RunWithin(0)
		if runForAYear(t, w, nil); w.Err() != nil {
			t.Errorf("after a success: got %v", w.Err())
		}
	})
}
