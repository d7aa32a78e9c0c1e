package pending

import (
	"cmp"
	"encoding/binary"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// The views' names, and their directories'.
const (
	ScheduleName  = "schedule"
	DeadlinesName = "deadlines"
)

// A file's contents are its entries, by time and then by offset:
//
//	| seconds i64 | nanoseconds u32 | offset u64 | hash of the topic u32 | hash of the queue u32 |
const entryBytes = 28

var le = binary.LittleEndian

// An Entry says when a pending record is due.
type Entry struct {
	Due          commitlog.Time
	Offset       commitlog.Offset // of the record, in its internal queue
	topic, queue uint32           // where it is to go
}

func compare(a, b Entry) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Offset, b.Offset)) }

func (e Entry) put(w *view.Writer) {
	w.PutUint64(uint64(e.Due.Sec))
	w.PutUint32(uint32(e.Due.Nsec))
	w.PutUint64(uint64(e.Offset))
	w.PutUint64(uint64(e.queue)<<32 | uint64(e.topic))
}

func entryOf(b []byte) Entry {
	return Entry{
		commitlog.Time{Sec: int64(le.Uint64(b)), Nsec: int32(le.Uint32(b[8:]))},
		commitlog.Offset(le.Uint64(b[12:])), le.Uint32(b[20:]), le.Uint32(b[24:]),
	}
}

// A run is sorted entries, in a file or in memory.
type run struct {
	file    view.Section
	entries []Entry
	// deadPrefix is how many at the start are known to be dead. Records are mostly released in the order
	// of the run, so this keeps the search for the next from stepping over all that came before.
	deadPrefix atomic.Int64
}

func openRun(contents view.Section) (*run, error) {
	if contents.Len()%entryBytes != 0 {
		return nil, contents.Malformed()
	}
	return &run{file: contents}, nil
}

func (r *run) len() int64 { return int64(len(r.entries)) + r.file.Len()/entryBytes }

// A memory is the entries since the last checkpoint. They are sorted when someone asks.
type memory struct {
	mu    sync.Mutex
	fresh []Entry
	count int

	sortMu sync.Mutex
	sorted view.Runs[Entry]
	runs   []*run // parallel to sorted
}

func (m *memory) inRuns() ([]*run, view.Runs[Entry]) {
	m.sortMu.Lock()
	defer m.sortMu.Unlock()
	m.mu.Lock()
	fresh := m.fresh
	m.fresh = nil
	m.mu.Unlock()
	if len(fresh) > 0 {
		m.sorted = m.sorted.Add(fresh, compare)
		n := len(m.sorted) - 1
		m.runs = append(m.runs[:n:n], &run{entries: m.sorted[n]})
	}
	return m.runs, m.sorted
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return m.count == 0 }

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	_, sorted := m.inRuns()
	for _, e := range sorted.Merged(compare) {
		e.put(w)
	}
	return w.Err()
}

type layers = view.Layers[*memory, *run]

// A View orders the pending records of one kind by when they are due. It knows nothing of their
// ends: the caller says which are dead.
type View struct {
	stack *view.Stack[*memory, *run]
	// Queue is where the records lie.
	Queue commitlog.QueueName

	kind commitlog.Kind
	hash view.Hash
}

// New returns an empty view of scheduled messages or of begin records. Merges drop the entries that
// deadForGood says no power cut can bring back.
func New(directory *view.Directory, kind commitlog.Kind, deadForGood func(queue commitlog.QueueName, first, last commitlog.Offset) (bool, error)) *View {
	v := &View{Queue: Scheduled, kind: kind, hash: directory.Hash()}
	if kind == commitlog.KindBegin {
		v.Queue = Transactions
	}
	v.stack = view.NewStack(directory, view.Format[*memory, *run]{
		New:   func() *memory { return new(memory) },
		Apply: view.OneByOne(v.apply),
		Open:  openRun,
		Merge: func(w *view.Writer, files []*run, _ *commitlog.RemovedSet) error {
			s := search{dead: func(o commitlog.Offset) (bool, error) { return deadForGood(v.Queue, o, o) }}
			return s.each(files, func(e Entry) bool {
				e.put(w)
				return w.Err() == nil
			})
		},
		Dump: func(file *run, emit view.Emit) error {
			return new(search).each([]*run{file}, func(e Entry) bool {
				return emit(slog.Time("due", e.Due.Std()), slog.Int64("offset", int64(e.Offset)))
			})
		},
	})
	return v
}

func (v *View) hashes(queue commitlog.QueueName) (ofTopic, ofQueue uint32) {
	return uint32(v.hash.OfString(queue.Topic())), uint32(v.hash.OfString(string(queue)))
}

// EntryOf returns the entry of a record.
func (v *View) EntryOf(r *commitlog.Record) Entry {
	envelope := EnvelopeOf(r)
	topic, queue := v.hashes(envelope.Queue)
	return Entry{envelope.Due, r.Offset, topic, queue}
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack }

func (v *View) apply(m *memory, r *commitlog.Record) {
	if r.Kind != v.kind {
		return
	}
	e := v.EntryOf(r)
	m.mu.Lock()
	m.fresh = append(m.fresh, e)
	m.count++
	m.mu.Unlock()
}

// A Query selects entries.
type Query struct {
	After *Entry // nil for all
	// For keeps the entries whose records may be for a queue or, if that is empty, for its topic.
	For commitlog.QueueName
}

// Find appends the first live entries that match a query to dst, in order, until that is full.
func (v *View) Find(q Query, dead func(commitlog.Offset) (bool, error), dst []Entry) ([]Entry, error) {
	s := search{after: q.After, dead: dead, remembers: true}
	if q.For != "" {
		_, name := q.For.Split()
		topic, queue := v.hashes(q.For)
		s.wanted = func(e Entry) bool { return e.topic == topic && (name == "" || e.queue == queue) }
	}
	err := v.stack.Read(func(l *layers) error {
		runs := slices.Clone(l.Files)
		for _, m := range l.Memory {
			more, _ := m.inRuns()
			runs = append(runs, more...)
		}
		return s.each(runs, func(e Entry) bool {
			dst = append(dst, e)
			return len(dst) < cap(dst)
		})
	})
	return dst, err
}
