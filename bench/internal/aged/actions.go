package aged

import (
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// Each action here changes the store and its model alike, and checks the store's answer. The history and the timed
// calls share them, so each puts its one call of the store on the stopwatch.

// send appends a message. In a chat, the key of a first version is its dedupe key too.
func (s *store) send(q *queue, e entry) error {
	var option braid.AppendOption
	if q.Topic == chatTopic && e.Previous == braid.Start {
		option = braid.DedupeKey(string(keyOf(e.Key)))
	}
	return s.sendIf(q, e, option)
}

// sendIf appends a message with a condition that holds.
func (s *store) sendIf(q *queue, e entry, option braid.AppendOption) error {
	h, m := s.handle(q), e.message(q.next())
	receipt, err := timed(s, func() (braid.Receipt, error) { return h.Append(ctx, m, option) })
	if err != nil {
		return err
	}
	return s.noteStored(q, e, receipt)
}

func (s *store) noteStored(q *queue, e entry, receipt braid.Receipt) error {
	if receipt.Offset != q.next() || receipt.Duplicate {
		return q.wrongf("the receipt is %+v, want offset %d", receipt, q.next())
	}
	e.StoredAt = receipt.StoredAt.UnixNano()
	q.add(e)
	s.Appended++
	return nil
}

// post sends an account's message to a room.
func (s *store) post(room int, e entry) error {
	q, sender := s.room(room), &s.Accounts[e.Sender]
	sender.Sent = append(sender.Sent, messageRef{room, q.next()})
	return s.send(q, e)
}

// postExpiring posts a message that disappears so long after the start of a day.
func (s *store) postExpiring(room, account, today int, after time.Duration) error {
	s.Expiring = append(s.Expiring, messageRef{room, s.room(room).next()})
	return s.post(room, s.newEntry(account).expiring(s.morning(today).Add(after)))
}

// edit posts a new version of a message.
func (s *store) edit(room int, offset braid.Offset) error {
	old := s.room(room).Entries[offset]
	return s.post(room, entry{Key: old.Key, Previous: offset, Sender: old.Sender})
}

// setPresence appends a key's next version to the compacted queue.
func (s *store) setPresence(key uint64, tombstone bool) error {
	previous, found := s.Versions[key]
	if !found {
		previous = braid.Start
	}
	s.Versions[key] = s.Presence.next()
	return s.send(s.Presence, entry{Key: key, Previous: previous, Sender: nobody, Tombstone: tombstone})
}

// deletePresence deletes a key of the compacted queue. How many versions it had is up to the cleaner.
func (s *store) deletePresence(key uint64) error {
	h, name := s.handle(s.Presence), keyOf(key)
	deleted, err := timed(s, func() (int64, error) { return h.DeleteKey(ctx, name) })
	if err != nil {
		return err
	}
	versions := s.Presence.versions(s.Versions[key])
	if deleted < 1 || deleted > int64(len(versions)) {
		return s.Presence.wrongf("%d versions were deleted, want 1 to %d", deleted, len(versions))
	}
	s.Presence.kill(versions...)
	return nil
}

// deleting times a deletion that has to kill exactly some messages of a queue.
func (s *store) deleting(q *queue, victims []braid.Offset, deletion func() (int64, error)) error {
	deleted, err := timed(s, deletion)
	if err != nil {
		return err
	}
	q.kill(victims...)
	return expect("the count of deleted messages", deleted, int64(len(victims)))
}

func (s *store) deleteAt(q *queue, offset braid.Offset) error {
	h := s.handle(q)
	return s.deleting(q, []braid.Offset{offset}, func() (int64, error) { return h.DeleteAt(ctx, offset) })
}

// deleteKey deletes a key, given its last version.
func (s *store) deleteKey(q *queue, offset braid.Offset) error {
	h, key := s.handle(q), keyOf(q.Entries[offset].Key)
	return s.deleting(q, q.versions(offset), func() (int64, error) { return h.DeleteKey(ctx, key) })
}

// deleteSent deletes all that an account has said in any room.
func (s *store) deleteSent(account int) error {
	return s.deleteSentBy(account, func(key []byte) (int64, error) { return s.db.DeleteLookupKey(ctx, chatTopic, key) })
}

func (s *store) deleteSentBy(account int, deletion func(key []byte) (int64, error)) error {
	key := []byte(accountName(account))
	deleted, err := timed(s, func() (int64, error) { return deletion(key) })
	if err != nil {
		return err
	}
	victims := s.liveSent(account)
	for _, ref := range victims {
		s.room(ref.Room).kill(ref.Offset)
	}
	return expect("the count of deleted messages", deleted, int64(len(victims)))
}

func (s *store) deleteQueue(q *queue) error {
	h := s.handle(q)
	q.drop()
	return s.time(func() error { return h.Delete(ctx) })
}

func (s *store) commitCursor(q *queue, group string, next braid.Offset) error {
	c := s.handle(q).Cursor(group)
	q.setCursor(group, next)
	return s.time(func() error { return c.Commit(ctx, next) })
}

func (s *store) deleteCursor(q *queue, group string) error {
	c := s.handle(q).Cursor(group)
	delete(q.Cursors, group)
	return s.time(func() error { return c.Delete(ctx) })
}

// remind schedules a message for an account, and returns its ID.
func (s *store) remind(account int, after time.Duration) (braid.ID, error) {
	h := s.db.Queue(remindersTopic, accountName(account))
	m, option := s.newEntry(nobody).message(0), braid.DeliverAt(s.clock.now().Add(after))
	receipt, err := timed(s, func() (braid.Receipt, error) { return h.Append(ctx, m, option) })
	if err != nil {
		return "", err
	}
	s.Appended++
	return receipt.ScheduledID, expect("a scheduled message's offset", receipt.Offset, braid.NoOffset)
}

// remindNextYear schedules a message that the study does not live to see released.
func (s *store) remindNextYear(account int) error {
	id, err := s.remind(account, 365*day)
	s.Accounts[account].Reminders = append(s.Accounts[account].Reminders, id)
	return err
}

// cancelReminder cancels the first of an account's reminders.
func (s *store) cancelReminder(account int) error {
	a := &s.Accounts[account]
	id := a.Reminders[0]
	a.Reminders = a.Reminders[1:]
	return s.time(func() error { return s.db.CancelScheduled(ctx, id) })
}

// prepare opens a transaction of orderLength messages.
func (s *store) prepare() (transaction, error) {
	var b braid.Batch
	for range orderLength {
		if err := b.Append(ordersTopic, "all", s.newEntry(nobody).message(0)); err != nil {
			return transaction{}, err
		}
	}
	s.Appended += orderLength
	t := transaction{fmt.Sprint("order-", s.nextSerial()), s.clock.now().Add(orderTimeout)}
	return t, s.time(func() error { return s.db.Prepare(ctx, t.Name, &b, orderTimeout) })
}

func (s *store) commit(t transaction) error {
	receipts, err := timed(s, func() ([]braid.Receipt, error) { return s.db.Commit(ctx, t.Name) })
	if err != nil {
		return err
	}
	if err := expect("the count of receipts", len(receipts), orderLength); err != nil {
		return err
	}
	s.Orders += orderLength
	return expect("an order's offset", receipts[0].Offset, braid.Offset(s.Orders-orderLength))
}

func (s *store) abort(t transaction) error {
	return s.time(func() error { return s.db.Abort(ctx, t.Name) })
}
