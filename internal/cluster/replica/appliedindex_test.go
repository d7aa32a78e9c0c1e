package replica

import "testing"

func TestAppliedIndex(t *testing.T) {
	for p, want := range map[AppliedIndex]uint64{0: 0, indexWithin(1, 1): 0, indexThrough(1): 1, indexWithin(8, EntryCommands-1): 7, indexThrough(1 << 50): 1 << 50} {
		if got := p.Index(); got != want {
			t.Errorf("%#x holds the whole of entry %d, want %d", p, got, want)
		}
	}
}
