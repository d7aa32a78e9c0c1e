package retired

import (
	"encoding/binary"
	"testing"
)

// A countedRun counts the entries that are read.
type countedRun struct {
	list
	reads int
}

func (r *countedRun) at(index int64) (entry, error) {
	r.reads++
	return r.list.at(index)
}

func TestASearchAmongUnevenDigestsTakesFewSteps(t *testing.T) {
	const bits = 12
	entries := make(list, 1<<bits)
	for i := range entries {
		binary.BigEndian.PutUint32(entries[i].digest[digestBytes-4:], uint32(i))
		entries[i].value = int64(i) + 1
	}
	for _, want := range entries {
		r := &countedRun{list: entries}
		if got, err := search(r, want.digest); got != want.value || err != nil || r.reads > 2*bits {
			t.Fatalf("got %d, %v in %d reads, want %d", got, err, r.reads, want.value)
		}
	}
}
