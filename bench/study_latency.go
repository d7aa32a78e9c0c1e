package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

const (
	// smallSegmentBytes makes the log roll about forty times in a full-sized row.
	smallSegmentBytes = 8 << 20
	statsPeriod       = 50 * time.Millisecond
)

// latencies are the times that single appends took, each with one reading of the clock in it.
type latencies []time.Duration

func (l *latencies) measure(n int, appendNext func() error) error {
	*l = slices.Grow(*l, n)
	start := time.Now()
	for last := time.Since(start); n > 0; n-- {
		if err := appendNext(); err != nil {
			return err
		}
		now := time.Since(start)
		*l, last = append(*l, now-last), now
	}
	return nil
}

func (l latencies) figures(prefix string) []figure {
	slices.Sort(l)
	micros := func(perMille int) float64 { return l[(len(l)*perMille+999)/1000-1].Seconds() * 1e6 }
	return []figure{
		measured(prefix+"append, median, µs", micros(500)),
		measured(prefix+"append, 99th percentile, µs", micros(990)),
		measured(prefix+"append, 99.9th percentile, µs", micros(999)),
		measured(prefix+"append, longest, µs", micros(1000)),
	}
}

// repeatBeside calls a step at least once, and again until stop is called or the step fails.
func repeatBeside(step func() error) (stop func() error) {
	done, result := make(chan struct{}), make(chan error)
	go func() {
		for {
			if err := step(); err != nil {
				result <- err
				return
			}
			select {
			case <-done:
				result <- nil
				return
			default:
			}
		}
	}()
	return func() error {
		close(done)
		return <-result
	}
}

func useSmallSegments(db *braid.Store) error {
	return db.Configure(context.Background(), "", map[string]string{"segment.bytes": strconv.Itoa(smallSegmentBytes)})
}

func latencyDuringRolls(t *trial) ([]figure, error) { return watchedLatency(t, 1, useSmallSegments) }

// latencyDuringCheckpoints has the default settings, and appends enough for several checkpoints.
func latencyDuringCheckpoints(t *trial) ([]figure, error) {
	return watchedLatency(t, 3, func(*braid.Store) error { return nil })
}

// watchedLatency times each async append of one writer, and counts the rolls and checkpoints that
// happened meanwhile.
func watchedLatency(t *trial, laps int, configure func(*braid.Store) error) (figures []figure, err error) {
	s, n := newStream(t.data, topic, t.data.messages(), bodyBytes), laps*t.data.messages()
	err = t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		if err := configure(db); err != nil {
			return err
		}
		marks := map[braid.Position]bool{}
		stop := repeatBeside(func() error {
			stats, err := db.Stats(context.Background())
			marks[stats.Checkpointed] = true
			time.Sleep(statsPeriod)
			return err
		})
		var taken latencies
		err := errors.Join(taken.measure(n, s.appender(db)), stop())
		stats, statsErr := db.Stats(context.Background())
		if err = errors.Join(err, statsErr, stats.Health); err != nil {
			return err
		}
		figures = append(taken.figures(""), measured("rolls", float64(stats.Segments-1)), measured("checkpoints seen", float64(len(marks)-1)))
		return s.checkOnly(db, 0, n)
	})
	return figures, err
}

// latencyDuringCleaning overwrites a tenth as many keys while Compact, which has no throttle, runs
// again and again. A first lot of messages gives it work from the start.
func latencyDuringCleaning(t *trial) (figures []figure, err error) {
	ctx, n := context.Background(), t.data.messages()
	s := newStream(t.data, topic, n/10, bodyBytes)
	err = t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		var before, taken latencies
		appendNext := s.appender(db)
		err := errors.Join(useSmallSegments(db), db.Configure(ctx, topic, map[string]string{"cleanup.policy": "compact"}))
		if err = errors.Join(err, before.measure(n, appendNext)); err != nil {
			return err
		}
		stop := repeatBeside(func() error { return db.Compact(ctx, "") })
		err = errors.Join(taken.measure(n, appendNext), stop())
		stats, statsErr := db.Stats(ctx)
		if err = errors.Join(err, statsErr, stats.Health); err != nil {
			return fmt.Errorf("while cleaning: %w", err)
		}
		figures = append(taken.figures(""), measured("log reclaimed, MiB", float64(stats.ReclaimedBytes)/mebibyte))
		_, err = s.check(db, 2*n-s.keyCount, 2*n)
		return err
	})
	return figures, err
}
