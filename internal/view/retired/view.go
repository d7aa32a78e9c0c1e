package retired

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "retired"

// A memory is the entries since the last checkpoint.
type memory struct {
	mu     sync.RWMutex
	values map[digest]int64
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return len(m.values) == 0 }

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	var width int64
	for _, value := range m.values {
		width = max(width, widthOf(value))
	}
	for _, e := range sorted(m.values) {
		e.put(w, width)
	}
	w.Put([]byte{byte(width)})
	return w.Err()
}

func (m *memory) get(d digest) int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[d]
}

type layers = view.Layers[*memory, *file]

// A View knows the queues that have been retired, by the digests of their names.
type View struct {
	stack *view.Stack[*memory, *file]
	key   key
	used  atomic.Bool // until it is, a query computes no digest
}

// New returns an empty view in a directory.
func New(directory *view.Directory) *View {
	v := &View{key: keyOf(directory.Hash())}
	v.stack = view.NewStack(directory, view.Format[*memory, *file]{
		New:       func() *memory { return &memory{values: map[digest]int64{}} },
		Apply:     view.OneByOne(v.apply),
		Open:      openFile,
		Recovered: v.recovered,
		Merge:     merge,
		Dump:      dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack }

func (v *View) recovered(files []*file) error {
	v.used.Store(len(files) > 0)
	return nil
}

func (v *View) apply(m *memory, r *commitlog.Record) {
	if !r.Kind.Retires() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for e := range v.entriesOf(r) {
		v.used.Store(true)
		m.values[e.digest] = max(m.values[e.digest], e.value)
	}
}

// Next implements view.Retired.
func (v *View) Next(queue commitlog.QueueName) (commitlog.Offset, error) {
	if !v.used.Load() {
		return 0, nil
	}
	next, err := v.get(v.key.digest(ofQueue, string(queue)))
	return commitlog.Offset(next), err
}

// NextForGood implements view.Retired.
func (v *View) NextForGood(queue commitlog.QueueName) (commitlog.Offset, error) {
	if !v.used.Load() {
		return 0, nil
	}
	var next int64
	err := v.stack.Read(func(l *layers) (err error) {
		next, err = inFiles(l.Files, v.key.digest(ofQueue, string(queue)))
		return err
	})
	return commitlog.Offset(next), err
}

// LastDrop returns the position of the last mark that deleted a queue of a topic, among the queues that
// have been retired, or zero.
func (v *View) LastDrop(topic string) (commitlog.Position, error) {
	if !v.used.Load() {
		return 0, nil
	}
	position, err := v.get(v.key.digest(ofTopic, topic))
	return commitlog.Position(position), err
}

// LastVanishing returns the highest LastDrop of the topics that a retirement has left without a queue.
func (v *View) LastVanishing() (commitlog.Position, error) { return v.LastDrop(vanished) }

func (v *View) get(d digest) (value int64, err error) {
	err = v.stack.Read(func(l *layers) (err error) {
		value, err = inFiles(l.Files, d)
		for _, m := range l.Memory {
			value = max(value, m.get(d))
		}
		return err
	})
	return value, err
}

func inFiles(files []*file, d digest) (int64, error) {
	var highest int64
	for _, f := range files {
		value, err := f.get(d)
		if err != nil {
			return 0, err
		}
		highest = max(highest, value)
	}
	return highest, nil
}

// all returns every entry of the view.
func (v *View) all() (map[digest]int64, error) {
	values := map[digest]int64{}
	err := v.stack.Read(func(l *layers) error {
		for _, m := range l.Memory {
			m.mu.RLock()
			for d, value := range m.values {
				values[d] = max(values[d], value)
			}
			m.mu.RUnlock()
		}
		return join(l.Files, func(e entry) bool {
			values[e.digest] = max(values[e.digest], e.value)
			return true
		})
	})
	return values, err
}

// Restate returns records that say again all that the view knows, for a log that has lost some.
func (v *View) Restate() ([]commitlog.Record, error) {
	values, err := v.all()
	if err != nil {
		return nil, err
	}
	return recordsOf(sorted(values)), nil
}

// Equal reports whether two views know the same.
func (v *View) Equal(other *View) (bool, error) {
	ours, err := v.all()
	if err != nil {
		return false, err
	}
	theirs, err := other.all()
	if err != nil {
		return false, err
	}
	return maps.Equal(ours, theirs), nil
}
