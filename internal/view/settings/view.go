package settings

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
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
type scope struct {
	values [count]struct {
		set   bool
		value Value
		at    commitlog.Position // of the record that set or reset it, if there has been one
	}
	// superseded covers a topic's records that are no longer in force, so that an erasure can find them.
	superseded Span
	// retiredAt is the position of the last retirement, in the store's scope.
	retiredAt commitlog.Position
}

// The view's files are tables from a scope's name to all of its values, as lines of a name, the
// position of its record and its value, which is "-" after a reset. A newer row replaces an older.
// A last line has the scope's other fields.
const (
	resetText     = "-"
	historyFormat = "# %d %d %d\n"
)

func encodeScope(w *view.Writer, _ string, s *scope) error {
	for id, v := range s.values {
		text := resetText
		if v.set {
			text = ID(id).Format(v.value)
		}
		if v.at != 0 {
			w.Put(fmt.Appendf(nil, "%s %d %s\n", ID(id), v.at, text))
		}
	}
	w.Put(fmt.Appendf(nil, historyFormat, s.superseded.From, s.superseded.To, s.retiredAt))
	return w.Err()
}

// set takes a value in its stored form, which is nil for a reset, and reports whether it is valid.
func (s *scope) set(name string, text []byte, at commitlog.Position) bool {
	id, known := byName(name)
	if !known {
		return false
	}
	value, err := id.parse(string(text), 1)
	v := &s.values[id]
	s.superseded.include(v.at)
	v.set = err == nil
	v.value = value
	v.at = at
	return text == nil || err == nil
}

func (s *scope) decode(row view.Section) error {
	text, err := row.Read(0, row.Len())
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		if line[0] == historyFormat[0] {
			if _, err := fmt.Sscanf(line, historyFormat, &s.superseded.From, &s.superseded.To, &s.retiredAt); err != nil {
				return row.Malformed()
			}
			return nil
		}
		var name string
		var at commitlog.Position
		var value []byte
		_, err := fmt.Sscan(line, &name, &at, &value)
		if string(value) == resetText {
			value = nil
		}
		if err != nil || !s.set(name, value, at) {
			return row.Malformed()
		}
	}
	return row.Malformed()
}

// changed returns the position of the last record that the scope has taken.
func (s *scope) changed() commitlog.Position {
	last := s.retiredAt
	for _, v := range s.values {
		last = max(last, v.at)
	}
	return last
}

func dumpScope(row view.Section, emit view.Emit) error {
	var s scope
	err := s.decode(row)
	for id, v := range s.values {
		text := ""
		if v.set {
			text = ID(id).Format(v.value)
		}
		if v.at != 0 && !emit(slog.String("name", ID(id).String()), slog.String("value", text), slog.Int64("position", int64(v.at))) {
			break
		}
	}
	return err
}

type memory = view.Keyed[scope]

// A View holds every setting that has been set. Each append consults it, so it is all in memory.
type View struct {
	stack   *view.Stack[*memory, *view.Table]
	builtIn [count]Value

	mu      sync.RWMutex
	store   scope
	topics  map[string]*scope
	changed commitlog.Position // of the last record applied

	// common has the value of each setting that no topic has ever had its own of, and so spares most
	// appends the lock. It is replaced under mu.
	common atomic.Pointer[scope]
	varies [count]bool
}

// New returns an empty view in a directory. builtIn replaces the defaults of the settings in it.
func New(directory *view.Directory, builtIn map[ID]Value) *View {
	v := &View{topics: map[string]*scope{}}
	for id, d := range definitions {
		v.builtIn[id] = d.builtIn
	}
	for id, value := range builtIn {
		v.builtIn[id] = value
	}
	v.publish(&v.store)
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:       func() *memory { return view.NewKeyed(directory.Hash(), encodeScope) },
		Apply:     view.OneByOne(v.apply),
		Open:      view.OpenTable,
		Recovered: v.recovered,
		Merge:     v.merge,
		Dump:      view.DumpByQueue(dumpScope),
	})
	return v
}

// publish brings common up to date after a scope has changed.
func (v *View) publish(changed *scope) {
	common := new(scope)
	for id := range count {
		v.varies[id] = v.varies[id] || changed != &v.store && changed.values[id].set
		common.values[id].set = !v.varies[id]
		common.values[id].value, _ = v.get("", id)
	}
	v.common.Store(common)
}

