package studies

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/stores"
)

// lapsVariable holds the lapOrders of a writer process.
const lapsVariable = "BRAID_BENCH_LAPS"

// lapOrders ask a writer process to go round a dataset's keys so many times, with async appends.
type lapOrders struct {
	Dir           string
	Queues, Depth int
	Seed          uint64
	Laps          int
}

func killedStream(d *harness.Dataset) *stream {
	return newStream(d, harness.Topic, d.Messages(), harness.BodyBytes)
}

// ServeLapWriter returns at once, unless this process is the writer of the row recover/replay.
func ServeLapWriter() {
	harness.ServeWriter(lapsVariable, func(o lapOrders) (harness.Store, int, error) {
		data := harness.NewDataset(harness.Shape{Queues: o.Queues, Depth: o.Depth}, o.Seed)
		s, err := stores.OpenBareBraid(o.Dir, data.Names, braid.Options{Async: true})
		if err != nil {
			return nil, 0, err
		}
		written := o.Laps * data.Messages()
		return s, written, killedStream(data).write(s.DB, written)
	})
}

// replayAfterKill measures what it takes to reopen a store whose writer was killed, at two sizes.
//
// Where the last checkpoint falls is chance, so the figures vary from run to run up to their bound.
// The log's pages are still in memory, as they are after a real kill.
func replayAfterKill(t *harness.Trial) (figures []Figure, err error) {
	for _, times := range []int{1, 10} {
		o := lapOrders{
			Dir: filepath.Join(t.Dir, fmt.Sprint(times)), Queues: t.Data.Queues, Depth: t.Data.Depth,
			Seed: t.Data.Seed, Laps: times,
		}
		if _, err := harness.WriteAndKill(lapsVariable, o); err != nil {
			return nil, err
		}
		killed := *t
		killed.Dir = o.Dir
		more, err := measureReopening(&killed, times)
		if err != nil {
			return nil, fmt.Errorf("after the kill: %w", err)
		}
		figures = append(figures, more...)
	}
	return figures, nil
}

func measureReopening(t *harness.Trial, laps int) ([]Figure, error) {
	var stats braid.Stats
	err := t.WithBraid(braid.Options{ReadOnly: true}, func(db *braid.Store) (err error) {
		stats, err = db.Stats(context.Background())
		return err
	})
	if err != nil {
		return nil, err
	}
	var db *braid.Store
	elapsed, err := harness.Stopwatch(func() (err error) {
		db, err = braid.Open(t.Dir, braid.Options{Async: true})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	err = killedStream(t.Data).checkOnly(db, 0, laps*t.Data.Messages())
	size := fmt.Sprintf("%d× the messages: ", laps)
	return []Figure{
		measured(size+"log, MiB", float64(stats.LogBytes)/harness.Mebibyte),
		measured(size+"replayed, MiB", float64(stats.Written-stats.Checkpointed)/harness.Mebibyte),
		measured(size+"writable open, ms", elapsed.Seconds()*1000),
	}, errors.Join(err, db.Close())
}
