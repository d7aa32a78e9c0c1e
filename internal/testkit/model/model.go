// Package model is a store as a plain list in memory, and checks a real one against it.
//
// A State is never changed once a caller has it: each operation returns a new one, so that the simulator can keep all
// the states that a crash may go back to. Every query is answered by a search of the whole list, with no index.
//
// A State keeps a message that has expired until the cleaner has marked it. State.At gives what queries find.
package model

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// A Queue is what is known of a queue besides its messages.
type Queue struct {
	Start, Next commitlog.Offset
	Listed      bool
}

// A Scoped is a setting of a topic or, if that is empty, of the store.
type Scoped struct {
	Topic string
	ID    settings.ID
}

// A place identifies a message.
type place struct {
	queue  commitlog.QueueName
	offset commitlog.Offset
}

func placeOf(m *commitlog.Record) place { return place{m.Queue, m.Offset} }

// A State is all that a store holds. Its methods return a changed copy.
type State struct {
	Messages []*commitlog.Record // the live ones, in order of appending
	Queues   map[commitlog.QueueName]Queue
	Settings map[Scoped]settings.Value // those that have been set
	Messaging

	// expired has the messages that stand for their own receipts, and whose keys had expired when their window was
	// lengthened. It may have dead ones too.
	expired map[place]bool

	dying []*commitlog.Record // the messages that have gone since the last call of KeepKeys

	// end lies past the position of each message and join. Only their order is the same as in a real store.
	end commitlog.Position
}

// Empty returns the state of a new store.
func Empty() *State {
	return &State{Queues: map[commitlog.QueueName]Queue{}, Settings: map[Scoped]settings.Value{}, Messaging: Messaging{
		Cursors: map[cursors.ID]cursors.Value{}, Receipts: map[dedupe.Key]*Remembered{}, Transactions: map[string]*Transaction{},
		Joins: map[cursors.ID]cursors.Join{},
	}, expired: map[place]bool{}}
}

func (s *State) clone() *State {
	return &State{
		slices.Clone(s.Messages), maps.Clone(s.Queues), maps.Clone(s.Settings), s.Messaging.clone(),
		maps.Clone(s.expired), slices.Clone(s.dying), s.end,
	}
}

// Setting returns a topic's value of a setting, and whether it has been set at all.
func (s *State) Setting(topic string, id settings.ID) (settings.Value, bool) {
	if v, set := s.Settings[Scoped{topic, id}]; set {
		return v, true
	}
	v, set := s.Settings[Scoped{"", id}]
	return v, set
}

func (s *State) settingOr(topic string, id settings.ID, builtIn settings.Value) settings.Value {
	if v, set := s.Setting(topic, id); set {
		return v
	}
	return builtIn
}

// Compacts reports whether a topic's policy includes compaction.
func (s *State) Compacts(topic string) bool {
	return s.settingOr(topic, settings.CleanupPolicy, settings.Delete) != settings.Delete
}

// Append stores a batch at a time.
func (s *State) Append(batch []commitlog.Record, now commitlog.Stamp) *State {
	s = s.clone()
	for _, m := range batch {
		s.add(s.stamped(m, now))
	}
	return s
}

func (s *State) stamped(m commitlog.Record, now commitlog.Stamp) commitlog.Record {
	m.StoredAt = now
	if m.Expires != 0 {
		m.Expires = max(m.Expires, now.Add(-command.MaxOverdue))
	}
	if !m.OwnTime || s.settingOr(m.Queue.Topic(), settings.MessageTimestampType, settings.CreateTime) == settings.LogAppendTime {
		m.Time = now.Time()
		m.OwnTime = false
	}
	return m
}

// add changes the state itself, and returns the message's offset.
func (s *State) add(m commitlog.Record) commitlog.Offset {
	q := s.Queues[m.Queue]
	m.Offset = q.Next
	m.Position = s.nextPosition()
	s.Messages = append(s.Messages, &m)
	s.Queues[m.Queue] = Queue{q.Start, q.Next + 1, true}
	return m.Offset
}

func (s *State) nextPosition() commitlog.Position {
	s.end++
	return s.end - 1
}

// SkipTo raises a queue's next offset.
func (s *State) SkipTo(name commitlog.QueueName, next commitlog.Offset) *State {
	s = s.clone()
	if q := s.Queues[name]; next > q.Next {
		s.Queues[name] = Queue{q.Start, next, true}
	}
	return s
}

// Configure sets a setting or, given nil, resets it. A longer dedupe window brings back no key.
func (s *State) Configure(topic string, id settings.ID, value *settings.Value, now commitlog.Stamp) *State {
	before := s
	s = s.clone()
	if id.StoreWide() {
		topic = ""
	}
	delete(s.Settings, Scoped{topic, id})
	if value != nil {
		s.Settings[Scoped{topic, id}] = *value
	}
	for _, m := range s.Where(func(m *commitlog.Record) bool { return m.KeyIsDedupeKey }) {
		_, r := ownReceipt(m, now)
		if s.expiry(r.Topic, 0) > before.expiry(r.Topic, 0) && !before.withinWindow(r, now) {
			s.expired[placeOf(m)] = true
		}
	}
	for key, r := range before.Receipts {
		if s.expiry(r.Topic, 0) > before.expiry(r.Topic, 0) && !before.withinWindow(r, now) {
			ended := *r
			ended.Ended = true
			s.Receipts[key] = &ended
		}
	}
	return s
}

