package retired

import (
	"encoding/binary"
	"testing"
)

func TestASearchAmongUnevenDigestsTakesFewSteps(t *testing.T) {
	const bits = 12
	digests := make([]Digest, 1<<bits)
	for i := range digests {
		binary.BigEndian.PutUint32(digests[i][digestBytes-4:], uint32(i))
	}
	for want, d := range digests {
		reads := 0
		got := search(int64(len(digests)), d, func(i int64) Digest {
			reads++
			return digests[i]
		})
		if got != int64(want) || reads > 2*bits {
			t.Fatalf("got %d in %d reads, want %d", got, reads, want)
		}
	}
}
