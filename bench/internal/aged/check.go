package aged

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return harness.Wrongf("%s is %v, want %v", what, got, want)
	}
	return nil
}

func (q *queue) wrongf(format string, args ...any) error {
	return harness.Wrongf("in %s/%s, %s", q.Topic, q.Name, fmt.Sprintf(format, args...))
}

// collect returns all that an iterator yields.
func collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	all := make([]T, 0, listLength)
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// checkEach checks that an answer has an item for each that is wanted, and then checks each pair.
func checkEach[G, W any](got []G, want []W, check func(G, W) error) error {
	if err := expect("the length of the answer", len(got), len(want)); err != nil {
		return err
	}
	for i := range got {
		if err := check(got[i], want[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkRecord checks that a record is the live message at an offset.
func (q *queue) checkRecord(got braid.Record, offset braid.Offset) error {
	if got.Topic != q.Topic || got.Queue != q.Name || got.Offset != offset || !q.isLive(offset) {
		return q.wrongf("the answer has offset %d of %s/%s, want %d if that is alive",
			got.Offset, got.Topic, got.Queue, offset)
	}
	want := q.Entries[offset].message(offset)
	same := bytes.Equal(got.Key, want.Key) && bytes.Equal(got.Body, want.Body) && got.Tag == want.Tag &&
		slices.EqualFunc(got.LookupKeys, want.LookupKeys, bytes.Equal) && got.Time.Equal(q.timeOf(offset)) &&
		got.ExpiresAt.Equal(want.ExpiresAt)
	if !same {
		return q.wrongf("offset %d holds %+v, want %+v", offset, got.Message, want)
	}
	return nil
}

func (q *queue) checkInfo(got braid.QueueInfo) error {
	want := braid.QueueInfo{Topic: q.Topic, Queue: q.Name, First: q.next(), Next: q.next(), Messages: int64(len(q.Live))}
	if len(q.Live) > 0 {
		want.First = q.Live[0]
		want.LastTime = q.timeOf(q.Live[len(q.Live)-1]).UTC()
	}
	return expect("a queue's description", got, want)
}

func (q *queue) checkCursor(got braid.CursorInfo, group string) error {
	offset, found := q.Cursors[group]
	lag := int64(len(q.from(offset)))
	if !found || got.Group != group || got.Queue != q.Name || got.Offset != offset || got.Lag != lag {
		return q.wrongf("a cursor is %+v, want that of %s at %d with a lag of %d", got, group, offset, lag)
	}
	return nil
}

// audit compares all that the store holds with the model.
func (s *store) audit() error {
	if err := s.learnCompaction(); err != nil {
		return err
	}
	large := []*queue{s.Lobby, s.Hall, s.Presence, s.Journal}
	for _, q := range slices.Concat(s.Rooms, s.Notices, s.Calls, large) {
		if err := s.auditQueue(q); err != nil {
			return fmt.Errorf("audit %s/%s: %w", q.Topic, q.Name, err)
		}
	}
	reminders := 0
	for _, a := range s.Accounts {
		reminders += len(a.Reminders)
	}
	nextMonth := s.clock.now().Add(30 * day)
	for m, err := range s.db.Scheduled(ctx, "") {
		if err != nil {
			return err
		}
		if m.DeliverAt.After(nextMonth) {
			reminders--
		}
	}
	open, err := collect(s.db.Transactions(ctx, ""))
	if err != nil {
		return err
	}
	stats, err := s.db.Stats(ctx)
	return errors.Join(err, stats.Health, expect("the hold on expiry", stats.ExpiryHold, time.Duration(0)),
		expect("the count of missing reminders", reminders, 0), checkEach(open, s.Transactions, checkTransaction))
}

func checkTransaction(got braid.Transaction, want transaction) error {
	return expect("an open transaction", got.Name, want.Name)
}

func (s *store) auditQueue(q *queue) error {
	h := s.handle(q)
	records, err := collect(h.Read(ctx, braid.Start))
	if err != nil {
		return err
	}
	cursors, err := collect(h.Cursors(ctx))
	if err != nil {
		return err
	}
	return errors.Join(checkEach(records, q.Live, q.checkRecord), checkEach(cursors, q.groups(), q.checkCursor))
}

// learnCompaction takes from the model what compaction may remove and has removed. The cleaner chooses when.
func (s *store) learnCompaction() error {
	q, held := s.Presence, map[braid.Offset]bool{}
	err := s.handle(q).Scan(ctx, braid.Start, func(r *braid.Record) bool {
		held[r.Offset] = true
		return true
	})
	q.Live = slices.DeleteFunc(q.Live, func(offset braid.Offset) bool {
		e := q.Entries[offset]
		return !held[offset] && (e.Superseded || e.Tombstone)
	})
	return err
}