// Without removes messages, and nothing else. KeepKeys has to follow.
func (s *State) Without(doomed func(*commitlog.Record) bool) *State {
	s = s.clone()
	s.dying = append(s.dying, s.Where(doomed)...)
	s.Messages = slices.DeleteFunc(s.Messages, doomed)
	return s
}

// Trim deletes a queue's start.
func (s *State) Trim(name commitlog.QueueName, before commitlog.Offset) *State {
	s = s.Without(func(m *commitlog.Record) bool { return m.Queue == name && m.Offset < before })
	if q, known := s.Queues[name]; known {
		q.Start = max(q.Start, min(before, q.Next))
		s.Queues[name] = q
	}
	return s
}

// Where returns the messages that pass a test, in order of appending.
func (s *State) Where(test func(*commitlog.Record) bool) (found []*commitlog.Record) {
	for _, m := range s.Messages {
		if test(m) {
			found = append(found, m)
		}
	}
	return found
}

// HasKey reports whether a message's key is the given one.
func HasKey(m *commitlog.Record, key []byte) bool {
	return m.Key != nil && key != nil && bytes.Equal(m.Key, key)
}

// HasLookupKey reports whether a message carries a lookup key.
func HasLookupKey(m *commitlog.Record, key []byte) bool {
	return slices.ContainsFunc(m.LookupKeys, func(k []byte) bool { return bytes.Equal(k, key) })
}

// Within reports whether a message is in a queue or, if the scope names none, in its topic.
func Within(m *commitlog.Record, scope commitlog.QueueName) bool {
	return m.Queue == scope || commitlog.JoinName(m.Queue.Topic(), "") == scope
}

func supersedes(later, m *commitlog.Record) bool {
	return later.Queue == m.Queue && later.Offset > m.Offset && HasKey(later, m.Key)
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// Same reports whether two messages are equal in all that a user can see or depends on.
func Same(a, b *commitlog.Record) bool {
	return a.Queue == b.Queue && a.Offset == b.Offset && a.StoredAt == b.StoredAt && a.Time == b.Time &&
		a.Expires == b.Expires && bytes.Equal(a.Envelope, b.Envelope) &&
		a.KeyIsDedupeKey == b.KeyIsDedupeKey && a.Tag == b.Tag && sameBytes(a.Key, b.Key) && sameBytes(a.Body, b.Body) &&
		slices.EqualFunc(a.LookupKeys, b.LookupKeys, bytes.Equal) &&
		slices.EqualFunc(a.Headers, b.Headers, func(x, y commitlog.Header) bool { return x.Key == y.Key && sameBytes(x.Value, y.Value) })
}

// Diff returns how a state differs from the one that is wanted, or nil.
func (s *State) Diff(want *State) error {
	switch {
	case !maps.Equal(s.Queues, want.Queues):
		return fmt.Errorf("the queues are %+q, want %+q", fmt.Sprint(s.Queues), fmt.Sprint(want.Queues))
	case !maps.Equal(s.Settings, want.Settings):
		return fmt.Errorf("the settings are %v, want %v", s.Settings, want.Settings)
	}
	return cmp.Or(diffMessages(s.Messages, want.Messages), s.diffExpired(want), s.diff(&want.Messaging), s.diffJoins(want))
}

func (s *State) diffExpired(want *State) error {
	differ := s.Where(func(m *commitlog.Record) bool { return s.expired[placeOf(m)] != want.expired[placeOf(m)] })
	if len(differ) == 0 {
		return nil
	}
	return fmt.Errorf("the keys of %s have expired for good and should not have, or the reverse", names(differ))
}

func diffMessages(got, want []*commitlog.Record) error {
	if slices.EqualFunc(got, want, Same) {
		return nil
	}
	for i := range min(len(got), len(want)) {
		if placeOf(got[i]) == placeOf(want[i]) && !Same(got[i], want[i]) {
			return fmt.Errorf("got %+q, want %+q", fmt.Sprintf("%+v", *got[i]), fmt.Sprintf("%+v", *want[i]))
		}
	}
	return fmt.Errorf("got %s, want %s", names(got), names(want))
}

// listOf returns a list of one message, or none for nil.
func listOf(m *commitlog.Record) []*commitlog.Record {
	if m == nil {
		return nil
	}
	return []*commitlog.Record{m}
}

func name(m *commitlog.Record) string {
	topic, queue := m.Queue.Split()
	return fmt.Sprintf("%s/%s#%d", topic, queue, m.Offset)
}

func names(messages []*commitlog.Record) (list []string) {
	for _, m := range messages {
		list = append(list, name(m))
	}
	return list
}
