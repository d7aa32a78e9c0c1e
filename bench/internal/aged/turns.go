package aged

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/report"
)

const (
	// A call has a turn in each store for every unitsPerTurn units of the smaller, so that its writes and deletions
	// change only a small part of that.
	unitsPerTurn       = 30
	minTurns, maxTurns = 3, 31
	turnTime           = 5 * time.Millisecond
	// callTime ends the turns of a slow call early.
	callTime = 2 * time.Second
	// The first call after Open is timed once for every turnsPerOpening turns.
	turnsPerOpening = 10
	// readsPerTurn is how often each read of the warm-up is made, for each turn that follows.
	readsPerTurn = 50
)

// A call is one use of a public function or method.
type call struct {
	method string // as go doc names it
	detail string
	// do makes the call once, on the store's stopwatch, and checks the answer.
	do func(*store) error
	// perTurn bounds the calls in a turn, if they change the store. Zero is as many as fit.
	perTurn int
	// grows is why the call costs more in a larger store. If it is empty, the call is held to the target.
	grows string
	// prepare, if set, runs once in each store before the call is timed.
	prepare func(*store) error
}

func (c call) name() string {
	if c.detail == "" {
		return Name + "/" + c.method
	}
	return Name + "/" + c.method + ": " + c.detail
}

// A stopwatch adds up the time of calls, without what it takes to choose their arguments and check their answers.
type stopwatch struct {
	spent time.Duration
	calls int
	// labels, if set, mark the timed parts in a profile.
	labels context.Context
}

func (s *store) time(call func() error) error {
	if s.watch.labels != nil {
		pprof.SetGoroutineLabels(s.watch.labels)
		defer pprof.SetGoroutineLabels(ctx)
	}
	start := time.Now()
	err := call()
	s.watch.spent += time.Since(start)
	s.watch.calls++
	return err
}

// timed is store.time for a call that has a result.
func timed[T any](s *store, call func() (T, error)) (result T, err error) {
	err = s.time(func() error {
		result, err = call()
		return err
	})
	return result, err
}

// untimed runs actions that only prepare for a call, or clear up after it.
func (s *store) untimed(actions func() error) error {
	watch := s.watch
	s.watch.labels = nil
	err := actions()
	s.watch = watch
	return err
}

// A timing has the seconds that a call takes in the smaller store and in the larger.
type timing struct {
	call
	steady [2]float64
	first  [2]float64 // of the first call after Open, or zero
	// keeps is the share of its rate that the call keeps in the larger store: the median over pairs of turns.
	keeps float64
}

// timeCall times a call in both stores. They take short turns, so that a machine whose speed drifts treats them alike.
func timeCall(c call, pair [2]*store) (timing, error) {
	t := timing{call: c}
	for _, s := range pair {
		if err := s.getReady(c); err != nil {
			return t, err
		}
	}
	runtime.GC()
	turns, atLeast := min(max(pair[0].Units/unitsPerTurn, minTurns), maxTurns), 1
	if c.grows == "" {
		atLeast = minTurns
		firsts, err := alternate(pair, 1, turns/turnsPerOpening, func(s *store) (float64, error) {
			if err := s.reopen(); err != nil {
				return 0, err
			}
			return s.takeTurn(c, 1)
		})
		if err != nil {
			return t, err
		}
		t.first = [2]float64{firsts[0].Median(), firsts[1].Median()}
		if err := errors.Join(pair[0].warmUp(readsPerTurn*turns), pair[1].warmUp(readsPerTurn*turns)); err != nil {
			return t, err
		}
	}
	samples, err := alternate(pair, atLeast, turns, func(s *store) (float64, error) { return s.takeTurn(c, c.perTurn) })
	if err != nil {
		return t, err
	}
	var shares report.Samples
	for i := range samples[0] {
		shares = append(shares, samples[0][i]/samples[1][i])
	}
	t.steady = [2]float64{samples[0].Median(), samples[1].Median()}
	t.keeps = shares.Median()
	return t, nil
}

// getReady opens the store anew, so that no call gains or loses by what the one before has left in memory. It
// reads the files first, since the kernel may have dropped the pages of a store that was idle.
func (s *store) getReady(c call) error {
	if err := errors.Join(s.close(), machine.ReadPages(s.dir), s.open()); err != nil {
		return err
	}
	s.takeCensus()
	if c.prepare == nil {
		return nil
	}
	return s.untimed(func() error { return c.prepare(s) })
}

// warmUp makes some reads of random rooms, as many in either store. Without them, the few calls that a deletion has in
// its turns would all be among the first after Open, which wait for the files' pages to be mapped.
func (s *store) warmUp(times int) error {
	return s.untimed(func() error {
		for range times {
			if err := errors.Join(lookUpKey(s, aRoom), describeCursor(s)); err != nil {
				return fmt.Errorf("warm up: %w", err)
			}
		}
		return nil
	})
}

// alternate gives each store some turns, and a different one starts each time.
func alternate(
	pair [2]*store, atLeast, atMost int, turn func(*store) (float64, error),
) (samples [2]report.Samples, _ error) {
	start := time.Now()
	for n := 0; n < atLeast || n < atMost && time.Since(start) < callTime; n++ {
		for _, i := range []int{n % 2, 1 - n%2} {
			seconds, err := turn(pair[i])
			if err != nil {
				return samples, err
			}
			samples[i] = append(samples[i], seconds)
		}
	}
	return samples, nil
}

// takeTurn makes a call so many times, or with zero for turnTime, and returns its mean time in seconds.
func (s *store) takeTurn(c call, times int) (float64, error) {
	s.watch = stopwatch{labels: pprof.WithLabels(ctx, pprof.Labels("call", fmt.Sprintf("%s in %d", c.name(), s.Units)))}
	start := time.Now()
	for n := 1; ; n++ {
		if err := c.do(s); err != nil {
			return 0, err
		}
		if n == times || times == 0 && time.Since(start) >= turnTime {
			return s.watch.spent.Seconds() / float64(s.watch.calls), nil
		}
	}
}
