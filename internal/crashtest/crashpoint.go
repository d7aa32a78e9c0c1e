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
// operations acknowledged.
type crashPoint struct {
	phase      phase
	operations int
	delay      time.Duration
}

func drawCrashPoint(rng *rand.Rand, mayClose bool) crashPoint {
	switch n := rng.IntN(8); {
	case n == 0:
		return crashPoint{phase: opening, delay: drawDelay(rng, 30*time.Millisecond)}
	case n <= 3 && mayClose:
		return crashPoint{closing, rng.IntN(maxOperations/writers) * writers, drawDelay(rng, 30*time.Millisecond)}
	}
	return crashPoint{writing, rng.IntN(maxOperations), drawDelay(rng, 2*time.Millisecond)}
}

// drawDelay spreads delays evenly over the two orders of magnitude below a limit, since the step
// that they aim at takes longer or shorter with the disk and with the state of the store.
func drawDelay(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(float64(limit) / math.Pow(100, rng.Float64()))
}

// quota returns how many operations each writer is to do before the session closes the store.
func (p crashPoint) quota() int {
	if p.phase == closing {
		return p.operations / writers
	}
	return math.MaxInt
}

func (p crashPoint) reached(j *journal) bool {
	return j.phase >= p.phase && j.operations() >= p.operations
}

// wait spins out a delay that is too short for a timer.
func (p crashPoint) wait() {
	if p.delay >= time.Millisecond {
		time.Sleep(p.delay)
		return
	}
	for start := time.Now(); time.Since(start) < p.delay; {
		runtime.Gosched()
	}
}
