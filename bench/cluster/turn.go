package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// setupTimeout is how long a turn may take to start its system and check it.
const setupTimeout = time.Minute

// A sample is what one turn has measured.
type sample struct {
	perSecond   float64
	median, p99 time.Duration
}

// turn starts a new system, times it, and checks its replicas.
func (r row) turn(parent string, duration time.Duration) (_ sample, err error) {
	dir, err := os.MkdirTemp(parent, "braid-bench-")
	if err != nil {
		return sample{}, fmt.Errorf("-dir: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout+2*duration)
	defer cancel()
	s, err := r.start(ctx, dir)
	defer func() { err = errors.Join(err, s.close()) }()
	if err != nil {
		return sample{}, fmt.Errorf("start: %w", err)
	}

	acknowledged := make(receipts, r.callers)
	messages := make([]message, r.callers)
	call := func(writer int) error {
		m := &messages[writer]
		m.fill(writer, len(acknowledged[writer]))
		offset, err := s.write(ctx, writer, m)
		acknowledged[writer] = append(acknowledged[writer], offset)
		return err
	}
	if r.reads {
		if err := call(0); err != nil {
			return sample{}, err
		}
		call = func(int) error { return readOne(ctx, s.(reader)) }
	}
	if err := machine.FlushFileSystem(dir); err != nil {
		return sample{}, err
	}
	runtime.GC()
	measured, err := drive(r.callers, duration, call)
	if err != nil {
		return sample{}, err
	}
	return measured, acknowledged.verify(ctx, s)
}

// readOne reads a system that has acknowledged one message.
func readOne(ctx context.Context, r reader) error {
	count, err := r.read(ctx)
	if err == nil && count != 1 {
		return harness.Wrongf("a read counts %d messages, not 1", count)
	}
	return err
}

// drive has each caller make one call after another. Those count that end after the warm-up, and the clock runs
// until the last has, so a stall at either end is not lost.
func drive(callers int, duration time.Duration, call func(caller int) error) (sample, error) {
	start := time.Now().Add(duration / 10)
	end := start.Add(duration)
	waits, failures := make([][]time.Duration, callers), make([]error, callers)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for before := time.Now(); failures[caller] == nil; {
				failures[caller] = call(caller)
				after := time.Now()
				if after.After(start) {
					waits[caller] = append(waits[caller], after.Sub(before))
				}
				if after.After(end) {
					return
				}
				before = after
			}
		})
	}
	group.Wait()
	elapsed := time.Since(start)
	for _, err := range failures {
		if err != nil {
			return sample{}, err
		}
	}
	all := slices.Concat(waits...)
	slices.Sort(all)
	return sample{float64(len(all)) / elapsed.Seconds(), all[len(all)/2], all[len(all)*99/100]}, nil
}
