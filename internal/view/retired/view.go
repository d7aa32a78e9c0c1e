package retired

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "retired"

// A memory is the entries since the last checkpoint.
type memory struct {
	mu   sync.RWMutex
	sets sets
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return len(m.sets) == 0 }

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	for _, id := range inOrder(maps.Keys(m.sets)) {
		var width int64
		for _, value := range m.sets[id] {
			width = max(width, widthOf(value))
		}
		if err := putSet(w, id, []run{sorted(m.sets[id])}, width); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) get(id setID, d Digest) int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.sets[id][d]
}

type layers = view.Layers[*memory, *file]

// A View knows the queues that have been retired, by the digests of their names.
type View struct {
	stack *view.Stack[*memory, *file]
	key   Key
	// used has the sets that have an entry, so that a query computes no digest for any other. It is replaced whole.
	used atomic.Pointer[[]setID]
}

// New returns an empty view in a directory.
func New(directory *view.Directory) *View {
	v := &View{key: keyOf(directory.Hash())}
	v.used.Store(new([]setID))
	v.stack = view.NewStack(directory, view.Format[*memory, *file]{
		New:       func() *memory { return &memory{sets: sets{}} },
		Apply:     view.OneByOne(v.apply),
		Open:      openFile,
		Recovered: v.recovered,
		Merge:     merge,
		Dump:      dump,
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func (v *View) recovered(files []*file) error {
	for _, f := range files {
		for id, a := range f.sets {
			if a.len() > 0 {
				v.use(id)
			}
		}
	}
	return nil
}

func (v *View) isUsed(id setID) bool { return slices.Contains(*v.used.Load(), id) }

// use notes that a set has an entry. Only whoever applies records or recovers the view calls it.
func (v *View) use(id setID) {
	if !v.isUsed(id) {
		v.used.Store(new(append(slices.Clone(*v.used.Load()), id)))
	}
}

func (v *View) apply(m *memory, r *commitlog.Record) {
	if !r.Kind.Retires() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	id := setOf(r)
	for e := range v.entriesOf(r) {
		v.use(id)
		m.sets.raise(id, e)
	}
}

// keyFor returns the key of a set's digests.
func (v *View) keyFor(id setID) Key {
	if id.imported {
		return id.key
	}
	return v.key
}

func (v *View) digestIn(id setID, queue commitlog.QueueName) Digest {
	return v.keyFor(id).DigestOf(queue)
}

// Next implements view.Retired.
func (v *View) Next(queue commitlog.QueueName) (commitlog.Offset, error) {
	return v.next(queue, inAllLayers)
}

// NextForGood implements view.Retired.
func (v *View) NextForGood(queue commitlog.QueueName) (commitlog.Offset, error) {
	return v.next(queue, inFiles)
}

// next returns the highest value that a queue has in any set that applies to it.
func (v *View) next(queue commitlog.QueueName, find finder) (next commitlog.Offset, _ error) {
	for _, id := range *v.used.Load() {
		if !id.appliesTo(queue) {
			continue
		}
		value, err := v.get(id, v.digestIn(id, queue), find)
		if err != nil {
			return 0, err
		}
		next = max(next, commitlog.Offset(value))
	}
	return next, nil
}

// LastDrop returns the position of the last mark that deleted a queue of a topic, among the queues that
// have been retired, or zero.
func (v *View) LastDrop(topic string) (commitlog.Position, error) {
	if !v.isUsed(own) {
		return 0, nil
	}
	position, err := v.get(own, v.key.digest(ofTopic, topic), inAllLayers)
	return commitlog.Position(position), err
}

// LastVanishing returns the highest LastDrop of the topics that a retirement has left without a queue.
func (v *View) LastVanishing() (commitlog.Position, error) { return v.LastDrop(vanished) }

// A finder returns the highest value that a digest has in a set, in some of the layers, or zero.
type finder func(*layers, setID, Digest) (int64, error)

func (v *View) get(id setID, d Digest, find finder) (value int64, err error) {
	err = v.stack.Read(func(l *layers) (err error) {
		value, err = find(l, id, d)
		return err
	})
	return value, err
}

func inAllLayers(l *layers, id setID, d Digest) (int64, error) {
	highest, err := inFiles(l, id, d)
	for _, m := range l.Memory {
		highest = max(highest, m.get(id, d))
	}
	return highest, err
}

func inFiles(l *layers, id setID, d Digest) (int64, error) {
	var highest int64
	for _, f := range l.Files {
		a := f.sets[id]
		if a == nil {
			continue
		}
		value, err := a.find(d)
		if err != nil {
			return 0, err
		}
		highest = max(highest, value)
	}
	return highest, nil
}

// each visits every entry of the view, set by set and in the order of the digests, until visit returns false.
func (v *View) each(visit func(setID, entry) (more bool)) error {
	return v.stack.Read(func(l *layers) error {
		runs := runsOf(l)
		more := true
		for _, id := range inOrder(maps.Keys(runs)) {
			err := join(runs[id], func(e entry) bool {
				more = visit(id, e)
				return more
			})
			if err != nil || !more {
				return err
			}
		}
		return nil
	})
}

// runsOf returns what each layer has of each set.
func runsOf(l *layers) map[setID][]run {
	runs := map[setID][]run{}
	for _, m := range l.Memory {
		m.mu.RLock()
		for id, values := range m.sets {
			runs[id] = append(runs[id], sorted(values))
		}
		m.mu.RUnlock()
	}
	for _, f := range l.Files {
		for id, a := range f.sets {
			runs[id] = append(runs[id], a)
		}
	}
	return runs
}

// all returns every entry of the view.
func (v *View) all() (sets, error) {
	all := sets{}
	err := v.each(func(id setID, e entry) bool {
		all.raise(id, e)
		return true
	})
	return all, err
}

// Restate returns records that say again all that the view knows, for a log that has lost some.
func (v *View) Restate() ([]commitlog.Record, error) {
	all, err := v.all()
	if err != nil {
		return nil, err
	}
	return all.records(), nil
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
	return maps.EqualFunc(ours, theirs, maps.Equal), nil
}
