package chat

import (
	"context"
	"sync"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// The two runs that come before the search each take this fraction of its duration.
const firstRunsFraction = 3

// measure makes all the runs of a turn. The first also fills the store's caches.
func (s *session) measure(o *Orders) (r Result, err error) {
	stopWatching := watchHeap(&r.PeakHeapBytes)
	defer stopWatching()
	stolenPercent := watchStolenCPU()
	r.MostRate, err = s.mostRate(o)
	if err != nil {
		return r, err
	}
	if o.Rate > 0 {
		err = s.tryOrderedRate(o, &r)
	} else {
		err = s.search(o, &r)
	}
	if err != nil {
		return r, err
	}
	r.StolenPercent = stolenPercent()
	r.OwedBytes, err = s.store.Owed()
	return r, err
}

func (s *session) search(o *Orders, r *Result) (err error) {
	if err := s.measureCosts(o, offer{rate: SharedRate, duration: o.Duration / firstRunsFraction}, r); err != nil {
		return err
	}
	r.HighestRate, err = highestRate(r.MostRate, o.Duration, func(o offer) (bool, error) {
		run, err := s.offer(o)
		return run.Sustained, err
	})
	return err
}

func (s *session) tryOrderedRate(o *Orders, r *Result) error {
	err := profiled(o.Profile, func() error { return s.measureCosts(o, offer{rate: o.Rate, duration: o.Duration}, r) })
	if r.Shared.Sustained {
		r.HighestRate = o.Rate
	}
	return err
}

// mostRate returns how many calls a second the store makes if no client waits, once it has warmed up in the same way.
func (s *session) mostRate(o *Orders) (float64, error) {
	unpaced := offer{duration: o.Duration / firstRunsFraction / 2}
	if _, err := s.offer(unpaced); err != nil {
		return 0, err
	}
	profile := o.Profile
	if o.Rate > 0 {
		profile = ""
	}
	var run Run
	err := profiled(profile, func() (err error) {
		run, err = s.offer(unpaced)
		return err
	})
	return run.Rate, err
}

// profiled calls fn, and saves its CPU profile in a file unless the path is empty.
func profiled(path string, fn func() error) error {
	if path == "" {
		return fn()
	}
	var profiler harness.Profiler
	if _, err := profiler.Time(fn); err != nil {
		return err
	}
	return profiler.Save(path)
}

// measureCosts makes the run whose latencies and costs are reported.
func (s *session) measureCosts(o *Orders, paced offer, r *Result) (err error) {
	cpuBefore, _ := machine.ProcessCPU()
	before, _ := machine.DeviceCounts(o.Dir)
	r.Shared, err = s.offer(paced)
	cpuAfter, cpuKnown := machine.ProcessCPU()
	after, known := machine.DeviceCounts(o.Dir)
	perCall := func(total int64, known bool) float64 {
		if !known || r.Shared.All.Calls == 0 {
			return -1
		}
		return float64(total) / float64(r.Shared.All.Calls)
	}
	r.CPUMicros = perCall((cpuAfter - cpuBefore).Microseconds(), cpuKnown)
	r.DeviceReads = perCall(after.Reads-before.Reads, known)
	r.DeviceReadBytes = perCall(after.ReadBytes-before.ReadBytes, known)
	r.DeviceWriteBytes = perCall(after.WriteBytes-before.WriteBytes, known)
	return err
}

// watchStolenCPU returns a function that tells how much of the time from now on a hypervisor has taken.
func watchStolenCPU() (percent func() float64) {
	start := time.Now()
	before, _ := machine.StolenCPU()
	return func() float64 {
		after, known := machine.StolenCPU()
		if !known {
			return -1
		}
		return 100 * float64(after-before) / float64(time.Since(start))
	}
}

// watchHeap keeps peak at the most anonymous memory that the process has had, until stop is called.
func watchHeap(peak *int64) (stop func()) {
	const interval = 200 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	*peak = -1
	running.Go(func() {
		for ctx.Err() == nil {
			if bytes, known := machine.AnonymousBytes(); known {
				*peak = max(*peak, bytes)
			}
			select {
			case <-ctx.Done():
			case <-time.After(interval):
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
