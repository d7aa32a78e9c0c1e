// Package worker runs a step in the background when it is due, and sleeps otherwise. There is no
// ticker, so an idle store costs no processor time, and a test can skip years of it.
package worker

import (
	"context"
	"sync"
	"time"
)

// retryDelay is how long a failed step rests.
const retryDelay = time.Second

// A Worker runs one step, never twice at once. Until Run is called it only notes when it is due.
type Worker struct {
	name string
	step func() error

	mu    sync.Mutex
	timer *time.Timer
	now   chan struct{} // for a step that is due at once, which needs no timer
	due   time.Time     // zero while nothing is scheduled
	err   error
}

// New returns a worker with nothing scheduled.
func New(name string, step func() error) *Worker {
	w := &Worker{name: name, step: step, timer: time.NewTimer(time.Hour), now: make(chan struct{}, 1)}
	w.timer.Stop()
	return w
}

// Name returns what the worker does.
func (w *Worker) Name() string { return w.name }

// RunWithin makes the step start no later than a delay from now, or once its current run has ended.
func (w *Worker) RunWithin(delay time.Duration) {
	if delay <= 0 {
		select {
		case w.now <- struct{}{}:
		default:
		}
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if due := time.Now().Add(delay); w.due.IsZero() || due.Before(w.due) {
		w.due = due
		w.timer.Reset(delay)
	}
}

// Err returns the failure of the step's last run, or nil.
func (w *Worker) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Run runs the step whenever it is due, until ctx ends. A failure goes to failed, which is given
// whether the run before failed too, and says whether to try again.
func (w *Worker) Run(ctx context.Context, failed func(err error, repeated bool) (retry bool)) {
	defer w.timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.timer.C:
		case <-w.now:
		}
		w.mu.Lock()
		w.timer.Stop()
		w.due = time.Time{}
		repeated := w.err != nil
		w.mu.Unlock()

		err := w.step()
		if ctx.Err() != nil {
			return
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
		if err != nil && failed(err, repeated) {
			w.RunWithin(retryDelay)
		}
	}
}
