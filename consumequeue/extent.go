package consumequeue

import (
	"log/slog"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// An extent is a queue's entries in one layer, by ascending offset and position:
//
//	| entry ... | jump ... | first offset u64 | next offset u64 | jumps u32 |
//
//	entry: | position u64 | size, 25 bits | tag hash, 15 bits |
//	jump:  | offset u64 | index of its entry u32 |
//
// Offsets count up from the first, so finding an entry is arithmetic. Where they skip, a jump says
// where the count resumes; the jumps are sorted, and searched by bisection.
const (
	entryBytes   = 13
	sizeBits     = 25
	tagBits      = 15
	jumpBytes    = 12
	trailerBytes = 20
)

type extent struct {
	entries, jumps view.Section
	first          commitlog.Offset // of the first entry
	next           commitlog.Offset // the queue's next offset as of this layer
}

// A tail is an extent that is still growing in memory.
type tail struct {
	entries, jumps []byte
	first, next    commitlog.Offset
	expected       commitlog.Offset // of an entry that would need no jump
}

func appendJump(jumps []byte, offset commitlog.Offset, index int64) []byte {
	return le.AppendUint32(le.AppendUint64(jumps, uint64(offset)), uint32(index))
}

func (t *tail) add(offset commitlog.Offset, at commitlog.Location, tag tagHash, keyIsDedupeKey bool) {
	switch {
	case len(t.entries) == 0:
		t.first = offset
		t.entries = make([]byte, 0, entryBytes)
	case offset != t.expected:
		t.jumps = appendJump(t.jumps, offset, int64(len(t.entries)/entryBytes))
	}
	if n := len(t.entries); n > cap(t.entries)-entryBytes { // faster than append grows, while that is cheap
		t.entries = slices.Grow(t.entries, max(min(3*n, 1024), n))
	}
	rest := uint64(tag)<<sizeBits | uint64(at.Size)
	if keyIsDedupeKey {
		at.Position |= math.MinInt64
	}
	t.entries = append(le.AppendUint32(le.AppendUint64(t.entries, uint64(at.Position)), uint32(rest)), byte(rest>>32))
	t.next = offset + 1
	t.expected = offset + 1
}

// endsAfter reports whether the tail has an entry past a position.
func (t *tail) endsAfter(p commitlog.Position) bool {
	return len(t.entries) > 0 && locationOf(t.entries[len(t.entries)-entryBytes:]).Position > p
}

func (t *tail) extent() extent {
	return extent{view.InMemory(t.entries), view.InMemory(t.jumps), t.first, t.next}
}

func encodeTail(w *view.Writer, t *tail) {
	w.Put(t.entries)
	t.putTrailer(w)
}

// putTrailer writes all that follows the entries.
func (t *tail) putTrailer(w *view.Writer) {
	w.Put(t.jumps)
	w.PutUint64(uint64(t.first))
	w.PutUint64(uint64(t.next))
	w.PutUint32(uint32(len(t.jumps) / jumpBytes))
}

func openExtent(value view.Section) (e extent, err error) {
	rest, trailer, err := value.CutTail(trailerBytes)
	if err != nil {
		return extent{}, err
	}
	e.first = commitlog.Offset(le.Uint64(trailer))
	e.next = commitlog.Offset(le.Uint64(trailer[8:]))
	jumpsLen := int64(le.Uint32(trailer[16:])) * jumpBytes
	if e.entries, err = rest.Slice(0, rest.Len()-jumpsLen); err != nil {
		return extent{}, err
	}
	if e.entries.Len()%entryBytes != 0 || e.first < 0 || e.next < e.first {
		return extent{}, value.Malformed()
	}
	e.jumps, err = rest.Slice(e.entries.Len(), jumpsLen)
	return e, err
}

func (e *extent) count() int64 { return e.entries.Len() / entryBytes }
func (e *extent) runs() int64  { return e.jumps.Len()/jumpBytes + 1 }

// A run is entries start..end-1 of an extent, whose offsets count up from first.
type run struct {
	first      commitlog.Offset
	start, end int64
}

func (r run) offsetAt(index int64) commitlog.Offset { return r.first + commitlog.Offset(index-r.start) }

// run returns the extent's nth run: the one after n jumps.
func (e *extent) run(n int64) (run, error) {
	r := run{first: e.first, end: e.count()}
	if n > 0 {
		jump, err := e.jumps.Read((n-1)*jumpBytes, jumpBytes)
		if err != nil {
			return run{}, err
		}
		r.first = commitlog.Offset(le.Uint64(jump))
		r.start = int64(le.Uint32(jump[8:]))
	}
	if n+1 < e.runs() {
		jump, err := e.jumps.Read(n*jumpBytes, jumpBytes)
		if err != nil {
			return run{}, err
		}
		r.end = int64(le.Uint32(jump[8:]))
	}
	if r.first < 0 || r.start > r.end || r.end > e.count() {
		return run{}, e.jumps.Malformed()
	}
	return r, nil
}

// indexFrom returns the index of the first entry whose offset is at least the given one.
func (e *extent) indexFrom(offset commitlog.Offset) (int64, error) {
	if offset <= e.first {
		return 0, nil
	}
	n, err := e.jumps.Search(jumpBytes, 0, e.runs()-1, func(jump []byte) bool {
		return commitlog.Offset(le.Uint64(jump)) > offset
	})
	if err != nil {
		return 0, err
	}
	r, err := e.run(n)
	return r.start + min(int64(offset-r.first), r.end-r.start), err
}

// runAt returns the run that holds the entry at an index.
func (e *extent) runAt(index int64) (run, error) {
	n, err := e.jumps.Search(jumpBytes, 0, e.runs()-1, func(jump []byte) bool {
		return int64(le.Uint32(jump[8:])) > index
	})
	if err != nil {
		return run{}, err
	}
	r, err := e.run(n)
	if err != nil {
		return r, err
	}
	if index < r.start || index >= r.end {
		return r, e.jumps.Malformed()
	}
	return r, nil
}

func (e *extent) offsetAt(index int64) (commitlog.Offset, error) {
	r, err := e.runAt(index)
	return r.offsetAt(index), err
}

// countBelow returns how many entries point below a position. Nearly always that is all of them.
func (e *extent) countBelow(p commitlog.Position) (int64, error) {
	reached := func(entry []byte) bool { return locationOf(entry).Position >= p }
	n := e.count()
	if n == 0 || p == Unbounded {
		return n, nil
	}
	last, err := e.entries.Read((n-1)*entryBytes, entryBytes)
	if err != nil {
		return n, err
	}
	if !reached(last) {
		return n, nil
	}
	return e.entries.Search(entryBytes, 0, n-1, reached)
}

// eachRun visits the extent's runs that are not empty.
func (e *extent) eachRun(visit func(r run, entries view.Section) error) error {
	for n := range e.runs() {
		r, err := e.run(n)
		if err != nil {
			return err
		}
		entries, err := e.entries.Slice(r.start*entryBytes, (r.end-r.start)*entryBytes)
		if err != nil {
			return err
		}
		if r.start >= r.end {
			continue
		}
		if err := visit(r, entries); err != nil {
			return err
		}
	}
	return nil
}

// eachEntry visits the entries of a run, encoded.
func eachEntry(r run, entries view.Section, visit func(offset commitlog.Offset, entry []byte) (more bool)) error {
	for offset, at := r.first, int64(0); at < entries.Len(); at += checkedEntries * entryBytes {
		b, err := entries.Read(at, min(entries.Len()-at, checkedEntries*entryBytes))
		if err != nil {
			return err
		}
		for ; len(b) > 0; offset, b = offset+1, b[entryBytes:] {
			if !visit(offset, b[:entryBytes]) {
				return nil
			}
		}
	}
	return nil
}

func locationOf(entry []byte) commitlog.Location {
	return commitlog.Location{Position: commitlog.Position(le.Uint64(entry) & math.MaxInt64), Size: le.Uint32(entry[8:]) % (1 << sizeBits)}
}

func tagOf(entry []byte) tagHash { return tagHash(le.Uint16(entry[11:]) >> (16 - tagBits)) }

func dumpExtent(value view.Section, emit view.Emit) error {
	e, err := openExtent(value)
	if err != nil || !emit(slog.Int64("next_offset", int64(e.next)), slog.Int64("entries", e.count())) {
		return err
	}
	return e.eachRun(func(r run, entries view.Section) error {
		return eachEntry(r, entries, func(offset commitlog.Offset, entry []byte) bool {
			at := locationOf(entry)
			return emit(slog.Int64("offset", int64(offset)), slog.Int64("position", int64(at.Position)),
				slog.Int64("size", int64(at.Size)), slog.Int64("tag_hash", int64(tagOf(entry))))
		})
	})
}
