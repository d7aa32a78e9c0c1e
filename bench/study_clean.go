package main

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid"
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
func versionsStudy(name string, versions int) study {
	size := func(messages int) shape { return spread(messages/(8*versions)*8*versions, 8, 1) }
	return study{name, size, func(t *trial) ([]figure, error) {
		n := t.data.messages()
		s := newStream(t.data, topic, n/versions, largeBodyBytes)
		return measureCompact(t, map[string]string{"cleanup.policy": "compact"},
			func(db *braid.Store) error { return s.write(db, n) },
			func(db *braid.Store) error { return s.checkOnly(db, n-s.keyCount, n) })
	}}
}

// expiredTopic compacts a store in which a topic that is kept for ever runs thinly through one that
// has expired, so that no segment can be dropped whole.
func expiredTopic(t *trial) ([]figure, error) {
	n := t.data.messages()
	expired, kept := newStream(t.data, topic, n, largeBodyBytes), newStream(t.data, "kept", n, largeBodyBytes)
	write := func(db *braid.Store) (err error) {
		appendExpired, appendKept := expired.appender(db), kept.appender(db)
		for i := 1; i <= n && err == nil; i++ {
			if i%keptOneIn == 0 {
				err = appendKept()
			} else {
				err = appendExpired()
			}
		}
		time.Sleep(time.Millisecond) // for the last to expire
		return err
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
func measureCompact(t *trial, policy map[string]string, write, check func(*braid.Store) error) ([]figure, error) {
	ctx := context.Background()
	before, err := sizeAfter(t, func(db *braid.Store) error {
		err := errors.Join(db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": restingBackoff}), db.Configure(ctx, topic, policy))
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
		elapsed, err = stopwatch(func() error { return db.Compact(ctx, "") })
		return err
	})
	if err != nil {
		return nil, err
	}
	return []figure{
		measured("directory before, MiB", before/mebibyte),
		measured("directory after Compact, MiB", after/mebibyte),
		measured("after as a share of before, %", 100*after/before),
		measured("shrink, %", 100*(1-after/before)),
		measured(compactTimeLabel, elapsed.Seconds()),
		measured("Compact, MiB/s of the directory before", before/mebibyte/elapsed.Seconds()),
	}, t.withBraid(braid.Options{ReadOnly: true}, check)
}

// sizeAfter opens the store for a step, closes it, and returns the bytes in its directory.
func sizeAfter(t *trial, step func(*braid.Store) error) (float64, error) {
	if err := t.withBraid(braid.Options{Async: true}, step); err != nil {
		return 0, err
	}
	usage, err := measureDirectory(t.dir)
	return float64(usage.bytes), err
}
