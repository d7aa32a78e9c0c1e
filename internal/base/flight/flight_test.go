package flight_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid/internal/base/flight"
)

var errStep = errors.New("the step's result")

func TestCallersShareOneRunAndItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers = 8
		var f flight.Flight
		runs, finish, results := 0, make(chan struct{}), make(chan error)
		step := func() error {
			runs++
			<-finish
			return errStep
		}
		for range callers {
			go func() { results <- f.Do(context.Background(), step) }()
		}
		synctest.Wait()
		close(finish)
		for range callers {
			if err := <-results; !errors.Is(err, errStep) || runs != 1 {
				t.Errorf("got %v after %d runs", err, runs)
			}
		}
		if err := f.Do(t.Context(), step); !errors.Is(err, errStep) || runs != 2 {
			t.Errorf("a later call: got %v after %d runs", err, runs)
		}
	})
}

func TestRunOutlivesACancelledCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f flight.Flight
		ctx, cancel := context.WithCancel(t.Context())
		finish, waited := make(chan struct{}), make(chan struct{}, 1)
		err := f.Do(ctx, func() error {
			cancel()
			<-finish
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want %v", err, context.Canceled)
		}
		go func() {
			f.Wait()
			waited <- struct{}{}
		}()
		if synctest.Wait(); len(waited) != 0 {
			t.Error("Wait returned while the step was running")
		}
		close(finish)
		<-waited

		err = f.Do(ctx, func() error {
			t.Error("a caller that was already cancelled started a run")
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want %v", err, context.Canceled)
		}
	})
}
