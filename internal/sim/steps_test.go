package sim

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid/internal/model"
	"github.com/braidlog/braid/internal/settings"
)

// TestCrashAtEveryStep crashes each slow operation before its first call to the disk, then before
// its second, and so on, by a kill and by power cuts, in both modes.
func TestCrashAtEveryStep(t *testing.T) {
	prepare := func(t *testing.T, s *Sim) {
		check(t, s.set("t", settings.CleanupPolicy, new(settings.Compact)))
		check(t, s.set("t", settings.DeleteRetentionMs, new(settings.Value(0))))
		check(t, s.set("t2", settings.RetentionBytes, new(settings.Value(200))))
		s.must(t, 4, "batch", "append", "checkpoint")
		s.must(t, 1, "delete", "batch", "append")
	}
	for _, name := range []string{"batch", "checkpoint", "merge", "rebuild", "reopen", "cleaner's round", "compact", "erase"} {
		for _, async := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/async=%v", name, async), func(t *testing.T) {
				t.Parallel()
				crashes := 0
				for step, struck := 1, true; struck; step++ {
					if testing.Short() && step%5 != 1 {
						continue
					}
					for _, powerCut := range []bool{false, true} {
						s := scripted(t, 3, async)
						prepare(t, s)
						s.faults.crashIn, s.faults.powerCut = step, powerCut
						for s.must(t, 1, name); name == "batch" && s.Crashes() == 0 && s.Operations < 25; {
							s.must(t, 1, name) // until segments have rolled
						}
						struck, crashes = s.Crashes() > 0, crashes+s.Crashes()
						s.disarm()
						s.must(t, 1, "erase", "reopen from the log alone")
					}
				}
				if crashes == 0 {
					t.Error("the operation never touched the disk")
				}
			})
		}
	}
}

// TestCrashInCreation cuts the power at each step of making a store in a new folder, and just after
// the first acknowledgement.
func TestCrashInCreation(t *testing.T) {
	for step, struck := 1, true; struck; step++ {
		for seed := range uint64(6) {
			s := New(seed, "", new(Counts))
			s.faults.crashIn, s.faults.powerCut = step, true
			check(t, s.explain(s.recover()))
			struck = s.faults.crashIn == 0 && step < 40
			s.disarm()
			s.must(t, 1, "append", "sync")
			s.crashNow()
			check(t, s.explain(s.recover()))
			if s.history.current().Diff(model.Empty()) == nil {
				t.Fatalf("seed %d, step %d: the store is empty", seed, step)
			}
			s.disarm()
			check(t, s.closeStore())
		}
	}
}
