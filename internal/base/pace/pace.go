// Package pace makes background work rest, so that it leaves most of a processor and of the disk to the application.
//
// Go's scheduler has no priorities. A loop that never blocks keeps its processor for 10 ms at a time, and on a small
// machine the calls that wait for it are the slowest of all.
package pace

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Work goes on for about workSlice, and then rests restFactor times as long, but at most maxRest.
	workSlice  = time.Millisecond
	restFactor = 3
	maxRest    = 100 * time.Millisecond

	// A step is the work on one record or one entry. The clock is read once in stepsPerCheck.
	stepsPerCheck = 256
)

// A Pacer paces the work of one goroutine. A nil Pacer never rests.
type Pacer struct {
	busy  func() bool
	sleep func(time.Duration)

	steps    int
	restedAt time.Time
}

// New returns a Pacer that calls busy after each slice of work, and rests by calling sleep if that reports true.
func New(busy func() bool, sleep func(time.Duration)) *Pacer {
	return &Pacer{busy: busy, sleep: sleep, restedAt: time.Now()}
}

// Count adds steps of work, and rests if that is due.
func (p *Pacer) Count(steps int) {
	if p == nil {
		return
	}
	p.steps += steps
	if p.steps >= stepsPerCheck {
		p.rest()
	}
}

func (p *Pacer) rest() {
	p.steps = 0
	worked := time.Since(p.restedAt)
	if worked < workSlice {
		return
	}
	if p.busy() {
		p.sleep(min(restFactor*worked, maxRest))
	}
	p.restedAt = time.Now()
}

// Sort sorts a slice in ascending order, and counts each comparison as a step.
func Sort[E cmp.Ordered](p *Pacer, s []E) {
	if p == nil {
		slices.Sort(s)
		return
	}
	slices.SortFunc(s, func(a, b E) int {
		p.Count(1)
		return cmp.Compare(a, b)
	})
}

// WhileGrowing returns a busy function that reports whether a length, such as the log's, has grown since its last call.
// Once that has grown by lead in all, the work is too far behind to rest, and it reports false for good.
func WhileGrowing[T ~int64](length func() T, lead T) func() bool {
	first := length()
	last := first
	return func() bool {
		before := last
		last = length()
		return last != before && last-first < lead
	}
}
