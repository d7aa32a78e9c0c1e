//go:build linux

package soak

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid"
)

// An entry is a message that the store holds, may hold, or is about to be sent.
type entry struct {
	offset, source braid.Offset
	digest         uint64
	key, lookupKey string
	time           time.Time
	tombstone      bool
	serial         int // its place among all that its writer has sent

	storedFrom, storedBy time.Time    // bounds on its stored time
	deletedIn            int          // the step that deletes it, or math.MaxInt
	supersededBy         braid.Offset // the next with its key in a compacted queue, or braid.End
	missedAt             time.Time    // when it was first found to be gone, as it then has to stay
}

// A writerModel is one step ahead of the journal: a writer begins a step once it has reported the last.
type writerModel struct {
	bookmark
	ahead   plan     // after the step in doubt
	doubt   step     // the step that may be under way
	entries []*entry // of what that sends
	serial  int
}

// A model is what the journal says of the store. It learns from the store only whether a step that a kill
// left in doubt was taken, and which of the messages that a policy lets go have gone.
type model struct {
	retention time.Duration // of events, and of tombstones

	mu       sync.Mutex
	writers  [writers]writerModel
	queues   map[place][]*entry // in the order of their offsets
	followed offsets            // what the followers are to see next
	handled  offsets            // the group's cursors are at least here, since their outputs were followed
	token    braid.Token
	lastSeen [writers]int // the serial of the order that was followed last
	windows  map[*window]bool
	totals   map[string]int
}

func newModel(seed uint64, retention time.Duration) *model {
	m := &model{retention: retention, queues: map[place][]*entry{}, windows: map[*window]bool{}, totals: map[string]int{}}
	for w := range m.writers {
		p := plan{Seed: seed, Writer: w}
		m.writers[w] = writerModel{bookmark: bookmark{Plan: p, Previous: p}, ahead: p}
		m.lookAhead(&m.writers[w], time.Now())
	}
	return m
}

// lookAhead enters a writer's next step, which begins no earlier than from.
func (m *model) lookAhead(w *writerModel, from time.Time) {
	s := w.ahead.advance()
	w.doubt, w.entries = s, nil
	if s.action == abortBatch {
		return
	}
	for _, p := range slices.Concat(s.sent, s.derived) {
		w.serial++
		e := &entry{
			offset: p.offset, source: p.source, digest: digest(&p.Message), key: string(p.Key), lookupKey: string(p.LookupKeys[0]),
			time: p.Time, tombstone: p.Body == nil, serial: w.serial, storedFrom: from, deletedIn: math.MaxInt, supersededBy: braid.End,
		}
		if p.at.Topic == profiles {
			for _, older := range m.queues[p.at] {
				if older.key == e.key {
					older.supersededBy = min(older.supersededBy, e.offset)
				}
			}
		}
		m.queues[p.at], w.entries = append(m.queues[p.at], e), append(w.entries, e)
	}
	switch s.action {
	case deleteBefore:
		m.remove(w, s.at, func(e *entry) bool { return e.offset < s.offset })
	case deleteAt:
		m.remove(w, s.at, func(e *entry) bool { return e.offset == s.offset })
	case deleteKey:
		m.remove(w, s.at, func(e *entry) bool { return e.key == s.key })
	case deleteQueue:
		m.remove(w, s.at, func(*entry) bool { return true })
	case deleteLookupKey:
		for lane := range lanes {
			m.remove(w, place{s.at.Topic, s.at.Writer, lane}, func(e *entry) bool { return e.lookupKey == s.key })
		}
	}
}

func (m *model) remove(w *writerModel, at place, dies func(*entry) bool) {
	for _, e := range m.queues[at] {
		if dies(e) {
			e.deletedIn = min(e.deletedIn, w.Plan.Steps)
		}
	}
}

// settle records that the step in doubt was taken between two times.
func (m *model) settle(w *writerModel, began, ended time.Time) {
	for _, e := range w.entries {
		e.storedFrom, e.storedBy = began, ended
	}
	m.totals[string(w.doubt.action)]++
	m.totals[messages] += len(w.entries)
	w.bookmark = bookmark{Plan: w.ahead, Previous: w.Plan, Began: began}
	m.lookAhead(w, began)
}

func (m *model) acknowledge(a *ack) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := &m.writers[a.Writer]
	var want []braid.Offset
	switch w.doubt.action {
	case abortBatch:
	case schedule:
		want = append(want, braid.NoOffset)
	default:
		for _, p := range w.doubt.sent {
			want = append(want, p.offset)
		}
	}
	if !slices.Equal(a.Offsets, want) {
		return fmt.Errorf("step %s, of the %s, was given the offsets %v, want %v", w.doubt.name, w.doubt.action, a.Offsets, want)
	}
	m.settle(w, a.Began, a.Ended)
	return nil
}

// follow checks that a follower was given just the next message.
func (m *model) follow(s *sighting) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, e := m.followed.of(s.At), m.find(s.At, s.Offset)
	if s.Offset != *next {
		return fmt.Errorf("the follower of %v was given offset %d, want %d", s.At, s.Offset, *next)
	}
	if err := e.matches(*s); err != nil {
		return fmt.Errorf("a follower: %w", err)
	}
	switch s.At.Topic {
	case orders:
		if e.serial < m.lastSeen[s.At.Writer] {
			return fmt.Errorf("the topic's follower was given %v offset %d after a later message of its writer", s.At, s.Offset)
		}
		m.lastSeen[s.At.Writer], m.token = e.serial, s.Token
	case invoices, deadLetters:
		handled := m.handled.of(s.At.in(orders))
		*handled = max(*handled, e.source+1)
	}
	*next++
	m.totals[followedIn(s.At.Topic)]++
	return nil
}

func (m *model) find(at place, offset braid.Offset) *entry {
	i, found := slices.BinarySearchFunc(m.queues[at], offset, func(e *entry, o braid.Offset) int { return cmp.Compare(e.offset, o) })
	if !found {
		return nil
	}
	return m.queues[at][i]
}

func (e *entry) matches(s sighting) error {
	switch {
	case e == nil:
		return fmt.Errorf("%v offset %d was never sent, or had gone", s.At, s.Offset)
	case e.digest != s.Digest:
		return fmt.Errorf("%v offset %d is not the message that was sent", s.At, s.Offset)
	case s.Early:
		return fmt.Errorf("%v offset %d was released early", s.At, s.Offset)
	}
	return nil
}

func (m *model) count(work string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals[work]++
}

// resume fills in where the next life takes up.
func (m *model) resume(b *brief) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b.Followed, b.Token = m.followed, m.token
	for w := range m.writers {
		b.Writers[w] = m.writers[w].bookmark
	}
}
