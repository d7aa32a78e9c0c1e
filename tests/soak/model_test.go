//go:build linux

package soak

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// An entry is a message that the store holds, may hold, or is about to be sent.
type entry struct {
	refmodel.Entry // its Serial is its place among all that its writer has sent
	source         braid.Offset

	storedFrom, storedBy time.Time    // bounds on its stored time
	deletedIn            int          // the step that deletes it, or math.MaxInt
	supersededBy         braid.Offset // the next with its key in a compacted queue, or braid.End
	missedAt             time.Time    // when it was first found to be gone, as it then has to stay
}

func (e *entry) String() string {
	return fmt.Sprintf("%v offset %d (stored from %v to %v, deleted in step %d, superseded by %d, missed at %v)",
		e.Queue, e.Offset, e.storedFrom, e.storedBy, e.deletedIn, e.supersededBy, e.missedAt)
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
	history   history       // of which the totals count the batches that the store holds

	mu       sync.Mutex
	writers  [writers]writerModel
	queues   map[place]*refmodel.Queue[*entry] // dead messages stay while an open window may show them
	followed offsets                           // what the followers are to see next
	handled  offsets                           // the group's cursors are at least here, since their outputs were followed
	token    braid.Token
	lastSeen [writers]int // the serial of the order that was followed last
	windows  map[*window]bool
	totals   map[string]int
}

func newModel(seed uint64, retention time.Duration) *model {
	m := &model{
		retention: retention,
		queues:    map[place]*refmodel.Queue[*entry]{},
		windows:   map[*window]bool{},
		totals:    map[string]int{},
	}
	for _, at := range allPlaces {
		m.queues[at] = &refmodel.Queue[*entry]{}
	}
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
		f := refmodel.Fingerprint{Queue: p.at.queueName(), Offset: p.offset, Digest: digest(&p.Message)}
		e := &entry{
			Entry: refmodel.NewEntry(f, &p.Message), source: p.source,
			storedFrom: from, deletedIn: math.MaxInt, supersededBy: braid.End,
		}
		e.Serial = w.serial
		if p.at.Topic == profiles {
			for _, older := range m.queues[p.at].Messages {
				if older.Key == e.Key {
					older.supersededBy = min(older.supersededBy, e.Offset)
				}
			}
		}
		m.queues[p.at].Add(e)
		w.entries = append(w.entries, e)
	}
	kind, deletes := deletionKinds[s.action]
	if !deletes {
		return
	}
	d := refmodel.Deletion{Kind: kind, Key: s.key, Offset: s.offset}
	if kind != refmodel.DeleteLookupKey {
		m.noteDeletion(w, s.at, d)
		return
	}
	for lane := range lanes { // the writer deletes a lookup key from the whole topic
		m.noteDeletion(w, place{s.at.Topic, s.at.Writer, lane}, d)
	}
}

var deletionKinds = map[action]refmodel.DeletionKind{
	deleteBefore:    refmodel.DeleteBefore,
	deleteAt:        refmodel.DeleteAt,
	deleteKey:       refmodel.DeleteKey,
	deleteInBatch:   refmodel.DeleteKey,
	deleteLookupKey: refmodel.DeleteLookupKey,
	deleteQueue:     refmodel.DeleteQueue,
}

// noteDeletion records in the messages that a deletion covers that the writer's next step deletes them.
func (m *model) noteDeletion(w *writerModel, at place, d refmodel.Deletion) {
	for _, e := range m.queues[at].Messages {
		if d.Covers(&e.Entry) {
			e.deletedIn = min(e.deletedIn, w.Plan.Steps)
		}
	}
}

// confirmStep records that the step in doubt was taken between two times.
func (m *model) confirmStep(w *writerModel, began, ended time.Time) {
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
		return fmt.Errorf("step %s, of the %s, was given the offsets %v, want %v", w.doubt.name, w.doubt.action, a.Offsets,
			want)
	}
	m.confirmStep(w, a.Began, a.Ended)
	return nil
}

// follow checks that a follower was given just the next message.
func (m *model) follow(s *sighting) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.followed.of(s.At)
	if s.Offset != *next {
		return fmt.Errorf("the follower of %v was given offset %d, want %d", s.At, s.Offset, *next)
	}
	e, err := m.queues[s.At].CheckRecord(s.fingerprint())
	if err := errors.Join(err, s.checkDue()); err != nil {
		return fmt.Errorf("a follower: %w", err)
	}
	switch s.At.Topic {
	case orders:
		if e.Serial < m.lastSeen[s.At.Writer] {
			return fmt.Errorf("the topic's follower was given %v offset %d after a later message of its writer", s.At, s.Offset)
		}
		m.lastSeen[s.At.Writer], m.token = e.Serial, s.Token
	case invoices, deadLetters:
		handled := m.handled.of(s.At.in(orders))
		*handled = max(*handled, e.source+1)
	}
	*next++
	m.totals[followedIn(s.At.Topic)]++
	return nil
}

// find returns the message at an offset, or nil.
func (m *model) find(at place, offset braid.Offset) *entry {
	e, _ := m.queues[at].Find(offset)
	return e
}

func (m *model) count(work string) { m.add(work, 1) }

func (m *model) add(work string, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals[work] += n
}

// resume fills in where the next life takes up.
func (m *model) resume(b *brief) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b.Followed, b.Token = m.followed, m.token
	b.History, b.HistoryBatches = m.history, m.totals[historyBatches]
	for w := range m.writers {
		b.Writers[w] = m.writers[w].bookmark
	}
}
