//go:build linux

package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

// spotCheck keeps the audits cheap: all but the last try the indexes of one queue in this many.
const spotCheck = 8

// A snapshot is all that a store at rest holds.
type snapshot struct {
	queues                   map[place][]sighting
	next, scheduled, cursors offsets
	pending                  int // scheduled messages and open transactions
}

// audit compares a store that nobody writes to with the model. It narrows the window to the steps that
// the store has taken, and returns what it holds. It tries the indexes of one queue in so many, and reads the
// whole history only if that is every queue.
func (m *model) audit(ctx context.Context, dir string, v *window, oneIn int) (_ *snapshot, err error) {
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	snap, err := takeSnapshot(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := m.locked(func() error { return m.explain(v, snap) }); err != nil {
		return nil, err
	}
	if v.toBatches, err = m.history.audit(ctx, s, v.fromBatches, v.toBatches, oneIn == 1); err != nil {
		return nil, err
	}
	return snap, m.auditIndexes(ctx, s, v, oneIn)
}

func takeSnapshot(ctx context.Context, s *braid.Store) (*snapshot, error) {
	snap := &snapshot{queues: map[place][]sighting{}}
	for _, at := range allPlaces {
		got, err := gather(at.queue(s).Read(ctx, braid.Start))
		info, infoErr := at.queue(s).Info(ctx)
		if err := errors.Join(err, infoErr); err != nil {
			return nil, fmt.Errorf("read %v: %w", at, err)
		}
		if info.Messages != int64(len(got)) {
			return nil, fmt.Errorf("%v counts %d messages, and yields %d", at, info.Messages, len(got))
		}
		snap.queues[at], *snap.next.of(at) = got, info.Next
	}
	for c, err := range s.Cursors(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		*snap.cursors.of(placeNamed[c.Topic+"/"+c.Queue]) = c.Offset
	}
	for m, err := range s.Scheduled(ctx, "") {
		if err != nil {
			return nil, err
		}
		snap.pending++
		if m.Topic != cancelledTopic {
			*snap.scheduled.of(placeNamed[m.Topic+"/"+m.Queue])++
		}
	}
	for _, err := range s.Transactions(ctx, "") {
		if err != nil {
			return nil, err
		}
		snap.pending++
	}
	return snap, nil
}

func gather(records iter.Seq2[braid.Record, error]) (got []sighting, err error) {
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		got = append(got, sight(placeNamed[r.Topic+"/"+r.Queue], &r))
	}
	return got, nil
}

// explain finds, for each writer, a number of whole steps in the window that gives just the snapshot.
func (m *model) explain(v *window, snap *snapshot) error {
	for _, at := range allPlaces {
		if next, seen := *snap.next.of(at), *v.arrived.of(at); next < seen {
			return fmt.Errorf("%v ends at %d, but its follower had come to %d", at, next, seen)
		}
	}
	v.arrived = snap.next
	for w := range writers {
		if err := m.explainWriter(v, w, snap); err != nil {
			return err
		}
	}
	m.noteMissing(v, snap)
	return nil
}

func (m *model) explainWriter(v *window, w int, snap *snapshot) error {
	first, last := v.from[w].Steps, v.to[w].Steps
	var endsErr, contentsErr error
	for ; v.from[w].Steps <= last; v.from[w].advance() {
		v.to[w] = v.from[w]
		if endsErr = v.checkEnds(w, snap); endsErr != nil {
			continue
		}
		if contentsErr = m.checkContents(v, w, snap); contentsErr == nil {
			return nil
		}
	}
	return fmt.Errorf("no number of writer %d's steps from %d to %d gives the store: %w", w, first, last,
		cmp.Or(contentsErr, endsErr))
}

// checkEnds compares what is cheap to compare: next offsets.
func (v *window) checkEnds(writer int, snap *snapshot) error {
	for _, at := range placesOf(writer) {
		got, want := *snap.next.of(at)+*snap.scheduled.of(at), v.to[writer].next(at)
		if mayTrail := at.Topic == invoices || at.Topic == deadLetters; got > want || got < want && !mayTrail {
			return fmt.Errorf("%v has taken %d messages, want %d", at, got, want)
		}
	}
	return nil
}

