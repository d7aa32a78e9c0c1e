package chat

import (
	"context"

	"github.com/braidlog/braid"
)

// maxUnread is where counting stops, since the page shows "99+" from there on.
const maxUnread = 100

// An Inbox is where a client starts.
type Inbox struct {
	Token         braid.Token `json:"token"`         // from before the rest was read, so following it misses nothing
	Conversations []Summary   `json:"conversations"` // the user's, most recent first
	Rooms         []string    `json:"rooms"`         // everyone's
}

// A Summary is one line of an inbox. It has a last message, or else what the user has scheduled.
type Summary struct {
	Name      string   `json:"name"`
	Unread    int64    `json:"unread"` // at most 100
	Last      *Message `json:"last,omitempty"`
	Scheduled []Draft  `json:"scheduled,omitempty"`
}

// Inbox lists the user's conversations. Everyone is in the lobby from their first call on.
func (c *Chat) Inbox(ctx context.Context, user User) (inbox Inbox, err error) {
	if err := c.store.Queue(messagesTopic, lobby).Cursor(string(user)).Advance(ctx, braid.Start); err != nil {
		return Inbox{}, err
	}
	if inbox.Token, err = c.store.Token(ctx); err != nil {
		return Inbox{}, err
	}
	unread := braid.Unread(braid.WithoutTags(editTag, string(user)), braid.Limit(maxUnread))
	for listed, err := range c.inbox(user).List(ctx, withoutEdits, unread) {
		if err != nil {
			return Inbox{}, err
		}
		s, err := c.summaryOf(ctx, user, listed)
		if err != nil {
			return Inbox{}, err
		}
		// A scheduled message makes its recipient a member, who is not to know of it yet.
		if s.Last != nil || len(s.Scheduled) > 0 || s.Name == lobby {
			inbox.Conversations = append(inbox.Conversations, s)
		}
	}
	for room, err := range c.store.Queues(ctx, messagesTopic, braid.Prefix(roomPrefix)) {
		if err != nil {
			return Inbox{}, err
		}
		if room.Messages > 0 {
			inbox.Rooms = append(inbox.Rooms, room.Queue)
		}
	}
	return inbox, nil
}

func (c *Chat) summaryOf(ctx context.Context, user User, listed braid.Conversation) (s Summary, err error) {
	s = Summary{Name: user.nameOf(listed.Queue), Unread: listed.Unread}
	if listed.Last == nil {
		s.Scheduled, err = c.Scheduled(ctx, Conversation{user: user, queue: listed.Queue})
		return s, err
	}
	last, err := c.withEdits(ctx, *listed.Last)
	if len(last) > 0 {
		s.Last = &last[0]
	}
	return s, err
}
