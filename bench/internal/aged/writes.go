package aged

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	// writesPerTurn keeps what the turns add small beside the smaller store.
	writesPerTurn = 8
	// deliveryTimeout ends the wait for a message that a faulty store would never deliver.
	deliveryTimeout = time.Minute
)

// writeCalls add to the store. The audit after the last call checks what they have stored.
func writeCalls() []call {
	calls := []call{
		{method: "Queue.Append", detail: "a room", do: postAnywhere},
		{method: "Queue.Append", detail: "a duplicate", do: sendDuplicate},
		{method: "Queue.Append", detail: "a new queue", do: func(s *store) error {
			q := &queue{Topic: callsTopic, Name: fmt.Sprint("new-", s.nextSerial())}
			s.Calls = append(s.Calls, q)
			return s.send(q, s.newEntry(nobody))
		}},
		{method: "Queue.Append", detail: "scheduled", do: func(s *store) error {
			return s.remindNextYear(pick(s, s.census.accounts))
		}},
		{method: "Queue.Append", detail: "expiring", do: func(s *store) error {
			return s.send(aRoom.pick(s), s.newEntry(nobody).expiring(s.clock.now().Add(365*day)))
		}},
		{method: "Queue.Append", detail: "if the key is absent", do: func(s *store) error {
			return s.sendIf(aRoom.pick(s), s.newEntry(nobody), braid.ExpectAbsent())
		}},
		{method: "Queue.Append", detail: "if the key is unchanged", do: func(s *store) error {
			q, offset := s.pickMessage(compacted)
			e := entry{Key: q.Entries[offset].Key, Previous: offset, Sender: nobody}
			s.Versions[e.Key] = q.next()
			return s.sendIf(q, e, braid.ExpectLatest(offset))
		}},
		{method: "Queue.Count", detail: "a room whose last message has just expired", do: countPastExpiry, perTurn: 2},
		{method: "Store.Write", detail: "ten rooms", do: writeBatch, perTurn: 2},
		{method: "Store.Sync", detail: "one message", perTurn: 2, do: func(s *store) error {
			err := s.untimed(func() error { return postAnywhere(s) })
			return errors.Join(err, s.time(func() error { return s.db.Sync(ctx) }))
		}},
		{method: "Queue.SkipTo", do: skip},
		{method: "Cursor.Commit", do: func(s *store) error {
			q, group := s.pickCursor()
			return s.commitCursor(q, group, pick(s, q.Live))
		}},
		{method: "Cursor.Advance", do: advanceCursor},
		{method: "Cursor.CommitTime", do: commitTime},
		{method: "Cursor.Follow", detail: "a room", do: followCursor},
		{method: "Scope.Follow", detail: "a new message and its deletion", do: hearOfDeletion(followTopic), perTurn: 2},
		{method: "Inbox.Follow", detail: "a new message and its deletion", do: hearOfDeletion(followInbox), perTurn: 2},
		{method: "Inbox.Changes", detail: "a new message and its deletion", do: hearOfDeletion(syncInbox), perTurn: 2},
		{method: "Inbox.MarkRead", do: markRead},
		{method: "Scope.Consume", detail: "from an append to its handler", do: consumeNotices, perTurn: 1},
		{
			method: "Scope.Consume", detail: "starting", do: startConsuming, perTurn: 1,
			grows: "A group that starts looks for work in each queue of its scope",
		},
		{method: "Store.Prepare", do: func(s *store) error {
			t, err := s.prepare()
			return errors.Join(err, s.untimed(func() error { return s.abort(t) }))
		}},
		{method: "Store.Commit", do: func(s *store) error { return s.endTransaction(s.commit) }},
		{method: "Store.Abort", do: func(s *store) error { return s.endTransaction(s.abort) }},
		{method: "Store.Configure", do: configure, perTurn: 1},
	}
	for i := range calls {
		if calls[i].perTurn == 0 {
			calls[i].perTurn = writesPerTurn
		}
	}
	return calls
}

func postAnywhere(s *store) error {
	room, account := s.pickMember()
	return s.post(room, s.newEntry(account))
}

// sendDuplicate sends one of the last day's messages to the lobby again.
func sendDuplicate(s *store) error {
	q := s.Lobby
	offset := pick(s, q.since(s.morning(days-1)))
	if previous := q.Entries[offset].Previous; previous != braid.Start {
		offset = previous
	}
	h, m := s.handle(q), q.Entries[offset].message(offset)
	option := braid.DedupeKey(string(m.Key))
	got, err := timed(s, func() (braid.Receipt, error) { return h.Append(ctx, m, option) })
	if err == nil && (!got.Duplicate || got.Offset != offset) {
		return q.wrongf("the receipt is %+v, want a duplicate of offset %d", got, offset)
	}
	return err
}

func writeBatch(s *store) error {
	var b braid.Batch
	var rooms []*queue
	var entries []entry
	for len(rooms) < listLength {
		q := aRoom.pick(s)
		if slices.Contains(rooms, q) {
			continue
		}
		e := s.newEntry(nobody)
		m := e.message(q.next())
		if err := b.Append(q.Topic, q.Name, m, braid.DedupeKey(string(m.Key))); err != nil {
			return err
		}
		rooms = append(rooms, q)
		entries = append(entries, e)
	}
	receipts, err := timed(s, func() ([]braid.Receipt, error) { return s.db.Write(ctx, &b) })
	if err != nil {
		return err
	}
	for i, receipt := range receipts {
		err = errors.Join(err, s.noteStored(rooms[i], entries[i], receipt))
	}
	return errors.Join(err, expect("the count of receipts", len(receipts), len(rooms)))
}

