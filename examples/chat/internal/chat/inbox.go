package chat

import (
	"context"
	"fmt"
	"slices"

	"github.com/braidlog/braid"
)

// maxUnread is where counting stops, since the page shows "99+" from there on.
const maxUnread = 100

// A Summary is one line of an inbox.
type Summary struct {
	Name   string   `json:"name"`
	Unread int64    `json:"unread"` // at most 100
	Last   *Message `json:"last"`   // nil if there is none
}

// Inbox lists all rooms, and then the user's direct conversations.
func (c *Chat) Inbox(ctx context.Context, user User) ([]Summary, error) {
	queues := []string{lobby}
	for room, err := range c.store.Queues(ctx, messagesTopic, braid.Prefix(roomPrefix)) {
		if err != nil {
			return nil, fmt.Errorf("list the rooms: %w", err)
		}
		queues = append(queues, room.Queue)
	}
	for cursor, err := range c.store.Cursors(ctx, string(user), messagesTopic, braid.Prefix(directPrefix)) {
		if err != nil {
			return nil, fmt.Errorf("list the conversations of %s: %w", user, err)
		}
		queues = append(queues, cursor.Queue)
	}
	slices.Sort(queues)

	var inbox []Summary
	for _, queue := range slices.Compact(queues) {
		in, ok := user.conversationIn(queue)
		if !ok {
			continue
		}
		summary, err := c.summary(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("sum up %s: %w", in.Name, err)
		}
		// A scheduled message makes the cursors, but its recipient is not to know of it yet.
		if summary.Last != nil || queue == lobby {
			inbox = append(inbox, summary)
		}
	}
	return inbox, nil
}

func (c *Chat) summary(ctx context.Context, in Conversation) (Summary, error) {
	q := c.messages(in)
	cursor, err := q.Cursor(string(in.user)).Info(ctx)
	if err != nil {
		return Summary{}, err
	}
	// The user's own messages are not unread, though they may lie past the cursor.
	unread, err := q.Count(ctx, cursor.Offset, braid.WithoutTag(string(in.user)), braid.Limit(maxUnread))
	if err != nil {
		return Summary{}, err
	}
	records, err := q.Before(ctx, braid.End, 1)
	if err != nil {
		return Summary{}, err
	}
	last, err := c.withEdits(ctx, records)
	summary := Summary{Name: in.Name, Unread: unread}
	if len(last) > 0 {
		summary.Last = &last[0]
	}
	return summary, err
}

// MarkRead notes that the user has read all messages below an offset. It never moves back, so several
// devices may report in any order.
func (c *Chat) MarkRead(ctx context.Context, in Conversation, next braid.Offset) error {
	var b braid.Batch
	_ = b.AdvanceCursor(c.messages(in).Cursor(string(in.user)), next) // Write reports these errors
	_ = b.Append(signalsTopic, in.queue, signal(KindSeen, in.user))
	if _, err := c.store.Write(ctx, &b); err != nil {
		return fmt.Errorf("mark %s as read: %w", in.Name, err)
	}
	return nil
}

// Seen says that a user has read all messages below the offset Next.
type Seen struct {
	User User         `json:"user"`
	Next braid.Offset `json:"next"`
}

// SeenBy lists how far each user has read a conversation.
func (c *Chat) SeenBy(ctx context.Context, in Conversation) ([]Seen, error) {
	seen := []Seen{}
	for cursor, err := range c.messages(in).Cursors(ctx) {
		if err != nil {
			return nil, fmt.Errorf("list the readers of %s: %w", in.Name, err)
		}
		if cursor.Offset > 0 {
			seen = append(seen, Seen{User(cursor.Group), cursor.Offset})
		}
	}
	return seen, nil
}
