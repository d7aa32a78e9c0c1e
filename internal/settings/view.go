package settings

import (
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its folder's.
const Name = "settings"

// A Source says where a topic's value comes from.
type Source int

// The sources, each overriding those before it.
const (
	BuiltIn Source = iota
	Store
	Topic
)

// A scope is the values that are set for one topic, or for the store.
type scope [count]struct {
	set   bool
	value Value
}

// The view's files are tables from a scope's name to all of its values, as "name=value\n" lines and
// then an empty line. A newer row replaces an older one whole.
func encodeScope(w *view.Writer, s *scope) {
	for id, v := range s {
		if v.set {
			w.Put([]byte(ID(id).String() + "=" + ID(id).Format(v.value) + "\n"))
		}
	}
	w.Put([]byte("\n"))
}

// set takes a value in its stored form, which is nil for a reset, and reports whether it is valid.
func (s *scope) set(name string, text []byte) bool {
	id, known := byName(name)
	if !known {
		return false
	}
	value, err := id.parse(string(text), 1)
	s[id].set, s[id].value = err == nil, value
	return text == nil || err == nil
}

type memory = view.Keyed[scope]

// A View holds every setting that has been set. Each append consults it, so it is all in memory.
type View struct {
	*view.Stack[*memory, *view.Table]
	builtIn [count]Value

	mu     sync.RWMutex
	store  scope
	topics map[string]*scope
}

// New returns an empty view in a folder. builtIn replaces the defaults of the settings in it.
func New(folder *view.Folder, builtIn map[ID]Value) *View {
	v := &View{topics: map[string]*scope{}}
	for id, d := range definitions {
		v.builtIn[id] = d.builtIn
	}
	for id, value := range builtIn {
		v.builtIn[id] = value
	}
	v.Stack = view.NewStack(folder, view.Format[*memory, *view.Table]{
		New:   func() *memory { return view.NewKeyed(folder.Hash(), encodeScope) },
		Open:  view.OpenTable,
		Merge: view.KeepNewest(folder.Hash()),
	})
	return v
}

// scope returns the scope of a topic, or of the store, and makes it if need be.
func (v *View) scope(topic string) *scope {
	if topic == "" {
		return &v.store
	}
	if v.topics[topic] == nil {
		v.topics[topic] = new(scope)
	}
	return v.topics[topic]
}

// Recover implements view.View.
func (v *View) Recover(files []checkpoint.File) error {
	if err := v.Stack.Recover(files); err != nil {
		return err
	}
	return v.Read(func(l *view.Layers[*memory, *view.Table]) error {
		return view.Join(l.Files, "", func(name []byte, values []view.Section) (bool, error) {
			return true, v.scope(commitlog.QueueName(name).Topic()).decode(values[0])
		})
	})
}

func (s *scope) decode(row view.Section) error {
	text, err := row.Read(0, row.Len())
	if err != nil {
		return err
	}
	for _, line := range strings.Fields(string(text)) {
		if name, value, _ := strings.Cut(line, "="); !s.set(name, []byte(value)) {
			return row.Malformed()
		}
	}
	return nil
}

// Apply implements view.View.
func (v *View) Apply(r *commitlog.Record) {
	if r.Kind != commitlog.KindSettings {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.scope(r.Queue.Topic())
	for _, h := range r.Headers {
		s.set(h.Key, h.Value) // Parse has checked it, and a new setting needs a new format version
	}
	m := v.Active()
	*m.Edit(string(r.Queue)) = *s
	m.Done()
}

// Get returns the value that is in force for a topic or, if that is empty, for the store.
func (v *View) Get(topic string, id ID) Value {
	v.mu.RLock()
	value, _ := v.get(topic, id)
	v.mu.RUnlock()
	return value
}

func (v *View) get(topic string, id ID) (Value, Source) {
	if s := v.topics[topic]; s != nil && s[id].set {
		return s[id].value, Topic
	}
	if v.store[id].set {
		return v.store[id].value, Store
	}
	return v.builtIn[id], BuiltIn
}

// A Setting is a value in force.
type Setting struct {
	ID     ID
	Value  Value
	Source Source
}

// All returns every setting in force for a topic or, if that is empty, for the store.
func (v *View) All(topic string) []Setting {
	v.mu.RLock()
	defer v.mu.RUnlock()
	all := slices.Grow([]Setting(nil), int(count))
	for id := range count {
		value, source := v.get(topic, id)
		all = append(all, Setting{id, value, source})
	}
	return all
}
