package pending

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A file's contents are its entries in each order, and how many are in the first:
//
//	| entry by time ... | entry by queue ... | entries by time u64 |
//
//	entry: | seconds i64 | nanoseconds u32 | offset u64 | hash of the topic u32 | hash of the queue u32 |
const (
	entryBytes   = 28
	trailerBytes = 8
)

var le = binary.LittleEndian

// An Entry says when a pending record is due.
type Entry struct {
	Due          commitlog.Time
	Offset       commitlog.Offset // of the record in its internal queue, or the position of a message that expires
	topic, queue uint32           // where it is to go
}

// destination returns both hashes of where the record is to go.
func (e Entry) destination() uint64 { return uint64(e.queue)<<32 | uint64(e.topic) }

func (e Entry) put(w *view.Writer) {
	w.PutUint64(uint64(e.Due.Sec))
	w.PutUint32(uint32(e.Due.Nsec))
	w.PutUint64(uint64(e.Offset))
	w.PutUint64(e.destination())
}

func entryOf(b []byte) Entry {
	return Entry{
		commitlog.Time{Sec: int64(le.Uint64(b)), Nsec: int32(le.Uint32(b[8:]))},
		commitlog.Offset(le.Uint64(b[12:])), le.Uint32(b[20:]), le.Uint32(b[24:]),
	}
}

// An order is a way to sort entries. Each layer has them in both.
type order int

const (
	byTime  order = iota // and then by offset
	byQueue              // with a topic's queues together, and then as byTime
	orders
)

func (o order) compare(a, b Entry) int {
	if o == byQueue && a.destination() != b.destination() {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.queue, b.queue))
	}
	return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Offset, b.Offset))
}

// A run is sorted entries, in a file or in memory.
type run struct {
	file    view.Section
	entries []Entry
	// deadPrefix is how many at the start are known to be dead. Records are mostly released in the order
	// of a run by time, so this keeps the search for the next from stepping over all that came before.
	deadPrefix atomic.Int64
}

func (r *run) len() int64 { return int64(len(r.entries)) + r.file.Len()/entryBytes }

// A file has a run in each order.
type file [orders]*run

func openFile(contents view.Section) (*file, error) {
	entries, trailer, err := contents.CutTail(trailerBytes)
	if err != nil {
		return nil, err
	}
	count := le.Uint64(trailer)
	if entries.Len()%entryBytes != 0 || count > uint64(entries.Len()/entryBytes) {
		return nil, contents.Malformed()
	}
	first, err := entries.Slice(0, int64(count)*entryBytes)
	if err != nil {
		return nil, err
	}
	second, err := entries.Slice(first.Len(), entries.Len()-first.Len())
	if err != nil {
		return nil, err
	}
	return &file{byTime: {file: first}, byQueue: {file: second}}, nil
}

// writeFile writes a file, given a function that writes its entries in one order.
func writeFile(w *view.Writer, putAll func(order) error) error {
	if err := putAll(byTime); err != nil {
		return err
	}
	count := w.Len() / entryBytes
	if err := putAll(byQueue); err != nil {
		return err
	}
	w.PutUint64(uint64(count))
	return w.Err()
}

// runsOf returns the runs that some files have in one order.
func runsOf(files []*file, o order) []*run {
	runs := make([]*run, len(files))
	for i, f := range files {
		runs[i] = f[o]
	}
	return runs
}

// merge writes as one file the entries of some files that a search finds in each order. More may have died by the
// second.
func merge(w *view.Writer, files []*file, s search) error {
	return writeFile(w, func(o order) error {
		s.order = o
		return s.each(runsOf(files, o), func(e Entry) bool {
			e.put(w)
			return w.Err() == nil
		})
	})
}

// A memory is the entries since the last checkpoint. They are sorted in an order when someone asks for it.
type memory struct {
	mu      sync.Mutex
	entries []Entry // in order of arrival

	sortMu sync.Mutex
	orders [orders]sortedEntries
}

// sortedEntries is the first of a memory's entries, in one order.
type sortedEntries struct {
	count int
	lists view.Runs[Entry]
	runs  []*run // parallel to lists
}

func (m *memory) add(e Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = append(m.entries, e)
}

func (m *memory) inRuns(o order) ([]*run, view.Runs[Entry]) {
	m.sortMu.Lock()
	defer m.sortMu.Unlock()
	s := &m.orders[o]
	m.mu.Lock()
	fresh := m.entries[s.count:]
	m.mu.Unlock()
	if len(fresh) > 0 {
		s.count += len(fresh)
		s.lists = view.AddRun(s.lists, slices.Clone(fresh), o.compare)
		n := len(s.lists) - 1
		s.runs = append(s.runs[:n:n], &run{entries: s.lists[n]})
	}
	return s.runs, s.lists
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return len(m.entries) == 0 }

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	return writeFile(w, func(o order) error {
		_, lists := m.inRuns(o)
		for _, e := range view.MergeRuns(lists, o.compare) {
			e.put(w)
		}
		return w.Err()
	})
}
