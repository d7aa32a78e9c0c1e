// Package watch notifies followers and consumer groups that a queue or a cursor has changed. An append costs a few
// map lookups however many followers wait, and a waiting follower costs no processor time.
//
// The package has no lock of its own: the owner of a Hub serialises all calls, and callbacks run inside them. The
// hub keeps nothing for a scope that nobody watches.
package watch

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A Signal is shared by all who wait for the next change in one scope.
type Signal struct {
	// Changed is closed by that change, and At is then its record's position.
	Changed chan struct{}
	At      commitlog.Position

	scope   commitlog.QueueName
	waiting int
}

// A Listener is notified of each message and mark in a scope, and of each move of its group's cursors
// there. Its functions run under the append lock, so they must not block or call the store.
type Listener struct {
	Group string
	Scope commitlog.QueueName

	Appended, Moved func(queue commitlog.QueueName)
	Marked          func(mark *commitlog.Record)
}

// A ResetListener is notified when the application moves a cursor, and not when a reader commits it.
// Its function runs under the append lock.
type ResetListener struct {
	Cursor cursors.ID
	Reset  func()
}

type watchers struct {
	signal    *Signal
	listeners []*Listener
}

// A Hub holds signals and listeners by scope. A scope is a queue's name, a topic's name with its zero byte, or a
// prefix of topics' names. The zero Hub is empty, and its owner locks it.
type Hub struct {
	scopes  map[commitlog.QueueName]*watchers
	lengths []int       // the distinct lengths of the scopes that are prefixes
	counts  map[int]int // how many prefixes have each length

	resets map[string][]*ResetListener // by the key of their cursor

	inboxes
}

func isPrefix(scope commitlog.QueueName) bool { return len(scope.Topic()) == len(scope) }

// watchersOf returns the watchers of a scope, and adds the scope to the hub if it is new.
func (h *Hub) watchersOf(scope commitlog.QueueName) *watchers {
	if w := h.scopes[scope]; w != nil {
		return w
	}
	if h.scopes == nil {
		h.scopes = map[commitlog.QueueName]*watchers{}
		h.counts = map[int]int{}
	}
	w := new(watchers)
	h.scopes[scope] = w
	if isPrefix(scope) {
		h.counts[len(scope)]++
		if h.counts[len(scope)] == 1 {
			h.lengths = append(h.lengths, len(scope))
		}
	}
	return w
}

// removeIfIdle forgets a scope that nobody watches.
func (h *Hub) removeIfIdle(scope commitlog.QueueName, w *watchers) {
	if w.signal != nil || len(w.listeners) > 0 {
		return
	}
	delete(h.scopes, scope)
	if !isPrefix(scope) {
		return
	}
	h.counts[len(scope)]--
	if h.counts[len(scope)] == 0 {
		// The slice is cloned because Hub.each may be ranging over it.
		h.lengths = slices.DeleteFunc(slices.Clone(h.lengths), func(n int) bool { return n == len(scope) })
	}
}

// Wait returns the signal of a scope's next change. The caller passes it to Leave when done.
func (h *Hub) Wait(scope commitlog.QueueName) *Signal {
	w := h.watchersOf(scope)
	if w.signal == nil {
		w.signal = &Signal{Changed: make(chan struct{}), scope: scope}
	}
	w.signal.waiting++
	return w.signal
}

// Leave gives up a signal that Wait has returned, whether or not it has fired.
func (h *Hub) Leave(s *Signal) {
	s.waiting--
	if w := h.scopes[s.scope]; s.waiting == 0 && w != nil && w.signal == s {
		w.signal = nil
		h.removeIfIdle(s.scope, w)
	}
}

// Listen adds a listener.
func (h *Hub) Listen(l *Listener) {
	w := h.watchersOf(l.Scope)
	w.listeners = append(w.listeners, l)
}

// Remove removes a listener that Listen has added.
func (h *Hub) Remove(l *Listener) {
	w := h.scopes[l.Scope]
	w.listeners = slices.DeleteFunc(w.listeners, func(other *Listener) bool { return other == l })
	h.removeIfIdle(l.Scope, w)
}

// ListenForResets adds a listener for the resets of one cursor.
func (h *Hub) ListenForResets(l *ResetListener) {
	if h.resets == nil {
		h.resets = map[string][]*ResetListener{}
	}
	key := l.Cursor.Key()
	h.resets[key] = append(h.resets[key], l)
}

// RemoveResets removes a listener that ListenForResets has added.
func (h *Hub) RemoveResets(l *ResetListener) {
	key := l.Cursor.Key()
	h.resets[key] = slices.DeleteFunc(h.resets[key], func(other *ResetListener) bool { return other == l })
	if len(h.resets[key]) == 0 {
		delete(h.resets, key)
	}
}

// Idle reports whether nobody waits or listens.
func (h *Hub) Idle() bool { return len(h.scopes)+len(h.resets)+len(h.byGroup) == 0 }

// each visits the watchers of the scopes that a user's queue lies in.
func (h *Hub) each(queue commitlog.QueueName, visit func(commitlog.QueueName, *watchers)) {
	if queue < commitlog.FirstUserName {
		return
	}
	try := func(scope commitlog.QueueName) {
		if w := h.scopes[scope]; w != nil {
			visit(scope, w)
		}
	}
	topic := len(queue.Topic())
	try(queue)
	try(queue[:min(topic+1, len(queue))])
	for _, n := range h.lengths {
		if n <= topic {
			try(queue[:n])
		}
	}
}

// Changed announces a record that has just been applied. It calls the listeners of each scope that covers the
// record's queue, and fires their signals.
func (h *Hub) Changed(r *commitlog.Record) {
	if len(h.byGroup) > 0 {
		h.changed(r)
	}
	if r.Kind == commitlog.KindCursor {
		h.announceReset(r)
		return
	}
	h.each(r.Queue, func(scope commitlog.QueueName, w *watchers) {
		for _, l := range w.listeners {
			switch r.Kind {
			case commitlog.KindMessage:
				l.Appended(r.Queue)
			case commitlog.KindDead, commitlog.KindTrim, commitlog.KindDrop:
				l.Marked(r)
			}
		}
		h.fire(scope, w, r.Position)
	})
}

// announceReset calls the reset listeners of a cursor, unless the move is a reader's own commit.
func (h *Hub) announceReset(move *commitlog.Record) {
	listeners := h.resets[string(move.Key)]
	if len(listeners) == 0 {
		return
	}
	if v := cursors.ValueOf(move.Body); v.Holder != cursors.Nobody && !command.IsAdvance(v) {
		return
	}
	for _, l := range listeners {
		l.Reset()
	}
}

// ChangedAll fires every signal, for changes from a position on that have not been announced one by one.
func (h *Hub) ChangedAll(from commitlog.Position) {
	for scope, w := range h.scopes {
		h.fire(scope, w, from)
	}
	h.loseTrack()
}

// fire wakes those who wait on a scope's signal, and gives them the position of the change.
func (h *Hub) fire(scope commitlog.QueueName, w *watchers, at commitlog.Position) {
	if s := w.signal; s != nil {
		s.At = at
		w.signal = nil
		close(s.Changed)
		h.removeIfIdle(scope, w)
	}
}

// Moved announces the move of a cursor.
func (h *Hub) Moved(group string, queue commitlog.QueueName) {
	h.each(queue, func(_ commitlog.QueueName, w *watchers) {
		for _, l := range w.listeners {
			if l.Group == group {
				l.Moved(queue)
			}
		}
	})
}
