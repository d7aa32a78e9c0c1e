package crashtest

import (
	"math"
	"math/rand/v2"
	"runtime"
	"time"
)

// maxOperations bounds where a crash is aimed, and so the cost of a round.
const maxOperations = 400

// A crashPoint is when to end a session: a delay after it has reached a phase, with so many
// operations and chores acknowledged.
type crashPoint struct {
	phase      phase
	operations int
	chores     int
	delay      time.Duration
	sign       func(leftovers) bool // unless nil, cuts the delay short once the commit log shows it
}

func drawCrashPoint(rng *rand.Rand, tidy bool) crashPoint {
	const swapTimeout = 100 * time.Millisecond
	cleaning := (1+rng.IntN(2))*lapChores - 1 // chores before a Compact or an Erase
	switch n := rng.IntN(8); {
	case n == 0:
		return crashPoint{phase: opening, delay: drawDelay(rng, 30*time.Millisecond)}
	case n > 5 || !tidy:
		return crashPoint{phase: writing, operations: rng.IntN(maxOperations), delay: drawDelay(rng, 2*time.Millisecond)}
	case n == 1:
		operations := rng.IntN(maxOperations/writers) * writers
		return crashPoint{
			phase: closing, operations: operations, chores: cleaning + 1, delay: drawDelay(rng, 30*time.Millisecond),
		}
	case n == 2:
		return crashPoint{phase: writing, chores: cleaning, delay: swapTimeout, sign: func(l leftovers) bool {
			return l.unfinished
		}}
	case n == 3:
		return crashPoint{phase: writing, chores: cleaning, delay: swapTimeout, sign: func(l leftovers) bool {
			return l.replaced
		}}
	}
	return crashPoint{phase: writing, chores: cleaning, delay: drawDelay(rng, 100*time.Millisecond)}
}

// drawDelay spreads delays evenly over the two orders of magnitude below a limit, since the step
// that they aim at takes longer or shorter with the disk and with the state of the store.
func drawDelay(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(float64(limit) / math.Pow(100, rng.Float64()))
}

// quotas returns how many operations each writer is to do, and how many chores the churner, before
// the session closes the store.
func (p crashPoint) quotas(tidy bool) (operations, chores int) {
	switch {
	case !tidy:
		return math.MaxInt, 0
	case p.phase == closing:
		return p.operations / writers, p.chores
	case p.chores > 0: // which is slow to reach, and all that is written meanwhile has to be audited
		return p.chores, math.MaxInt
	}
	return math.MaxInt, math.MaxInt
}

func (p crashPoint) reached(j *journal) bool {
	return j.phase >= p.phase && j.operations() >= p.operations && j.acked[churner] >= p.chores
}

// wait spins if it has to look for a sign, or if the delay is too short for a timer.
func (p crashPoint) wait(storeDir string) {
	if p.delay >= time.Millisecond && p.sign == nil {
		time.Sleep(p.delay)
		return
	}
	for start := time.Now(); time.Since(start) < p.delay; runtime.Gosched() {
		if p.sign != nil && p.sign(surveyLog(storeDir)) {
			return
		}
	}
}