func (m *model) checkContents(v *window, writer int, snap *snapshot) error {
	if err := v.checkCursors(writer, &snap.cursors); err != nil {
		return err
	}
	for _, at := range placesOf(writer) {
		if err := m.checkQueue(v, at, snap.queues[at], everything); err != nil {
			return err
		}
		switch at.Topic {
		case orders:
			passed, outputs := *snap.cursors.of(at), *snap.next.of(at.in(invoices))+*snap.next.of(at.in(deadLetters))
			if passed != outputs {
				return fmt.Errorf("the group has passed %d messages of %v, and made %d outputs", passed, at, outputs)
			}
		case profiles:
			// Or a key whose tombstone has been removed would have an old value again.
			for _, s := range snap.queues[at] {
				if by := m.find(at, s.Offset).supersededBy; by < *snap.next.of(at) && !m.hasNewer(snap, s) {
					return fmt.Errorf("%v offset %d has outlived %d, which superseded it", at, s.Offset, by)
				}
			}
		}
	}
	return nil
}

func (m *model) hasNewer(snap *snapshot, old sighting) bool {
	key := m.find(old.At, old.Offset).Key
	return slices.ContainsFunc(snap.queues[old.At], func(s sighting) bool {
		return s.Offset > old.Offset && m.find(s.At, s.Offset).Key == key
	})
}

// noteMissing records which messages have gone, so that they may not come back.
func (m *model) noteMissing(v *window, snap *snapshot) {
	now := time.Now()
	for at, q := range m.queues {
		held := snap.queues[at]
		for _, e := range q.Messages {
			if len(held) > 0 && held[0].Offset == e.Offset {
				held = held[1:]
				continue
			}
			if e.Offset >= *snap.next.of(at) || !e.missedAt.IsZero() {
				continue
			}
			e.missedAt = now
			switch {
			case at.Topic == events:
				m.totals[expired]++
			case e.deletedIn >= v.to[at.Writer].Steps:
				m.totals[compacted]++
			}
		}
	}
	m.forget()
}

// auditIndexes makes a lookup by key, one by lookup key and a seek in each of some queues.
func (m *model) auditIndexes(ctx context.Context, s *braid.Store, v *window, oneIn int) error {
	rng := rand.New(rand.NewPCG(v.to[0].Seed, uint64(v.to[0].Steps)))
	for _, at := range allPlaces {
		if rng.IntN(oneIn) != 0 {
			continue
		}
		for _, key := range []string{drawKey(rng, at), drawLookupKey(rng, at.Writer)} {
			got, err := gather(s.Lookup(ctx, at.Topic.String(), []byte(key)))
			if err != nil {
				return err
			}
			if err := m.locked(func() error { return m.checkLookup(v, at.Topic, at.Writer, key, got) }); err != nil {
				return err
			}
		}
		t := drawTime(rng, v.to[at.Writer].Steps-rng.IntN(500))
		offset, found, err := at.queue(s).OffsetAt(ctx, t)
		if err != nil {
			return err
		}
		if !found {
			offset = braid.End
		}
		if err := m.locked(func() error { return m.checkSeek(v, at, t, offset) }); err != nil {
			return err
		}
	}
	return nil
}

// resolve confirms the steps that a kill left in doubt, and that an audit has found in the store.
func (m *model) resolve(v *window) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v.toBatches > m.totals[historyBatches] {
		m.totals[historyBatches] = v.toBatches
	}
	for i := range m.writers {
		if w := &m.writers[i]; v.to[i].Steps > w.Plan.Steps {
			m.totals[foundInDoubt]++
			m.confirmStep(w, w.Began, v.ended)
		}
	}
}

// checkDrained checks a store whose application has finished its work, and compacted it after a time.
func (m *model) checkDrained(v *window, snap *snapshot, compactedAfter time.Time) error {
	if snap.pending > 0 {
		return fmt.Errorf("%d scheduled messages and transactions are left", snap.pending)
	}
	for _, at := range allPlaces {
		want := v.to[at.Writer].next(at)
		if next, seen := *snap.next.of(at), *m.followed.of(at); next != want || at.Topic.followed() && seen != want {
			return fmt.Errorf("%v ends at %d and was followed to %d, want %d", at, next, seen, want)
		}
		for _, s := range snap.queues[at] {
			e := m.find(at, s.Offset)
			if e.supersededBy < want || at.Topic == events && e.storedBy.Add(m.retention).Before(compactedAfter) {
				return fmt.Errorf("%v has outlived Compact", e)
			}
		}
	}
	return nil
}
