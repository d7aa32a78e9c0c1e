package settings

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A topic whose settings have all been reset needs none of its records, and an erasure removes them for
// the name that they hold. The superseded ones go first, or a rebuild would bring an old value back. The
// resets go next, once a retirement has followed them, and a merge then leaves the topic's row out.

// A Span is the positions From..To-1.
type Span struct{ From, To commitlog.Position }

// include widens the span to the record at a position, unless that is zero.
func (s *Span) include(p commitlog.Position) {
	switch {
	case p == 0:
	case s.To == 0:
		*s = Span{p, p + 1}
	default:
		*s = Span{min(s.From, p), max(s.To, p+1)}
	}
}

// An Unset is a topic that has had settings of its own, and has none now.
type Unset struct {
	Topic      string
	Superseded Span                 // its records that are not in force start in here
	Resets     []commitlog.Position // of those that are
	Retired    bool                 // a retirement has followed them all
}

// unset returns the positions of the scope's resets, and whether it has nothing else.
func (s *scope) unset() (resets []commitlog.Position, is bool) {
	for _, v := range s.values {
		if v.set {
			return nil, false
		}
		if v.at != 0 {
			resets = append(resets, v.at)
		}
	}
	slices.Sort(resets)
	return slices.Compact(resets), true
}

// Unset returns, in order, the topics whose own settings have all been reset.
func (v *View) Unset() (topics []Unset) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for topic, s := range v.topics {
		if resets, is := s.unset(); is {
			topics = append(topics, Unset{topic, s.superseded, resets, s.changed() < v.store.retiredAt})
		}
	}
	slices.SortFunc(topics, func(a, b Unset) int { return cmp.Compare(a.Topic, b.Topic) })
	return topics
}

// merge keeps each scope's newest row. It leaves out that of a topic whose resets have been erased,
// unless an older file stays, whose row would then count again.
func (v *View) merge(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
	var oldest bool
	err := v.stack.Read(func(l *view.Layers[*memory, *view.Table]) error {
		oldest = len(tables) > 0 && tables[0].SameFile(l.Files[len(l.Files)-1])
		return nil
	})
	if err != nil {
		return err
	}
	return view.MergeTables(w, v.Lifecycle().Directory().Hash(), tables, func(key []byte, values []view.Section) error {
		row := values[len(values)-1]
		var s scope
		if err := s.decode(row); err != nil {
			return err
		}
		topic := commitlog.QueueName(key).Topic()
		resets, unset := s.unset()
		if oldest && topic != "" && unset && !slices.ContainsFunc(resets, removed.Kept) {
			v.forget(topic, s.changed())
			return nil
		}
		w.PutSection(row)
		return nil
	})
}

// forget removes a topic from memory, unless it has changed since a position.
func (v *View) forget(topic string, changed commitlog.Position) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if s := v.topics[topic]; s != nil && s.changed() == changed {
		delete(v.topics, topic)
	}
}
