package aged

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/braidlog/braid"
)

func (s *store) inbox(account int) *braid.Inbox {
	return s.db.Topic(chatTopic).Inbox(accountName(account))
}

// inboxCalls read an account's inbox, which has its rooms and the lobby.
func inboxCalls() []call {
	return []call{
		{method: "Inbox.List", do: listConversations},
		{method: "Inbox.Changes", detail: "a page from the last day", do: syncLastDay},
		{method: "Inbox.Lookup", detail: "a sender and a key", do: searchInbox},
	}
}

func listConversations(s *store) error {
	account := pick(s, s.census.accounts)
	in := s.inbox(account)
	got, err := list(s, func() iter.Seq2[braid.Conversation, error] { return in.List(ctx) })
	if err != nil {
		return err
	}
	want := slices.DeleteFunc(s.roomsOf(account), func(q *queue) bool { return q.Deleted })
	slices.SortFunc(want, func(a, b *queue) int {
		return cmp.Compare(b.Entries[b.newest()].StoredAt, a.Entries[a.newest()].StoredAt)
	})
	return checkEach(got, want, func(c braid.Conversation, q *queue) error {
		if c.Last == nil {
			return q.wrongf("the conversation is listed without a message")
		}
		cursor := braid.CursorInfo{Group: accountName(account), Queue: c.Queue, Offset: c.Cursor, Lag: c.Unread}
		return errors.Join(q.checkRecord(*c.Last, q.newest()), q.checkCursor(cursor, cursor.Group))
	})
}

// syncLastDay asks for fewer changes than the lobby has had on that day. The account's rooms have had no message.
func syncLastDay(s *store) error {
	const limit = 5
	in := s.inbox(pick(s, s.census.accounts))
	got, err := timed(s, func() (braid.Changes, error) { return in.Changes(ctx, s.Tokens[days-1], limit) })
	if err != nil {
		return err
	}
	want := s.Lobby.since(s.morning(days - 1))
	for _, c := range got.List {
		err = errors.Join(err, expect("whether a change is a reset", c.Kind == braid.ChangeReset, false))
		if c.Kind == braid.ChangeMessage && c.Queue == s.Lobby.Name {
			err = errors.Join(err, s.Lobby.checkRecord(c.Record, want[0]))
			want = want[1:]
		}
	}
	return errors.Join(err, expect("the count of changes", len(got.List), limit))
}

func searchInbox(s *store) error {
	q, offset := s.pickMessage(aRoom)
	for s.Accounts[q.Entries[offset].Sender].Deleted {
		q, offset = s.pickMessage(aRoom)
	}
	sender := int(q.Entries[offset].Sender)
	in, keys := s.inbox(sender), [][]byte{[]byte(accountName(sender)), keyOf(q.Entries[offset].Key)}
	got, err := list(s, func() iter.Seq2[braid.Record, error] { return in.Lookup(ctx, keys) })
	if err != nil {
		return err
	}
	return checkEach(got, q.versions(offset), q.checkRecord)
}

func markRead(s *store) error {
	q, account := s.Lobby, pick(s, s.census.accounts)
	in, next := s.inbox(account), min(q.Cursors[accountName(account)]+1, q.next())
	q.setCursor(accountName(account), next)
	return s.time(func() error { return in.MarkRead(ctx, q.Name, next) })
}

// A feedReader returns the first two changes after a token that a member of a room hears of.
type feedReader func(s *store, member int, after braid.Token) ([]braid.Change, error)

func followTopic(s *store, _ int, after braid.Token) ([]braid.Change, error) {
	return collect(s.db.Topic(chatTopic).Follow(ctx, after, braid.WithDeletions(), braid.Limit(2)))
}

func followInbox(s *store, member int, after braid.Token) ([]braid.Change, error) {
	return collect(s.inbox(member).Follow(ctx, after, braid.Limit(2)))
}

func syncInbox(s *store, member int, after braid.Token) ([]braid.Change, error) {
	changes, err := s.inbox(member).Changes(ctx, after, 2)
	return changes.List, err
}

// hearOfDeletion reads a feed from just before a message is posted and an old one is deleted.
func hearOfDeletion(read feedReader) func(*store) error {
	return func(s *store) error {
		token, err := s.db.Token(ctx)
		if err != nil {
			return err
		}
		room, member := s.pickMember()
		q, offset := s.pickMessage(place{pick: func(s *store) *queue { return s.Rooms[room] }})
		err = s.untimed(func() error { return errors.Join(s.send(q, s.newEntry(nobody)), s.deleteAt(q, offset)) })
		if err != nil {
			return err
		}
		got, err := timed(s, func() ([]braid.Change, error) { return read(s, member, token) })
		if err != nil {
			return err
		}
		if len(got) != 2 || !slices.Equal(got[1].Deleted, []braid.OffsetRange{{First: offset, Last: offset}}) {
			return q.wrongf("the changes are %+v, want a message and the deletion of offset %d", got, offset)
		}
		return q.checkRecord(got[0].Record, q.next()-1)
	}
}
