package inbox

import (
	"context"
	"fmt"
	"runtime/pprof"
	"time"

	"github.com/braidlog/braid/bench/internal/report"
)

const (
	turnsPerRun = 9
	// turnTimePerMessage makes a turn last 50 ms at the full size, which is long enough to pay for its own garbage.
	turnTimePerMessage = 10 * time.Nanosecond
)

// A timedCall makes a call in one store, checks the answer, and returns how long the call alone took.
type timedCall struct {
	store string
	do    func() (time.Duration, error)
}

// takeTurns returns, for each store, the mean seconds of a call in each of its turns. A different store starts each
// round, so that a machine whose speed drifts treats them alike. The first round only warms up.
func takeTurns(o *Orders, row string, calls []timedCall) ([]report.Samples, error) {
	seconds := make([]report.Samples, len(calls))
	_, err := o.Profiler.Time(func() error {
		for round := range 1 + turnsPerRun*o.Runs {
			for turn := range calls {
				i := (round + turn) % len(calls)
				mean, err := takeTurn(row, calls[i], time.Duration(o.Messages)*turnTimePerMessage)
				if err != nil {
					return fmt.Errorf("%s: %s: %w", row, calls[i].store, err)
				}
				if round > 0 {
					seconds[i] = append(seconds[i], mean)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, c := range calls {
		o.Progress.Printf("%s: %s: %s µs", row, c.store, report.FormatValue(seconds[i].Median()*1e6))
	}
	return seconds, nil
}

func takeTurn(row string, c timedCall, length time.Duration) (meanSeconds float64, err error) {
	pprof.Do(ctx, pprof.Labels("call", row+" in "+c.store), func(context.Context) {
		var spent time.Duration
		for calls := 1.0; spent < length && err == nil; calls++ {
			var elapsed time.Duration
			elapsed, err = c.do()
			spent += elapsed
			meanSeconds = spent.Seconds() / calls
		}
	})
	return meanSeconds, err
}

// medianRatio returns the median, over the rounds, of how many times as long one store has taken as another.
func medianRatio(one, other report.Samples) float64 {
	var ratios report.Samples
	for round := range one {
		ratios = append(ratios, one[round]/other[round])
	}
	return ratios.Median()
}
