// Package diskbench measures Braid on a user's own disk, in a scratch store, and checks the answers that
// it times.
package diskbench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
)

const (
	// MaxBytes is about the most that a run keeps on the disk at a time.
	MaxBytes = 512 << 20

	manyWriters = 64
	// timedEvery is how many fast operations pass between two whose latency is taken. Reading the clock
	// for each would be a tenth of what is measured.
	timedEvery = 61
)

// Config describes a run.
type Config struct {
	Dir       string        // under which the scratch directory is made
	Duration  time.Duration // of each row, unless it reaches MaxBytes first
	BodyBytes int
	Progress  func(rowsDone, rows int64)
}

// A Result is one row.
type Result struct {
	Work              string
	Unit              string
	PerSecond         float64
	Median, Percent99 time.Duration // of one call
}

// A row is a call to repeat. Its argument counts from 0.
type row struct {
	work, unit string
	callers    int
	perCall    int   // units
	most       int64 // calls
	sampled    bool
	call       func(n int64) error
	finish     func() error // timed with the calls, if set
}

type run struct {
	Config
	ctx     context.Context
	results []Result
}

const rows = 8

// Run measures each row in turn, and removes its directory.
func Run(ctx context.Context, c Config) (_ []Result, err error) {
	if _, err := os.Stat(c.Dir); errors.Is(err, fs.ErrNotExist) { // to make it might measure another disk than was meant
		return nil, errs.Invalidf("the directory %q does not exist; name one on the disk to measure", c.Dir)
	}
	scratch, err := os.MkdirTemp(c.Dir, "braid-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	r := run{Config: c, ctx: ctx}
	for _, part := range []struct {
		async bool
		rows  []func(*workload) row
	}{
		{false, []func(*workload) row{func(w *workload) row { return w.appends("durable appends, 1 writer", 1) }}},
		{
			false,
			[]func(*workload) row{func(w *workload) row { return w.appends("durable appends, 64 writers", manyWriters) }},
		},
		{true, []func(*workload) row{(*workload).batches}},
		{
			true,
			[]func(*workload) row{(*workload).asyncAppends, (*workload).reads, (*workload).pages, (*workload).lookups, (*workload).seeks},
		},
	} {
		if err := r.inNewStore(filepath.Join(scratch, "store"), part.async, part.rows); err != nil {
			return r.results, err
		}
	}
	return r.results, nil
}

func (r *run) inNewStore(dir string, async bool, rows []func(*workload) row) (err error) {
	s, err := braid.Open(dir, braid.Options{Async: async})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close(), os.RemoveAll(dir)) }()
	w := newWorkload(r.ctx, s, r.BodyBytes)
	for _, makeRow := range rows {
		if err := r.measure(makeRow(w)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) measure(row row) error {
	var next, done atomic.Int64
	var over atomic.Bool
	defer time.AfterFunc(r.Duration, func() { over.Store(true) }).Stop()
	latencies, failures := make([][]time.Duration, row.callers), make([]error, row.callers)
	began := time.Now()
	var callers sync.WaitGroup
	for i := range row.callers {
		callers.Go(func() {
			for first := true; failures[i] == nil && (first || !over.Load()); first = false {
				n := next.Add(1) - 1
				if n >= row.most {
					return
				}
				failures[i] = row.once(n, &latencies[i])
				done.Add(1)
			}
		})
	}
	callers.Wait()
	if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
		return fmt.Errorf("%s: %w", row.work, failures[i])
	}
	if row.finish != nil {
		if err := row.finish(); err != nil {
			return fmt.Errorf("%s: %w", row.work, err)
		}
	}
	result := Result{
		Work: row.work, Unit: row.unit,
		PerSecond: float64(done.Load()) * float64(row.perCall) / time.Since(began).Seconds(),
	}
	all := slices.Sorted(slices.Values(slices.Concat(latencies...)))
	result.Median = all[len(all)/2]
	result.Percent99 = all[len(all)*99/100]
	r.results = append(r.results, result)
	if r.Progress != nil {
		r.Progress(int64(len(r.results)), rows)
	}
	return nil
}

func (row *row) once(n int64, latencies *[]time.Duration) error {
	if row.sampled && n%timedEvery != 0 {
		return row.call(n)
	}
	began := time.Now()
	err := row.call(n)
	*latencies = append(*latencies, time.Since(began))
	return err
}
