package pace

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkRestsWhileTheLogGrowsAndUntilItIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var length int64
		var rested time.Duration
		p := New(WhileGrowing(func() int64 { return length }, 10), func(d time.Duration) { rested = d })
		for i, c := range []struct {
			growth       int64
			worked, want time.Duration
		}{
			{0, time.Millisecond, 0},
			{1, time.Millisecond / 2, 0},
			{0, time.Millisecond / 2, 3 * time.Millisecond},
			{0, time.Millisecond, 0},
			{1, time.Second, maxRest},
			{8, time.Millisecond, 0},
		} {
			rested = 0
			length += c.growth
			time.Sleep(c.worked)
			p.Count(stepsPerCheck)
			if rested != c.want {
				t.Errorf("slice %d: it has rested for %v, want %v", i, rested, c.want)
			}
		}
	})
}

func TestALongSortRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		numbers := rand.New(rand.NewPCG(1, 2)).Perm(1000)
		rests := 0
		p := New(func() bool { return true }, func(time.Duration) { rests++ })
		time.Sleep(workSlice)
		Sort(p, numbers)
		if sorted := slices.IsSorted(numbers); !sorted || rests != 1 {
			t.Errorf("sorted: %t, with %d rests; want true, with 1", sorted, rests)
		}
	})
}
