package commitlog

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// Whatever the short way accepts, the long way has to read alike, also with a byte changed or cut short.
func TestPlainDecodingAgreesWithTheGeneral(t *testing.T) {
	agree := func(f frame) bool {
		var short, long Record
		short.Key, short.OwnTime, short.Compressed, short.Tag = []byte("stale"), true, true, "stale"
		if !short.decodePlain(f, Origin, naming{lends: len(f)%2 == 0}) {
			return false
		}
		if err := long.decodeAny(f, Origin, naming{}); err != nil || describe(&short) != describe(&long) || short.Compressed {
			t.Fatalf("%x: got %s, want %s (%v)", f, describe(&short), describe(&long), err)
		}
		return true
	}
	times := []*Time{nil, {Sec: 1}, {Sec: 1, Nsec: 1}, {Sec: -1}}
	keys := [][]byte{nil, {}, []byte("k"), []byte(strings.Repeat("k", 128))}
	for _, offset := range []Offset{0, 300, 1 << 55, math.MaxInt64 - 1} {
		for i := range 6 * len(times) * len(keys) {
			r := message(strings.Repeat("b", i%2))
			r.Offset, r.Key, r.Tag = offset, keys[i/6%len(keys)], strings.Repeat("t", i%3*64)
			if own := times[i/6/len(keys)]; own != nil {
				r.Time, r.OwnTime = *own, true
			}
			r.Location = Location{Origin, uint32(r.EncodedBytes())}
			f := make(frame, r.Size)
			r.encode(f, 0, Origin, true)
			if got, want := agree(f), offset <= 1<<55 && len(r.Key) < 128 && len(r.Tag) < 128; got != want {
				t.Errorf("%s: taken for plain: %t", describe(&r), got)
			}
			for at := range min(len(f), 64) {
				agree(f[:at])
				for _, mask := range []byte{1, 2, 0x20, 0x80, 0xff} {
					changed := slices.Clone(f)
					changed[at] ^= mask
					agree(changed)
				}
			}
		}
	}
}
