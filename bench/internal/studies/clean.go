package studies

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

const (
	largeBodyBytes = 1 << 10
	keptOneIn      = 20 // of the messages beside an expired topic

	// restingBackoff, in milliseconds, keeps the background cleaner from starting on what Compact is
	// to be measured on.
	restingBackoff = "86400000"

	compactTimeLabel = "Compact, s"
)

// versionsStudy compacts a topic in which every key has so many versions.
func versionsStudy(name string, versions int) Study {
	size := func(messages int) harness.Shape { return harness.Spread(messages/(8*versions)*8*versions, 8, 1) }
	return Study{name, size, func(t *harness.Trial) ([]Figure, error) {
		n := t.Data.Messages()
		s := newStream(t.Data, harness.Topic, n/versions, largeBodyBytes)
		return measureCompact(t, map[string]string{"cleanup.policy": "compact"},
			func(db *braid.Store) error { return s.write(db, n) },
			func(db *braid.Store) error { return s.checkOnly(db, n-s.keyCount, n) })
	}}
}

// expiredTopic compacts a store in which a topic that is kept for ever runs thinly through one that
// has expired, so that no segment can be dropped whole.
func expiredTopic(t *harness.Trial) ([]Figure, error) {
	n := t.Data.Messages()
	expired, kept := newStream(t.Data, harness.Topic, n, largeBodyBytes), newStream(t.Data, "kept", n, largeBodyBytes)
	write := func(db *braid.Store) error {
		appendExpired, appendKept := expired.appender(db), kept.appender(db)
		for i := 1; i <= n; i++ {
			appendNext := appendExpired
			if i%keptOneIn == 0 {
				appendNext = appendKept
			}
			if err := appendNext(); err != nil {
				return err
			}
		}
		time.Sleep(time.Millisecond) // for the last to expire
		return nil
	}
	check := func(db *braid.Store) error {
		end := n - n/keptOneIn
		return errors.Join(expired.checkOnly(db, end, end), kept.checkOnly(db, 0, n/keptOneIn))
	}
	return measureCompact(t, map[string]string{"retention.ms": "1"}, write, check)
}

// measureCompact writes a store under a policy for its main topic, and measures the whole directory on
// either side of Store.Compact. The store is closed both times, so that the first size has all the
// views in it, and neither has space that was allocated ahead.
func measureCompact(
	t *harness.Trial, policy map[string]string, write, check func(*braid.Store) error,
) ([]Figure, error) {
	ctx := context.Background()
	before, err := sizeAfter(t, func(db *braid.Store) error {
		err := errors.Join(db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": restingBackoff}),
			db.Configure(ctx, harness.Topic, policy))
		if err != nil {
			return err
		}
		return write(db)
	})
	if err != nil {
		return nil, err
	}
	var elapsed time.Duration
	after, err := sizeAfter(t, func(db *braid.Store) (err error) {
		elapsed, err = harness.Stopwatch(func() error { return db.Compact(ctx, "") })
		return err
	})
	if err != nil {
		return nil, err
	}
	return []Figure{
		measured("directory before, MiB", before/harness.Mebibyte),
		measured("directory after Compact, MiB", after/harness.Mebibyte),
		measured("after as a share of before, %", 100*after/before),
		measured("shrink, %", 100*(1-after/before)),
		measured(compactTimeLabel, elapsed.Seconds()),
		measured("Compact, MiB/s of the directory before", before/harness.Mebibyte/elapsed.Seconds()),
	}, t.WithBraid(braid.Options{ReadOnly: true}, check)
}

// sizeAfter opens the store for a step, closes it, and returns the bytes in its directory.
func sizeAfter(t *harness.Trial, step func(*braid.Store) error) (float64, error) {
	if err := t.WithBraid(braid.Options{Async: true}, step); err != nil {
		return 0, err
	}
	usage, err := machine.MeasureDirectory(t.Dir)
	return float64(usage.Bytes), err
}
