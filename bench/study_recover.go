package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/braidlog/braid"
)

// replayAfterKill measures what it takes to reopen a store whose writer was killed, at two sizes.
//
// Where the last checkpoint falls is chance, so the figures vary from run to run up to their bound.
// The log's pages are still in memory, as they are after a real kill.
func replayAfterKill(t *trial) (figures []figure, err error) {
	for _, times := range []int{1, 10} {
		o := writerOrders{Dir: filepath.Join(t.dir, fmt.Sprint(times)), Queues: t.data.queues, Depth: t.data.depth, Seed: t.data.seed, Laps: times}
		if _, err := writeAndKill(o); err != nil {
			return nil, err
		}
		killed := *t
		killed.dir = o.Dir
		more, err := measureReopening(&killed, times)
		if err != nil {
			return nil, fmt.Errorf("after the kill: %w", err)
		}
		figures = append(figures, more...)
	}
	return figures, nil
}

func measureReopening(t *trial, laps int) ([]figure, error) {
	var stats braid.Stats
	err := t.withBraid(braid.Options{ReadOnly: true}, func(db *braid.Store) (err error) {
		stats, err = db.Stats(context.Background())
		return err
	})
	if err != nil {
		return nil, err
	}
	var db *braid.Store
	elapsed, err := stopwatch(func() (err error) {
		db, err = braid.Open(t.dir, braid.Options{Async: true})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	err = killedStream(t.data).checkOnly(db, 0, laps*t.data.messages())
	size := fmt.Sprintf("%d× the messages: ", laps)
	return []figure{
		measured(size+"log, MiB", float64(stats.LogBytes)/mebibyte),
		measured(size+"replayed, MiB", float64(stats.Written-stats.Checkpointed)/mebibyte),
		measured(size+"writable open, ms", elapsed.Seconds()*1000),
	}, errors.Join(err, db.Close())
}
