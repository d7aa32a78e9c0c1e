package commitlog

import (
	"bytes"
	"errors"
)

// sampleBodyBytes is about how much a part's symbols are trained on.
const sampleBodyBytes = 384 << 10

// A bodySample is some of the bodies of a part's records. Symbols that are trained on it hold nothing of a message that
// is in another file, or in none.
type bodySample struct {
	bodies   [][]byte
	allBytes int64 // about what all the part's bodies take, as far as symbols may shorten them
}

// sampleOf reads a source to its end, closes it, and returns bodies from all over it.
func sampleOf(records source) (_ *bodySample, err error) {
	defer func() { err = errors.Join(err, records.close()) }()
	s := new(bodySample)
	stride, seen, taken := 1, 0, 0
	for {
		_, r, err := records.next()
		if r == nil {
			return s, err
		}
		if !codable(r) {
			continue
		}
		s.allBytes += int64(len(r.Body))
		if seen%stride == 0 {
			s.bodies = append(s.bodies, bytes.Clone(r.Body))
			taken += len(r.Body)
		}
		seen++
		if taken > 2*sampleBodyBytes {
			taken = s.halve()
			stride *= 2
		}
	}
}

// halve drops every other body, and returns the size of the rest.
func (s *bodySample) halve() (bytes int) {
	n := (len(s.bodies) + 1) / 2
	for i := range n {
		s.bodies[i] = s.bodies[2*i]
		bytes += len(s.bodies[i])
	}
	s.bodies = s.bodies[:n]
	return bytes
}
