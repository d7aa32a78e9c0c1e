package studies

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	// smallSegmentBytes makes the log roll about forty times in a full-sized row.
	smallSegmentBytes = 8 << 20
	statsPeriod       = 50 * time.Millisecond

	stall = time.Millisecond
	// The pace is 100,000 appends a second.
	burstLength = 100
	burstPeriod = time.Millisecond
	mostBursts  = 10_000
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

func (l latencies) percentiles(what string) (figures []Figure) {
	slices.Sort(l)
	for _, p := range []struct {
		name     string
		perMille int
	}{{"median", 500}, {"99th percentile", 990}, {"99.9th percentile", 999}, {"longest", 1000}} {
		figures = append(figures, measured(what+", "+p.name+", µs", l[(len(l)*p.perMille+999)/1000-1].Seconds()*1e6))
	}
	return figures
}

// figures has the stalls too. A writer at full speed takes one sample of each, which no percentile shows.
func (l latencies) figures(prefix string) []Figure {
	var stalls int
	var stalled, all time.Duration
	for _, took := range l {
		all += took
		if took > stall {
			stalls++
			stalled += took
		}
	}
	return append(l.percentiles(prefix+"append"),
		measured(prefix+"appends over 1 ms", float64(stalls)),
		measured(prefix+"share of the time in those, %", 100*stalled.Seconds()/all.Seconds()))
}

// A pacer appends a burst each period, by a schedule that does not wait for the store. So a stall counts
// against every burst that it holds up, and so does the wait for a processor.
type pacer struct {
	start time.Time
	late  latencies
	// Each burst has its own list. Growing one for all would copy tens of megabytes, which nothing can
	// preempt, and so be the longest stall of the run.
	bursts []latencies
}

func (p *pacer) appended() int { return len(p.bursts) * burstLength }

func (p *pacer) calls() latencies { return slices.Concat(p.bursts...) }

func (p *pacer) burst(appendNext func() error) error {
	if p.start.IsZero() {
		p.start = time.Now()
	}
	due := p.start.Add(time.Duration(len(p.late)) * burstPeriod)
	time.Sleep(time.Until(due))
	var calls latencies
	err := calls.measure(burstLength, appendNext)
	p.late = append(p.late, time.Since(due))
	p.bursts = append(p.bursts, calls)
	return err
}

func (p *pacer) figures(prefix string) []Figure {
	return append(p.late.percentiles(prefix+"paced burst, from when it was due"),
		measured(prefix+"paced appends/s", float64(p.appended())/time.Since(p.start).Seconds()))
}

// fastThenPaced makes n appends at full speed and then up to half as many at a pace, and says how many in all.
func fastThenPaced(n int, appendNext func() error) (figures []Figure, appended int, err error) {
	var taken latencies
	var paced pacer
	if err := taken.measure(n, appendNext); err != nil {
		return nil, 0, err
	}
	for range min(n/2/burstLength, mostBursts) {
		if err := paced.burst(appendNext); err != nil {
			return nil, 0, err
		}
	}
	figures = paced.figures("")
	return append(taken.figures(""), figures...), n + paced.appended(), nil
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

func latencyDuringRolls(t *harness.Trial) ([]Figure, error) {
	return watchedLatency(t, 1, useSmallSegments)
}

// latencyDuringCheckpoints has the default settings, and appends enough for several checkpoints.
func latencyDuringCheckpoints(t *harness.Trial) ([]Figure, error) {
	return watchedLatency(t, 3, func(*braid.Store) error { return nil })
}

// watchedLatency times each async append of one writer, and counts the rolls and checkpoints that
// happened meanwhile.
func watchedLatency(t *harness.Trial, laps int, configure func(*braid.Store) error) (figures []Figure, err error) {
	s, n := newStream(t.Data, harness.Topic, t.Data.Messages(), harness.BodyBytes), laps*t.Data.Messages()
	err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		if err := configure(db); err != nil {
			return err
		}
		checkpoints := map[braid.Position]bool{}
		stop := repeatBeside(func() error {
			stats, err := db.Stats(context.Background())
			checkpoints[stats.Checkpointed] = true
			time.Sleep(statsPeriod)
			return err
		})
		times, appended, err := fastThenPaced(n, s.appender(db))
		err = errors.Join(err, stop())
		stats, statsErr := db.Stats(context.Background())
		if err = errors.Join(err, statsErr, stats.Health); err != nil {
			return err
		}
		figures = slices.Concat(times, []Figure{
			measured("rolls", float64(stats.Segments-1)), measured("checkpoints seen", float64(len(checkpoints)-1)),
		})
		return s.checkOnly(db, 0, appended)
	})
	return figures, err
}

// latencyDuringCleaning overwrites a tenth as many keys while Compact, which has no throttle, runs
// again and again. A first lot of messages gives it work from the start.
func latencyDuringCleaning(t *harness.Trial) (figures []Figure, err error) {
	ctx, n := context.Background(), t.Data.Messages()
	s := newStream(t.Data, harness.Topic, n/10, harness.BodyBytes)
	err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		var before latencies
		appendNext := s.appender(db)
		err := errors.Join(useSmallSegments(db),
			db.Configure(ctx, harness.Topic, map[string]string{"cleanup.policy": "compact"}))
		if err = errors.Join(err, before.measure(n, appendNext)); err != nil {
			return err
		}
		stop := repeatBeside(func() error { return db.Compact(ctx, "") })
		times, appended, err := fastThenPaced(n, appendNext)
		err = errors.Join(err, stop())
		stats, statsErr := db.Stats(ctx)
		if err = errors.Join(err, statsErr, stats.Health); err != nil {
			return fmt.Errorf("while cleaning: %w", err)
		}
		figures = slices.Concat(times, []Figure{
			measured("log reclaimed, MiB", float64(stats.ReclaimedBytes)/harness.Mebibyte),
		})
		_, err = s.check(db, n+appended-s.keyCount, n+appended)
		return err
	})
	return figures, err
}
