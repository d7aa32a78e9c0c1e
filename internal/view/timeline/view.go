package timeline

import (
	"encoding/binary"
	"log/slog"
	"slices"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "timelines"

// A file's contents, like a layer in memory, are entries in the order of the log:
//
//	| number u64 | parent's end u64 | start u64 | id u32 |
const entryBytes = 28

var le = binary.LittleEndian

func (t Timeline) appendTo(b []byte) []byte {
	b = le.AppendUint64(b, uint64(t.Number))
	b = le.AppendUint64(b, uint64(t.ParentEnd))
	b = le.AppendUint64(b, uint64(t.Start))
	return le.AppendUint32(b, uint32(t.ID))
}

func decode(entry []byte) Timeline {
	return Timeline{
		Number:    Number(le.Uint64(entry)),
		ParentEnd: commitlog.Position(le.Uint64(entry[8:])),
		Start:     commitlog.Position(le.Uint64(entry[16:])),
		ID:        ID(le.Uint32(entry[24:])),
	}
}

type memory struct {
	mu      sync.RWMutex
	entries []byte // only ever appended to
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return len(m.entries) == 0 }

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	w.Put(m.entries)
	return w.Err()
}

func (m *memory) apply(r *commitlog.Record) {
	if r.Kind == commitlog.KindTimeline {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.entries = Of(r).appendTo(m.entries)
	}
}

func (m *memory) section() view.Section {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return view.InMemory(m.entries)
}

// A View lists a store's timelines. It repeats all that their records say, so that damage to an old segment
// does not stop the followers who have no need of it.
type View struct {
	stack *view.Stack[*memory, view.Section]
}

// New returns an empty view in a directory.
func New(directory *view.Directory) *View {
	return &View{view.NewStack(directory, view.Format[*memory, view.Section]{
		New:   func() *memory { return new(memory) },
		Apply: view.OneByOne((*memory).apply),
		Open:  open,
		Merge: merge,
		Dump:  dump,
	})}
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func open(contents view.Section) (view.Section, error) {
	if contents.Len()%entryBytes != 0 {
		return contents, contents.Malformed()
	}
	return contents, nil
}

func merge(w *view.Writer, files []view.Section, _ *commitlog.RemovedSet) error {
	for _, f := range files {
		w.PutSection(f)
	}
	return w.Err()
}

func entryAt(s view.Section, i int64) (Timeline, error) {
	entry, err := s.Read(i*entryBytes, entryBytes)
	if err != nil {
		return Timeline{}, err
	}
	return decode(entry), nil
}

func dump(file view.Section, emit view.Emit) error {
	for i := range file.Len() / entryBytes {
		t, err := entryAt(file, i)
		if err != nil {
			return err
		}
		more := emit(slog.Int64("timeline", int64(t.Number)), slog.Uint64("id", uint64(t.ID)),
			slog.Int64("parent_end", int64(t.ParentEnd)), slog.Int64("position", int64(t.Start)))
		if !more {
			break
		}
	}
	return nil
}

// A Span is a timeline and the one that follows it.
type Span struct {
	Timeline
	Next *Timeline // nil for the last
}

// search returns the last timeline that is not past, which is timeline zero if all others are.
func (v *View) search(past func(Timeline) bool) (span Span, err error) {
	err = v.stack.Read(func(l *view.Layers[*memory, view.Section]) error {
		newestFirst := make([]view.Section, 0, 8)
		for _, m := range l.Memory {
			newestFirst = append(newestFirst, m.section())
		}
		for _, s := range slices.Concat(newestFirst, l.Files) {
			n := s.Len() / entryBytes
			i, err := s.Search(entryBytes, 0, n, func(entry []byte) bool { return past(decode(entry)) })
			if err != nil {
				return err
			}
			if i < n {
				next, err := entryAt(s, i)
				if err != nil {
					return err
				}
				span.Next = &next
			}
			if i > 0 {
				span.Timeline, err = entryAt(s, i-1)
				return err
			}
		}
		return nil
	})
	return span, err
}

// Last returns the store's last timeline.
func (v *View) Last() (Timeline, error) {
	span, err := v.search(func(Timeline) bool { return false })
	return span.Timeline, err
}

// Before returns the timeline of the last byte before a position.
func (v *View) Before(p commitlog.Position) (Span, error) {
	return v.search(func(t Timeline) bool { return t.Start >= p })
}

// Numbered returns the timeline with a number or, if the store has none, the last one before it.
func (v *View) Numbered(n Number) (Span, error) {
	return v.search(func(t Timeline) bool { return t.Number > n })
}