// scope returns the scope of a topic, or of the store, and makes it if need be.
func (v *View) scope(topic string) *scope {
	if topic == "" {
		return &v.store
	}
	if v.topics[topic] == nil {
		v.topics[strings.Clone(topic)] = new(scope)
	}
	return v.topics[topic]
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func (v *View) recovered(files []*view.Table) error {
	return view.Join(files, "", func(name []byte, values []view.Section) (bool, error) {
		s := v.scope(commitlog.QueueName(name).Topic())
		defer v.publish(s)
		err := s.decode(values[0])
		v.changed = max(v.changed, s.changed())
		return true, err
	})
}

func (v *View) apply(m *memory, r *commitlog.Record) {
	if r.Kind != commitlog.KindSettings && r.Kind != commitlog.KindRetire {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.scope(r.Queue.Topic())
	if r.Kind == commitlog.KindRetire {
		s.retiredAt = r.Position
	}
	for _, h := range r.Headers {
		s.set(h.Key, h.Value, r.Position) // Parse has checked it, and a new setting needs a new format version
	}
	v.changed = r.Position
	v.publish(s)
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

// For returns the value that is in force for a queue's topic.
func (v *View) For(queue commitlog.QueueName, id ID) Value {
	if common := &v.common.Load().values[id]; common.set {
		return common.value
	}
	return v.Get(queue.Topic(), id)
}

// Compacts reports whether a queue's topic is compacted.
func (v *View) Compacts(queue commitlog.QueueName) bool { return v.For(queue, CleanupPolicy) != Delete }

func (v *View) get(topic string, id ID) (Value, Source) {
	if s := v.topics[topic]; s != nil && s.values[id].set {
		return s.values[id].value, Topic
	}
	if v.store.values[id].set {
		return v.store.values[id].value, Store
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

// Topics returns, in order, the topics that have had a setting of their own, and have not been erased.
func (v *View) Topics() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Sorted(maps.Keys(v.topics))
}

// Changed returns the position of the last change of settings. A retirement counts as one: its record
// stays for good, so the answer is the same on every copy of a store, whichever resets it has erased.
func (v *View) Changed() commitlog.Position {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.changed
}

// ChangedFor is Changed for what is in force in one topic or, if that is empty, in the store. A topic is forgotten only
// after a retirement, so the answer never falls.
func (v *View) ChangedFor(topic string) commitlog.Position {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if s := v.topics[topic]; s != nil {
		return max(s.changed(), v.store.changed())
	}
	return v.store.changed()
}

// SetAt returns the position of the record that last set or reset one of the store's settings, or zero.
func (v *View) SetAt(id ID) commitlog.Position {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.store.values[id].at
}

// own returns a copy of what is set for the scope of a settings record.
func (v *View) own(r *commitlog.Record) scope {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if topic := r.Queue.Topic(); topic == "" {
		return v.store
	} else if s := v.topics[topic]; s != nil {
		return *s
	}
	return scope{}
}

// Changes reports whether a settings record would change anything.
func (v *View) Changes(r *commitlog.Record) bool {
	before := v.own(r)
	after := before
	for _, h := range r.Headers {
		after.set(h.Key, h.Value, 0)
	}
	for id := range count {
		if before.values[id].set != after.values[id].set || before.values[id].value != after.values[id].value {
			return true
		}
	}
	return false
}

// After returns the value that a settings record would put in force for its scope, and whether it gives the setting.
func (v *View) After(r *commitlog.Record, id ID) (value Value, given bool) {
	var s scope
	for _, h := range r.Headers {
		s.set(h.Key, h.Value, 0)
		given = given || h.Key == id.String()
	}
	switch {
	case s.values[id].set:
		return s.values[id].value, given
	case r.Queue.Topic() == "":
		return v.builtIn[id], given
	}
	return v.Get("", id), given
}

// HasOwn reports whether a topic has its own value of a setting.
func (v *View) HasOwn(topic string, id ID) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	_, source := v.get(topic, id)
	return source == Topic
}

// InForce reports whether a settings record is the last word on any setting.
func (v *View) InForce(r *commitlog.Record) bool {
	for _, setting := range v.own(r).values {
		if setting.at == r.Position {
			return true
		}
	}
	return false
}

// LastChangeOf returns the position of the last record that sets or resets any of a topic's own settings, or zero.
func (v *View) LastChangeOf(topic string) (last commitlog.Position) {
	for _, setting := range v.own(&commitlog.Record{Queue: commitlog.JoinName(topic, "")}).values {
		last = max(last, setting.at)
	}
	return last
}

// Restate returns records that say again what is in force, where its own record passes a test.
func (v *View) Restate(test func(commitlog.Position) bool) (records []commitlog.Record) {
	for _, topic := range append([]string{""}, v.Topics()...) {
		c := Change{topic: topic}
		for id, s := range v.own(&commitlog.Record{Queue: commitlog.JoinName(topic, "")}).values {
			c.assignments[id] = assignment{given: s.at != 0 && test(s.at), reset: !s.set, value: s.value}
		}
		records = append(records, c.Records()...)
	}
	return records
}
