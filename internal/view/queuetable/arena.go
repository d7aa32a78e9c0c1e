package queuetable

import "math/bits"

// Small runs share chunks, which start small and double. A large one has a chunk of its own.
const (
	firstChunkBytes = 1 << 10
	chunkBytes      = 128 << 10
	largeRunBytes   = 4 << 10
)

// An Arena holds runs of bytes that grow, such as each queue's entries, without an allocation or a pointer for each.
// Bytes never change once written, so a reader may keep what Bytes has returned while the run grows.
type Arena struct {
	chunks [][]byte
	shared uint32 // the chunk that takes the next small run
	free   int    // bytes at its end
	used   int
}

// A Run is a place in an Arena. Its zero value is empty.
type Run struct {
	chunk, start uint32
	length       int
}

// Len returns the run's length in bytes.
func (r Run) Len() int { return r.length }

// Bytes returns a run's bytes.
func (a *Arena) Bytes(r Run) []byte {
	if r.length == 0 {
		return nil
	}
	return a.chunks[r.chunk][r.start:][:r.length:r.length]
}

// capacityOf returns the room that a growing run has, which is a power of two.
func capacityOf(length int) int { return 1 << bits.Len(uint(length-1)) }

// Extend lengthens a run, and returns the new bytes.
func (a *Arena) Extend(r *Run, n int) []byte {
	before := r.length
	if before == 0 || before+n > capacityOf(before) {
		a.move(r, capacityOf(before+n))
	}
	r.length = before + n
	return a.chunks[r.chunk][int(r.start)+before:][:n]
}

// move gives a run more room.
func (a *Arena) move(r *Run, capacity int) {
	old := a.Bytes(*r)
	if r.length > largeRunBytes {
		a.chunks[r.chunk] = make([]byte, capacity)
	} else {
		*r = a.allocate(capacity)
	}
	copy(a.chunks[r.chunk][r.start:], old)
}

// allocate returns a run of just so many bytes.
func (a *Arena) allocate(n int) Run {
	a.used += n
	if n > largeRunBytes {
		a.chunks = append(a.chunks, make([]byte, n))
		return Run{chunk: uint32(len(a.chunks) - 1), length: n}
	}
	if n > a.free {
		a.free = max(min(2*a.used, chunkBytes), firstChunkBytes)
		a.shared = uint32(len(a.chunks))
		a.chunks = append(a.chunks, make([]byte, a.free))
	}
	start := uint32(len(a.chunks[a.shared]) - a.free)
	a.free -= n
	return Run{a.shared, start, n}
}
