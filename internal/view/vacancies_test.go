package view_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braidlog/braid/internal/view"
)

func TestVacanciesNeverSkipAKeyThatIsAlive(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		keys, alive := make([]string, 1000), map[string]bool{}
		for i := range keys {
			keys[i] = fmt.Sprintf("%04d", i)
		}
		var v view.Vacancies
		anyKey := func() string { return keys[random.IntN(len(keys))] }
		occupy := func() {
			key := anyKey()
			alive[key] = true
			v.Occupy(key)
		}
		listing := view.Listing{
			Page: func(from string, limit int) (page []string, next string, _ error) {
				if random.IntN(20) == 0 { // in the middle of a search
					occupy()
				}
				i, _ := slices.BinarySearch(keys, from)
				if i+limit >= len(keys) {
					return keys[i:], "", nil
				}
				return keys[i : i+limit], keys[i+limit], nil
			},
			Alive: func(key string) (bool, error) { return alive[key], nil },
		}
		skips := 0
		for range 100 {
			if random.IntN(10) == 0 {
				clear(alive)
			}
			occupy()
			if _, err := v.Search(listing, anyKey()); err != nil {
				t.Fatal(err)
			}
			for key := range alive {
				if to := v.Skip(key); to != key {
					t.Fatalf("seed %d: %s is alive, and skipped for %s", seed, key, to)
				}
			}
			if key := anyKey(); v.Skip(key) != key {
				skips++
			}
		}
		if skips < 20 {
			t.Errorf("seed %d: only %d keys are skipped", seed, skips)
		}
	}
}
