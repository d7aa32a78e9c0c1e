package chat

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerDoubling makes a percentile good to about 2%.
const bucketsPerDoubling = 32

// A histogram counts latencies. It is safe for concurrent use.
type histogram [64 * bucketsPerDoubling]atomic.Int64

func (h *histogram) add(d time.Duration) {
	h[int(math.Log2(float64(max(d, 1)))*bucketsPerDoubling)].Add(1)
}

// Latency describes how long some calls took from when they were due.
type Latency struct {
	Calls             int64
	Median, P99, P999 time.Duration
}

func (h *histogram) summary() (l Latency) {
	for i := range h {
		l.Calls += h[i].Load()
	}
	l.Median = h.reaching(0.5 * float64(l.Calls))
	l.P99 = h.reaching(0.99 * float64(l.Calls))
	l.P999 = h.reaching(0.999 * float64(l.Calls))
	return l
}

// reaching returns the end of the first bucket by which there are so many calls.
func (h *histogram) reaching(calls float64) time.Duration {
	var seen int64
	for i := range h {
		seen += h[i].Load()
		if seen > 0 && float64(seen) >= calls {
			return time.Duration(math.Exp2(float64(i+1) / bucketsPerDoubling))
		}
	}
	return 0
}
