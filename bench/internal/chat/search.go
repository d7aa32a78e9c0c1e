package chat

import (
	"math"
	"sort"
	"time"
)

const (
	// LowestRate is the first of the rates that are offered. They double in stepsPerDoubling steps.
	LowestRate       = 250
	stepsPerDoubling = 8
	// SharedRate is where the latencies and the costs of all stores are compared.
	SharedRate = 1000
)

func rateOf(step int) float64 {
	return math.Round(LowestRate * math.Exp2(float64(step)/stepsPerDoubling))
}

// highestRate returns the highest rate that a store sustains for a duration, or zero if there is none. The store has
// made most calls a second when no client waited.
//
// Short runs bisect the rates for a guess, but may miss the store's background work. So runs of the whole duration
// then go out from the guess in strides that double, until one has succeeded and one has failed, and bisect the rest.
func highestRate(most float64, duration time.Duration, sustains func(offer) (bool, error)) (float64, error) {
	const shortRunsPerRun = 15
	const headroom = 1.5 // A store may have sped up since, as its caches have filled.
	steps := 1
	for rateOf(steps) <= headroom*most {
		steps++
	}
	var failure error
	try := func(step int, d time.Duration) (ok bool) {
		if failure == nil {
			ok, failure = sustains(offer{rate: rateOf(step), duration: d, givesUp: true})
		}
		return ok && failure == nil
	}
	// One hiccup of the machine fails a short run, so that gets a second try.
	short := duration / shortRunsPerRun
	failsTwice := func(step int) bool {
		if try(step, short) {
			return false
		}
		return !try(step, short)
	}
	step := max(sort.Search(steps, failsTwice)-1, 0)
	sustained, failed := -1, steps
	for stride := 2; failed-sustained > 1; stride *= 2 {
		if try(step, duration) {
			sustained = step
			step += stride
		} else {
			failed = step
			step -= stride
		}
		if step <= sustained || step >= failed {
			step = (sustained + failed) / 2
		}
	}
	if sustained < 0 {
		return 0, failure
	}
	return rateOf(sustained), failure
}
