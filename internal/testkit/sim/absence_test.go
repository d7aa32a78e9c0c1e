package sim

import "testing"

// TestMirrorsComeBackAfterAMonth keeps two devices of one user away from a store that changes, is cleaned and loses its
// views. One comes back after 29 days, and has to be told everything. The other comes back after 31, and may be reset.
func TestMirrorsComeBackAfterAMonth(t *testing.T) {
	resets := 0
	for seed := range uint64(8) {
		s := scripted(t, seed, seed%2 == 0)
		s.expires = true
		s.mirrors = []*mirror{newMirror("g", "t"), newMirror("g", "t")}
		change := func() {
			s.must(t, 10, "move a cursor", "move a cursor", "move a cursor", "batch", "write with deletions")
			s.must(t, 1, "compact")
		}
		change()
		for _, m := range s.mirrors {
			check(t, s.explain(s.sync(m, mostPages)))
		}
		change()
		for i, days := range []int64{29, 2} {
			s.clock.Add(days * int64(day))
			s.must(t, 1, "compact", "reopen from the log alone")
			s.disarm()
			check(t, s.explain(s.sync(s.mirrors[i], mostPages)))
		}
		resets += s.Resets
	}
	if resets == 0 {
		t.Error("no mirror has missed a leave that the store has forgotten")
	}
}
