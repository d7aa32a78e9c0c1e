package chat

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	clients = 64
	// LatencyLimit is what no more than one call in slowOneIn may take, if a store is to sustain a rate. Its follower
	// must also end no more than followerLimit behind.
	LatencyLimit  = 10 * time.Millisecond
	slowOneIn     = 100
	followerLimit = time.Second
	// followerTimeout is when a follower counts as having lost messages.
	followerTimeout = time.Minute
	// mostWaiting calls can wait for a client. Later ones wait to be drawn, and still count from when they were due.
	mostWaiting = 1 << 12
)

// A session is an open store with its follower.
type session struct {
	*world
	store    Store
	follower *follower
}

// An offer is a run of calls.
type offer struct {
	// rate is the calls that fall due each second, at random times and whether or not the store keeps up. With zero,
	// each client makes its next call as soon as it can.
	rate     float64
	duration time.Duration
	// givesUp ends the run as soon as too many calls have been slow for the store to sustain it.
	givesUp bool
}

// A Run is the outcome of an offer.
type Run struct {
	Rate      float64 // of the calls that were made
	All       Latency
	ByKind    [len(Kinds)]Latency
	Sustained bool
}

// A tally is what the clients of one offer have counted so far.
type tally struct {
	all    histogram
	byKind [len(Kinds)]histogram
	slow   atomic.Int64
}

// offer makes a run of calls, and waits for the follower.
func (s *session) offer(o offer) (Run, error) {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	waiting := mostWaiting
	if o.rate == 0 {
		waiting = clients
	}
	calls := make(chan call, waiting)
	t := new(tally)
	var abandoned atomic.Bool
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			c := client{world: s.world, store: s.store}
			for call := range calls {
				if ctx.Err() != nil || abandoned.Load() {
					continue
				}
				latency, err := c.do(&call)
				if err != nil {
					stop(err)
					continue
				}
				t.add(call.kind, latency)
				if o.givesUp && float64(t.slow.Load()) > o.rate*o.duration.Seconds()/slowOneIn {
					abandoned.Store(true)
				}
			}
		})
	}
	start := time.Now()
	s.dispatch(o, calls, func() bool { return ctx.Err() == nil && !abandoned.Load() })
	running.Wait()
	elapsed := time.Since(start)
	if err := context.Cause(ctx); err != nil {
		return Run{}, err
	}
	behind, err := s.follower.catchUp(followerTimeout)
	if err != nil {
		return Run{}, err
	}
	run := t.summary(elapsed)
	run.Sustained = !abandoned.Load() && t.slow.Load()*slowOneIn <= run.All.Calls && behind <= followerLimit
	return run, nil
}

// dispatch sends each call of an offer when it is due, for as long as goesOn says so, and then closes the channel.
func (s *session) dispatch(o offer, calls chan<- call, goesOn func() bool) {
	defer close(calls)
	due := time.Now()
	end := due.Add(o.duration)
	for due.Before(end) && goesOn() {
		c := s.nextCall()
		c.due = due
		time.Sleep(time.Until(due))
		calls <- c
		if o.rate == 0 {
			due = time.Now()
		} else {
			due = due.Add(time.Duration(s.random.ExpFloat64() / o.rate * float64(time.Second)))
		}
	}
}

func (t *tally) add(kind int, latency time.Duration) {
	t.all.add(latency)
	t.byKind[kind].add(latency)
	if latency >= LatencyLimit {
		t.slow.Add(1)
	}
}

func (t *tally) summary(elapsed time.Duration) Run {
	run := Run{All: t.all.summary()}
	run.Rate = float64(run.All.Calls) / elapsed.Seconds()
	for i := range t.byKind {
		run.ByKind[i] = t.byKind[i].summary()
	}
	return run
}
