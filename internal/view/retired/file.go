package retired

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"log/slog"
	"math"
	"math/bits"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A file's contents are its entries, by digest, with values as wide as the largest needs:
//
//	| entry ... | width u8 |
//
//	entry: | digest, 12 bytes | value, width bytes |
//
// Digests are spread evenly, so a search interpolates, and the file needs no slots.
type file struct {
	entries view.Section
	width   int64
}

const maxWidth = 8

func openFile(contents view.Section) (*file, error) {
	entries, width, err := contents.CutTail(1)
	if err != nil {
		return nil, err
	}
	f := &file{entries: entries, width: int64(width[0])}
	if f.width > maxWidth || entries.Len()%f.entryBytes() != 0 {
		return nil, contents.Malformed()
	}
	return f, nil
}

func (f *file) entryBytes() int64 { return digestBytes + f.width }

func (f *file) len() int64 { return f.entries.Len() / f.entryBytes() }

func (f *file) at(index int64) (entry, error) {
	b, err := f.entries.Read(index*f.entryBytes(), f.entryBytes())
	if err != nil {
		return entry{}, err
	}
	var value [maxWidth]byte
	copy(value[:], b[digestBytes:])
	if le.Uint64(value[:]) >= math.MaxInt64 {
		return entry{}, f.entries.Malformed()
	}
	return entry{digest(b[:digestBytes]), int64(le.Uint64(value[:]))}, nil
}

// get returns a digest's value, or zero.
func (f *file) get(d digest) (int64, error) {
	// If the digest is there, it is among the entries from..to-1, whose ranks lie in low..high.
	from, to := int64(0), f.len()
	low, high := int64(0), int64(math.MaxUint32)
	for from < to {
		share := float64(d.rank()-low) / float64(high-low+1)
		guess := min(from+int64(share*float64(to-from)), to-1)
		e, err := f.at(guess)
		if err != nil {
			return 0, err
		}
		switch order := e.digest.compare(d); {
		case order < 0:
			from = guess + 1
			low = e.digest.rank()
		case order > 0:
			to = guess
			high = e.digest.rank()
		default:
			return e.value, nil
		}
	}
	return 0, nil
}

func (d digest) compare(other digest) int { return bytes.Compare(d[:], other[:]) }

// rank returns the start of the digest as a number.
func (d digest) rank() int64 { return int64(binary.BigEndian.Uint32(d[:])) }

func sorted(values map[digest]int64) []entry {
	entries := make([]entry, 0, len(values))
	for d, value := range values {
		entries = append(entries, entry{d, value})
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.digest.compare(b.digest) })
	return entries
}

func widthOf(value int64) int64 { return int64(bits.Len64(uint64(value))+7) / 8 }

func (e entry) put(w *view.Writer, width int64) {
	var value [maxWidth]byte
	le.PutUint64(value[:], uint64(e.value))
	w.Put(e.digest[:])
	w.Put(value[:width])
}

// join visits in order each digest of some files once, with its highest value, until visit returns false.
func join(files []*file, visit func(entry) (more bool)) error {
	next := make([]int64, len(files))
	for {
		least, found, err := leastAt(files, next)
		if err != nil {
			return err
		}
		if !found {
			return nil
		}
		for i, f := range files {
			if next[i] == f.len() {
				continue
			}
			e, err := f.at(next[i])
			if err != nil {
				return err
			}
			if e.digest == least.digest {
				least.value = max(least.value, e.value)
				next[i]++
			}
		}
		if !visit(least) {
			return nil
		}
	}
}

// leastAt returns the first among the entries that some files have at an index each.
func leastAt(files []*file, indexes []int64) (least entry, found bool, err error) {
	for i, f := range files {
		if indexes[i] == f.len() {
			continue
		}
		e, err := f.at(indexes[i])
		if err != nil {
			return entry{}, false, err
		}
		if !found || e.digest.compare(least.digest) < 0 {
			least = e
			found = true
		}
	}
	return least, found, nil
}

func merge(w *view.Writer, files []*file, _ *commitlog.RemovedSet) error {
	var width int64
	for _, f := range files {
		width = max(width, f.width)
	}
	err := join(files, func(e entry) bool {
		e.put(w, width)
		return w.Err() == nil
	})
	if err != nil {
		return err
	}
	w.Put([]byte{byte(width)})
	return w.Err()
}

func dump(f *file, emit view.Emit) error {
	return join([]*file{f}, func(e entry) bool {
		return emit(slog.String("digest", hex.EncodeToString(e.digest[:])), slog.Int64("value", e.value))
	})
}
