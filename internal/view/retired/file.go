package retired

import (
	"bytes"
	"encoding/hex"
	"log/slog"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A file's contents are the store's own set, and then any imported ones. Each has its entries by digest, with values as
// wide as the largest needs:
//
//	own set:      | entry ... | width u8 |
//	imported set: | entry ... | key, 16 bytes | bytes of the entries u64 | importedFlag + width u8 |
//	entry:        | digest, 12 bytes | value, width bytes |
type file struct {
	sets map[setID]*array
}

const (
	maxWidth     = 8
	importedFlag = 0x80
)

func openFile(contents view.Section) (*file, error) {
	f := &file{sets: map[setID]*array{}}
	for f.sets[own] == nil {
		id, a, rest, err := cutLastSet(contents)
		if err != nil {
			return nil, err
		}
		if a.width > maxWidth || a.entries.Len()%a.entryBytes() != 0 || f.sets[id] != nil {
			return nil, contents.Malformed()
		}
		f.sets[id] = a
		contents = rest
	}
	return f, nil
}

// cutLastSet returns the set at the end of some contents, and what lies before it.
func cutLastSet(contents view.Section) (id setID, a *array, rest view.Section, err error) {
	contents, last, err := contents.CutTail(1)
	if err != nil {
		return id, nil, rest, err
	}
	a = &array{entries: contents, width: int64(last[0] &^ importedFlag)}
	if last[0]&importedFlag == 0 {
		return own, a, rest, nil
	}
	contents, trailer, err := contents.CutTail(keyBytes + 8)
	if err != nil {
		return id, nil, rest, err
	}
	length := le.Uint64(trailer[keyBytes:])
	if length > uint64(contents.Len()) {
		return id, nil, rest, contents.Malformed()
	}
	start := contents.Len() - int64(length)
	if a.entries, err = contents.Slice(start, int64(length)); err != nil {
		return id, nil, rest, err
	}
	rest, err = contents.Slice(0, start)
	return setID{imported: true, key: Key(trailer)}, a, rest, err
}

// putSet writes a set that has the entries of some runs.
func putSet(w *view.Writer, id setID, runs []run, width int64) error {
	var length int64
	err := join(runs, func(e entry) bool {
		e.put(w, width)
		length += digestBytes + width
		return w.Err() == nil
	})
	if err != nil {
		return err
	}
	if id.imported {
		w.Put(id.key[:])
		w.Put(le.AppendUint64(nil, uint64(length)))
		width |= importedFlag
	}
	w.Put([]byte{byte(width)})
	return w.Err()
}

// A run is entries in the order of their digests.
type run interface {
	len() int64
	at(index int64) (entry, error)
}

// A list is a run in memory.
type list []entry

func (l list) len() int64 { return int64(len(l)) }

func (l list) at(index int64) (entry, error) { return l[index], nil }

// An array is the run of one set in a file. Digests are spread evenly, so a search interpolates, and needs no slots.
type array struct {
	entries view.Section
	width   int64
}

func (a *array) entryBytes() int64 { return digestBytes + a.width }

func (a *array) len() int64 { return a.entries.Len() / a.entryBytes() }

func (a *array) at(index int64) (entry, error) {
	b, err := a.entries.Read(index*a.entryBytes(), a.entryBytes())
	if err != nil {
		return entry{}, err
	}
	return a.decode(b)
}

// decode returns the entry that some checked bytes start with.
func (a *array) decode(b []byte) (entry, error) {
	var value [maxWidth]byte
	copy(value[:], b[digestBytes:a.entryBytes()])
	if le.Uint64(value[:]) >= math.MaxInt64 {
		return entry{}, a.entries.Malformed()
	}
	return entry{Digest(b[:digestBytes]), int64(le.Uint64(value[:]))}, nil
}

func (d Digest) compare(other Digest) int { return bytes.Compare(d[:], other[:]) }

func sorted(values map[Digest]int64) list {
	entries := make(list, 0, len(values))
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

// join visits in order each digest of some runs once, with its highest value, until visit returns false.
func join(runs []run, visit func(entry) (more bool)) error {
	next := make([]int64, len(runs))
	for {
		least, found, err := leastAt(runs, next)
		if err != nil {
			return err
		}
		if !found {
			return nil
		}
		for i, r := range runs {
			if next[i] == r.len() {
				continue
			}
			e, err := r.at(next[i])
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

// leastAt returns the first among the entries that some runs have at an index each.
func leastAt(runs []run, indexes []int64) (least entry, found bool, err error) {
	for i, r := range runs {
		if indexes[i] == r.len() {
			continue
		}
		e, err := r.at(indexes[i])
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
	runs := map[setID][]run{}
	widths := map[setID]int64{}
	for _, f := range files {
		for id, a := range f.sets {
			runs[id] = append(runs[id], a)
			widths[id] = max(widths[id], a.width)
		}
	}
	for _, id := range inOrder(maps.Keys(runs)) {
		if err := putSet(w, id, runs[id], widths[id]); err != nil {
			return err
		}
	}
	return nil
}

func dump(f *file, emit view.Emit) error {
	more := true
	for _, id := range inOrder(maps.Keys(f.sets)) {
		err := join([]run{f.sets[id]}, func(e entry) bool {
			attrs := []slog.Attr{slog.String("digest", hex.EncodeToString(e.digest[:])), slog.Int64("value", e.value)}
			if id.imported {
				attrs = append(attrs, slog.String("imported_key", hex.EncodeToString(id.key[:])))
			}
			more = emit(attrs...)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}
