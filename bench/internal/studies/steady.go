package studies

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

const (
	messagesPerSteadyKey = 20
	sizePeriod           = time.Second

	// The baseline only grows, so it runs for this fraction of the time.
	baselineFraction = 3
)

// A steadyRun is the outcome of appending flat out for a time.
type steadyRun struct {
	rate      float64
	peaks     [3]int64 // of the directory's size, in each third of the time
	reclaimed int64
}

// steadyUpdates overwrites a fixed set of keys as fast as one writer can, with the default settings,
// and leaves the cleaning to the background. The dataset only supplies the keys. The baseline is the
// same stream to a topic with no policy.
func steadyUpdates(t *harness.Trial) ([]Figure, error) {
	baseline, err := runSteadily(t, false, t.Steady/baselineFraction)
	if err = errors.Join(err, os.RemoveAll(t.Dir), machine.FlushFileSystem(filepath.Dir(t.Dir))); err != nil {
		return nil, fmt.Errorf("with no policy: %w", err)
	}
	run, err := runSteadily(t, true, t.Steady)
	return []Figure{
		measured("keys", float64(t.Data.Messages())),
		measured("time, s", t.Steady.Seconds()),
		measured("peak directory in the first third, MiB", float64(run.peaks[0])/harness.Mebibyte),
		measured("peak directory in the second third, MiB", float64(run.peaks[1])/harness.Mebibyte),
		measured("peak directory in the last third, MiB", float64(run.peaks[2])/harness.Mebibyte),
		measured("log reclaimed, MiB", float64(run.reclaimed)/harness.Mebibyte),
		measured("compacted: messages/s", run.rate),
		measured("no policy: messages/s", baseline.rate),
		measured("compacted as a share of no policy, %", 100*run.rate/baseline.rate),
	}, err
}

func runSteadily(t *harness.Trial, compacted bool, length time.Duration) (run steadyRun, err error) {
	ctx := context.Background()
	s := newStream(t.Data, harness.Topic, t.Data.Messages(), harness.BodyBytes)
	err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		if compacted {
			if err := db.Configure(ctx, harness.Topic, map[string]string{"cleanup.policy": "compact"}); err != nil {
				return err
			}
		}
		sampled := make(chan error, 1)
		go func() { sampled <- run.samplePeaks(t.Dir, length) }()
		var n int
		elapsed, err := harness.Stopwatch(func() (err error) {
			n, err = appendFor(s.appender(db), length)
			return errors.Join(err, db.Sync(ctx))
		})
		stats, statsErr := db.Stats(ctx)
		if err = errors.Join(err, <-sampled, statsErr, stats.Health); err != nil {
			return err
		}
		run.rate, run.reclaimed = float64(n)/elapsed.Seconds(), stats.ReclaimedBytes
		if !compacted {
			return s.checkOnly(db, 0, n)
		}
		_, err = s.check(db, max(n-s.keyCount, 0), n)
		return err
	})
	return run, err
}

func appendFor(appendNext func() error, length time.Duration) (n int, err error) {
	start := time.Now()
	for ; n%harness.ClockStride != 0 || n == 0 || time.Since(start) < length; n++ {
		if err := appendNext(); err != nil {
			return n, err
		}
	}
	return n, nil
}

// samplePeaks measures a directory every sizePeriod, and at the end of each third of a time.
func (r *steadyRun) samplePeaks(dir string, length time.Duration) error {
	start := time.Now()
	for third := range r.peaks {
		end := start.Add(length * time.Duration(third+1) / time.Duration(len(r.peaks)))
		for more := true; more; more = time.Now().Before(end) {
			time.Sleep(min(sizePeriod, time.Until(end)))
			usage, err := machine.MeasureDirectory(dir)
			if err != nil {
				return err
			}
			r.peaks[third] = max(r.peaks[third], usage.Bytes)
		}
	}
	return nil
}
