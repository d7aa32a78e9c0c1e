package aged

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid"
)

// deleteCalls each delete one old thing in a turn, of a kind that is the same size in both stores.
func deleteCalls() []call {
	calls := slices.Concat(
		in("Queue.DeleteAt", "in", func(s *store, p place) error { return s.deleteAt(s.pickMessage(p)) }, aRoom, lobby),
		in("Queue.DeleteKey", "in", func(s *store, p place) error { return s.deleteKey(s.pickMessage(p)) }, aRoom),
		[]call{
			{method: "Queue.DeleteKey", detail: "in " + compacted.name, do: func(s *store) error {
				return s.deletePresence(s.pickAccountKey())
			}},
			{method: "Store.DeleteKey", do: deleteKeyInTopic},
			{method: "Queue.DeleteLookupKey", detail: "a member of a room", do: deleteMember},
			{method: "Store.DeleteLookupKey", detail: "an account", do: func(s *store) error {
				return s.deleteSent(take(s, &s.census.accounts))
			}},
			{method: "Scope.DeleteKey", detail: "in all topics", do: deleteKeyInAllTopics},
			{method: "Scope.DeleteLookupKey", detail: "an account, in all topics", do: func(s *store) error {
				return s.deleteSentBy(s.takeSender(), func(key []byte) (int64, error) {
					return s.db.TopicPrefix("").DeleteLookupKey(ctx, key)
				})
			}},
			{method: "Store.Write", detail: "two deletions and an append", do: deleteInBatch},
			{method: "Queue.DeleteBefore", detail: "half a room", do: trimRoom},
			{method: "Cursor.Delete", do: func(s *store) error { return s.deleteCursor(s.pickCursor()) }},
			{method: "Store.CancelScheduled", do: func(s *store) error {
				return s.cancelReminder(take(s, &s.census.accounts))
			}},
			{method: "Queue.Delete", detail: "a room", do: func(s *store) error {
				return s.deleteQueue(s.Rooms[take(s, &s.census.rooms)])
			}},
			{method: "Store.DeleteTopic", detail: "a new one of ten queues", do: deleteTopic},
		})
	for i := range calls {
		calls[i].perTurn = 1
	}
	return calls
}

// pickAccountKey returns a key of the compacted queue that has a value, and is not hot.
func (s *store) pickAccountKey() uint64 {
	for {
		q, offset := s.pickMessage(compacted)
		if key := q.Entries[offset].Key; key >= firstAccountKey {
			return key
		}
	}
}

func deleteKeyInTopic(s *store) error {
	q, offset := s.pickMessage(aRoom)
	key := keyOf(q.Entries[offset].Key)
	return s.deleting(q, q.versions(offset), func() (int64, error) { return s.db.DeleteKey(ctx, chatTopic, key) })
}

func deleteKeyInAllTopics(s *store) error {
	q, offset := s.pickMessage(aRoom)
	key := keyOf(q.Entries[offset].Key)
	return s.deleting(q, q.versions(offset), func() (int64, error) { return s.db.TopicPrefix("").DeleteKey(ctx, key) })
}

// takeSender takes an account whose messages no earlier call has deleted.
func (s *store) takeSender() int {
	for {
		if account := take(s, &s.census.accounts); len(s.liveSent(account)) > 0 {
			return account
		}
	}
}

// deleteInBatch deletes a message of the lobby and a key of a room, and tells the room.
func deleteInBatch(s *store) error {
	_, public := s.pickMessage(lobby)
	q, offset := s.pickMessage(aRoom)
	notice := s.newEntry(nobody)
	var b braid.Batch
	err := errors.Join(b.DeleteAt(chatTopic, s.Lobby.Name, public),
		b.DeleteKey(chatTopic, q.Name, keyOf(q.Entries[offset].Key)), b.Append(chatTopic, q.Name, notice.message(q.next())))
	if err != nil {
		return err
	}
	receipts, err := timed(s, func() ([]braid.Receipt, error) { return s.db.Write(ctx, &b) })
	if err != nil {
		return err
	}
	s.Lobby.kill(public)
	q.kill(q.versions(offset)...)
	return checkEach(receipts, []entry{notice}, func(r braid.Receipt, e entry) error { return s.noteStored(q, e, r) })
}

func deleteMember(s *store) error {
	room, account := s.pickMember()
	var victims []braid.Offset
	for _, ref := range s.liveSent(account) {
		if ref.Room == room {
			victims = append(victims, ref.Offset)
		}
	}
	h, key := s.handle(s.Rooms[room]), []byte(accountName(account))
	return s.deleting(s.Rooms[room], victims, func() (int64, error) { return h.DeleteLookupKey(ctx, key) })
}

func trimRoom(s *store) error {
	q := s.Rooms[take(s, &s.census.rooms)]
	h, offset := s.handle(q), q.next()/2
	q.Live = q.from(offset)
	return s.time(func() error { return h.DeleteBefore(ctx, offset) })
}

// deleteTopic makes a topic whose queues have a message and a cursor each, and deletes it.
func deleteTopic(s *store) error {
	topic := fmt.Sprint("tenant-", s.nextSerial())
	for i := range listLength {
		q := &queue{Topic: topic, Name: fmt.Sprint(i)}
		err := s.untimed(func() error {
			return errors.Join(s.send(q, s.newEntry(nobody)), s.commitCursor(q, pushGroup, 1))
		})
		if err != nil {
			return err
		}
	}
	if err := s.time(func() error { return s.db.DeleteTopic(ctx, topic) }); err != nil {
		return err
	}
	left, err := collect(s.db.Queues(ctx, topic))
	return errors.Join(err, expect("the count of a deleted topic's queues", len(left), 0))
}
