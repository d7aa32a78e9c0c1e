package vfs

import (
	"math"
	"sync/atomic"
	"testing"
)

func TestOneMissingPageSpoilsOnlyTheRangesThatTouchIt(t *testing.T) {
	const pages = 3 * 64
	for _, missing := range []int64{0, 1, 63, 64, 100, 127, 128, pages - 1} {
		r := Residency{length: pages * PageBytes, windows: make([]atomic.Uint64, pages/64)}
		for i := range r.windows {
			r.windows[i].Store(math.MaxUint64)
		}
		r.windows[missing/64].And(^(1 << (missing % 64)))
		for first := range int64(pages) {
			for last := first; last <= pages; last++ {
				want := last < pages && (missing < first || missing > last)
				if got := r.Known(first*PageBytes, (last-first)*PageBytes+1); got != want {
					t.Fatalf("pages %d to %d, without %d: known is %t", first, last, missing, got)
				}
			}
		}
	}
}
