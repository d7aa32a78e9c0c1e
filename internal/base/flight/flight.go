// Package flight lets many goroutines share one run of a slow step, such as a sync.
//
// Whoever needs the step runs it, so the store makes progress with no background goroutine at
// all. That is what lets a simulator drive the real engine from one goroutine, deterministically.
package flight

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// A Flight allows one run at a time. The zero value is ready for use.
type Flight struct {
	mu      sync.Mutex
	current *run
	served  int // how many callers the last run had

	// Gather lets so many runs go by without a yield, and backoff is the next such number. The run owns them.
	skips, backoff int
}

type run struct {
	done    chan struct{}
	err     error
	callers int
}

// Do joins the run in progress, or else starts step, and returns that run's result. A run that was
// joined may have begun too early to serve the caller, so callers loop on their own condition.
//
// If ctx ends first, Do returns its error and the run goes on. A caller that cannot be cancelled
// runs the step on its own goroutine, which saves two context switches.
func (f *Flight) Do(ctx context.Context, step func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r, first := f.join()
	switch {
	case first && ctx.Done() == nil:
		f.run(r, step)
		return r.err
	case first:
		go f.run(r, step)
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Gather is for the start of a step whose callers tend to come back at once, such as writers that wait for a sync. It
// lets those that the last run released join this one. Otherwise the first of them would be served alone, and runs
// would take turns at one caller and all the rest.
//
// A yield puts the step behind all else that can run. So once that has been slow or in vain, Gather does nothing for a
// number of runs, which doubles each time.
func (f *Flight) Gather() {
	const maxBackoff = 256
	if f.skips > 0 {
		f.skips--
		return
	}
	joined, expected := f.callers()
	if joined >= expected {
		return
	}
	if f.yieldUntil(joined, expected) {
		f.backoff = 0
		return
	}
	f.skips = f.backoff
	f.backoff = min(2*f.backoff+1, maxBackoff)
}

// yieldUntil lets callers join the run, and reports whether half of those that were missing have come in time.
func (f *Flight) yieldUntil(joined, expected int) bool {
	const (
		maxIdleYields = 3 // in a row, during which no caller has joined
		maxWait       = 500 * time.Microsecond
	)
	enough := (joined + expected + 1) / 2
	began := time.Now()
	for idle := 0; joined < expected && idle < maxIdleYields; {
		runtime.Gosched()
		if time.Since(began) > maxWait {
			return false
		}
		idle++
		if n, _ := f.callers(); n > joined {
			joined = n
			idle = 0
		}
	}
	return joined >= enough
}

// callers returns how many calls have joined the run in progress, and how many joined the one before.
func (f *Flight) callers() (current, last int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil {
		return 0, 0
	}
	return f.current.callers, f.served
}

// Wait returns once the run in progress, if any, has ended.
func (f *Flight) Wait() {
	f.mu.Lock()
	r := f.current
	f.mu.Unlock()
	if r != nil {
		<-r.done
	}
}

func (f *Flight) join() (r *run, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first = f.current == nil
	if first {
		f.current = &run{done: make(chan struct{})}
	}
	f.current.callers++
	return f.current, first
}

func (f *Flight) run(r *run, step func() error) {
	r.err = step()
	f.mu.Lock()
	f.current = nil
	f.served = r.callers
	f.mu.Unlock()
	close(r.done)
}
