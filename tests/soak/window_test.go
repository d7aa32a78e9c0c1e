//go:build linux

package soak

import (
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// A window is the time in which the store was looked at. The store had taken at least the steps of from
// when it began, and at most those of to when it ended.
type window struct {
	began, ended time.Time
	from, to     [writers]plan
	arrived      offsets // as it began, each deferred queue had come at least this far
	handled      offsets // and so had the group's cursors

	fromBatches, toBatches int // of the history, as from and to are of the writers
}

// begin opens a window. Until it is released, the model forgets nothing that it may show.
func (m *model) begin() *window {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := &window{began: time.Now(), arrived: m.followed, handled: m.handled, fromBatches: m.totals[historyBatches]}
	for w := range m.writers {
		v.from[w] = m.writers[w].Plan
	}
	m.windows[v] = true
	return v
}

// end closes a window. The model must have heard all that had been reported when the looking ended.
func (m *model) end(v *window) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v.ended = time.Now()
	v.toBatches = min(m.totals[historyBatches]+1, m.history.Batches)
	for w := range m.writers {
		v.to[w] = m.writers[w].ahead
	}
}

// locked runs a check with the model locked.
func (m *model) locked(check func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return check()
}

func (m *model) release(v *window) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.windows, v)
}

// forget drops the entries that had gone before every open window, which bounds the model's memory.
func (m *model) forget() {
	oldest := time.Now()
	for v := range m.windows {
		if v.began.Before(oldest) {
			oldest = v.began
		}
	}
	for _, q := range m.queues {
		q.Remove(func(e *entry) bool { return e.missedBefore(oldest) })
	}
}

func (e *entry) missedBefore(t time.Time) bool { return !e.missedAt.IsZero() && e.missedAt.Before(t) }

// may says whether the store can have held a message at some time in the window.
func (v *window) may(at place, e *entry) bool {
	return e.Offset < v.to[at.Writer].next(at) && e.deletedIn >= v.from[at.Writer].Steps && !e.missedBefore(v.began)
}

// must says whether the store had to hold a message all through the window.
func (m *model) must(v *window, at place, e *entry) bool {
	arrived, to := v.from[at.Writer].next(at), &v.to[at.Writer]
	if at.Topic.deferred() {
		arrived = *v.arrived.of(at)
	}
	expired := (at.Topic == events || e.Tombstone) && !e.storedFrom.Add(m.retention).After(v.ended)
	return e.Offset < arrived && e.deletedIn >= to.Steps && e.supersededBy >= to.next(at) && !expired
}

// presence returns the rule for whether an answer from the window has to show a message of a queue.
func (m *model) presence(v *window, at place) func(*entry) refmodel.Presence {
	return func(e *entry) refmodel.Presence {
		switch {
		case !v.may(at, e):
			return refmodel.Forbidden
		case m.must(v, at, e):
			return refmodel.Required
		}
		return refmodel.Optional
	}
}

func everything(*entry) bool { return true }

// checkQueue compares an answer with the messages of a queue that the query asked for.
func (m *model) checkQueue(v *window, at place, got []sighting, asked func(*entry) bool) error {
	fingerprints := make([]refmodel.Fingerprint, len(got))
	for i, s := range got {
		if err := s.checkDue(); err != nil {
			return err
		}
		fingerprints[i] = s.fingerprint()
	}
	presence := m.presence(v, at)
	return m.queues[at].CheckRead(fingerprints, func(e *entry) refmodel.Presence {
		if !asked(e) {
			return refmodel.Forbidden
		}
		return presence(e)
	})
}

// checkLookup compares an answer with the messages of a topic that carry one of a writer's keys.
func (m *model) checkLookup(v *window, t topic, writer int, key string, got []sighting) error {
	var byLane [lanes][]sighting
	for _, s := range slices.Backward(got) {
		byLane[s.At.Lane] = append(byLane[s.At.Lane], s)
	}
	for lane, list := range byLane {
		if err := m.checkQueue(v, place{t, writer, lane}, list, func(e *entry) bool { return e.Carries(key) }); err != nil {
			return fmt.Errorf("lookup of %s: %w", key, err)
		}
	}
	lastFirst := func(a, b sighting) int { return m.find(b.At, b.Offset).Serial - m.find(a.At, a.Offset).Serial }
	if !t.deferred() && !slices.IsSortedFunc(got, lastFirst) {
		return fmt.Errorf("lookup of %s in %v is out of order: %v", key, t, got)
	}
	return nil
}

// checkSeek compares an offset, or braid.End for none, with the lowest whose time is t or later.
func (m *model) checkSeek(v *window, at place, t time.Time, got braid.Offset) error {
	if err := m.queues[at].CheckSeek(t, got, m.presence(v, at)); err != nil {
		return fmt.Errorf("%v: %w", at, err)
	}
	return nil
}

// checkCursors takes the reader's cursors in events and the group's in orders, with 0 for none.
func (v *window) checkCursors(writer int, got *offsets) error {
	from, to := &v.from[writer], &v.to[writer]
	for lane := range lanes {
		read, billed := place{events, writer, lane}, place{orders, writer, lane}
		if o := *got.of(read); o < from.Cursors[lane] || o > to.Cursors[lane] {
			return fmt.Errorf("the cursor of %v is at %d, want %d to %d", read, o, from.Cursors[lane], to.Cursors[lane])
		}
		if o := *got.of(billed); o < *v.handled.of(billed) || o > to.next(billed) {
			return fmt.Errorf("the cursor of %v is at %d, want %d to %d", billed, o, *v.handled.of(billed), to.next(billed))
		}
	}
	return nil
}

// checkCount compares a number with that of a topic's messages.
func (m *model) checkCount(v *window, t topic, got int) error {
	least, most := 0, 0
	for at, q := range m.queues {
		if at.Topic == t {
			required, allowed := q.CountRange(m.presence(v, at))
			least += required
			most += allowed
		}
	}
	if got < least || got > most {
		return fmt.Errorf("%v has %d messages, want %d to %d", t, got, least, most)
	}
	return nil
}