func countPastExpiry(s *store) error {
	q := aRoom.pick(s)
	if err := s.untimed(func() error { return s.send(q, s.newEntry(nobody).expiring(s.clock.now())) }); err != nil {
		return err
	}
	q.kill(q.newest())
	return count(s, place{pick: func(*store) *queue { return q }})
}

func skip(s *store) error {
	q := aRoom.pick(s)
	h := s.handle(q)
	q.Entries = append(q.Entries, entry{Previous: braid.Start})
	err := s.time(func() error { return h.SkipTo(ctx, q.next()) })
	if err != nil {
		return err
	}
	info, err := h.Info(ctx)
	return errors.Join(err, q.checkInfo(info))
}

// advanceCursor moves on a cursor in the lobby, where nearly all are behind.
func advanceCursor(s *store) error {
	q, group := s.Lobby, pick(s, s.census.lobbyGroups)
	c, next := s.handle(q).Cursor(group), min(q.Cursors[group]+1, q.next())
	q.setCursor(group, next)
	return s.time(func() error { return c.Advance(ctx, next) })
}

func commitTime(s *store) error {
	q, group := s.pickCursor()
	c, t := s.handle(q).Cursor(group), q.timeOf(pick(s, q.Live))
	q.setCursor(group, q.since(t)[0])
	return s.time(func() error { return c.CommitTime(ctx, t) })
}

func followCursor(s *store) error {
	q, group := s.pickCursor()
	if err := s.untimed(func() error { return s.commitCursor(q, group, q.Live[0]) }); err != nil {
		return err
	}
	c, want := s.handle(q).Cursor(group), first(q.Live, pageLength)
	got, err := list(s, func() iter.Seq2[braid.Record, error] { return c.Follow(ctx, braid.Limit(len(want))) })
	if err != nil {
		return err
	}
	q.setCursor(group, want[len(want)-1]+1)
	return checkEach(got, want, q.checkRecord)
}

// A consumer is the push group, while it runs.
type consumer struct {
	handled chan braid.Record
	ended   chan error
	cancel  context.CancelFunc
}

// startConsumer starts the push group, and times how long it takes to find a message in the queue that sorts last.
func (s *store) startConsumer() (*consumer, error) {
	running, cancel := context.WithCancel(ctx)
	c := &consumer{handled: make(chan braid.Record, 1), ended: make(chan error, 1), cancel: cancel}
	err := s.untimed(func() error { return s.send(s.Journal, s.newEntry(nobody)) })
	return c, errors.Join(err, s.deliver(c, s.Journal, func() error {
		go func() {
			c.ended <- s.db.Topic(noticesTopic).Consume(running, pushGroup, braid.GroupOptions{}, c.handle)
		}()
		return nil
	}))
}

func (c *consumer) handle(running context.Context, d *braid.Delivery) error {
	select {
	case c.handled <- d.Record:
		return nil
	case <-running.Done():
		return running.Err()
	}
}

func (c *consumer) stop() error {
	c.cancel()
	if err := <-c.ended; !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the group has ended by itself: %w", err)
	}
	return nil
}

// deliver times a step, and the wait until the group has handled the last message of a queue.
func (s *store) deliver(c *consumer, q *queue, step func() error) error {
	timeout := time.NewTimer(deliveryTimeout)
	defer timeout.Stop()
	got, err := timed(s, func() (braid.Record, error) {
		if err := step(); err != nil {
			return braid.Record{}, err
		}
		select {
		case r := <-c.handled:
			return r, nil
		case <-timeout.C:
			return braid.Record{}, harness.Wrongf("the group has handled nothing for %v", deliveryTimeout)
		}
	})
	if err != nil {
		return err
	}
	q.setCursor(pushGroup, q.next())
	return q.checkRecord(got, q.next()-1)
}

func startConsuming(s *store) error {
	c, err := s.startConsumer()
	return errors.Join(err, c.stop())
}

func consumeNotices(s *store) error {
	var c *consumer
	err := s.untimed(func() (err error) {
		c, err = s.startConsumer()
		return err
	})
	for i := 0; i < writesPerTurn && err == nil; i++ {
		q := anExpired.pick(s)
		err = s.deliver(c, q, func() error { return s.untimed(func() error { return s.send(q, s.newEntry(nobody)) }) })
	}
	return errors.Join(err, c.stop())
}

func (s *store) endTransaction(end func(transaction) error) error {
	var t transaction
	err := s.untimed(func() (err error) {
		t, err = s.prepare()
		return err
	})
	if err != nil {
		return err
	}
	return end(t)
}

// configure changes a setting of a topic that has no queue, so that the others keep their defaults.
func configure(s *store) error {
	const topic, name = "spare", "dedupe.window.ms"
	value := strconv.FormatUint(s.nextSerial(), 10)
	values := map[string]string{name: value}
	if err := s.time(func() error { return s.db.Configure(ctx, topic, values) }); err != nil {
		return err
	}
	return s.untimed(func() error { return s.checkSetting(topic, name, value) })
}
