package retired

import (
	"encoding/binary"
	"math"
)

// find returns a digest's value, or zero. Every query of any queue comes here, so unchecked bytes steer the search. It
// has compared the two entries between which it ends, so checking those proves its answer.
func (a *array) find(d Digest) (int64, error) {
	width := a.entryBytes()
	index := search(a.len(), d, func(i int64) Digest { return Digest(a.entries.Peek(i*width, digestBytes)) })
	from, to := max(index-1, 0), min(index+1, a.len())
	b, err := a.entries.Read(from*width, (to-from)*width)
	if err != nil || index == to {
		return 0, err
	}
	e, err := a.decode(b[(index-from)*width:])
	if err != nil || e.digest != d {
		return 0, err
	}
	return e.value, nil
}

// maxInterpolations is more steps than evenly spread digests need. An import may bring any others, among which
// interpolation can take a step for each entry, so a search goes on by bisection.
const maxInterpolations = 8

// search returns the index of the first of so many sorted digests that is not below d, or their count.
func search(count int64, d Digest, at func(index int64) Digest) int64 {
	// The digests from..to-1 are yet to be compared. Their ranks lie in low..high.
	from, to := int64(0), count
	low, high := int64(0), int64(math.MaxUint32)
	for step := 0; from < to; step++ {
		share := 0.5
		if step < maxInterpolations {
			share = float64(d.rank()-low) / float64(high-low+1)
		}
		guess := min(from+int64(share*float64(to-from)), to-1)
		switch other := at(guess); other.compare(d) {
		case -1:
			from = guess + 1
			low = other.rank()
		case +1:
			to = guess
			high = other.rank()
		default:
			return guess
		}
	}
	return from
}

// rank returns the start of the digest as a number.
func (d Digest) rank() int64 { return int64(binary.BigEndian.Uint32(d[:])) }
