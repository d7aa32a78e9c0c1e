package chat

import (
	"context"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

const pageSize = 50

var withoutEdits = braid.WithoutTag(editTag)

// A Message is a message with its current text.
type Message struct {
	ID        string       `json:"id"` // unique among its author's in the conversation
	Offset    braid.Offset `json:"offset"`
	Author    User         `json:"author"`
	Time      time.Time    `json:"time"`
	ExpiresAt time.Time    `json:"expiresAt,omitzero"`
	Text      string       `json:"text"`
	Edited    bool         `json:"edited"`
}

func messageOf(r braid.Record) Message {
	_, own, _ := strings.Cut(string(r.Key), "/")
	author, id, _ := strings.Cut(own, "/")
	return Message{id, r.Offset, User(author), r.Time, r.ExpiresAt, string(r.Body), r.Tag == editTag}
}

// withEdits gives each message its current text, which is that of the last record with its key.
func (c *Chat) withEdits(ctx context.Context, records ...braid.Record) ([]Message, error) {
	keys := make([][]byte, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	latest, err := c.store.Latest(ctx, messagesTopic, keys...)
	messages := []Message{}
	for i, current := range latest {
		if current != nil { // Otherwise it has just been deleted.
			m := messageOf(records[i])
			m.Text = string(current.Body)
			m.Edited = current.ID() != records[i].ID()
			messages = append(messages, m)
		}
	}
	return messages, err
}

// A Page is a run of a conversation's messages, oldest first.
type Page struct {
	Messages []Message   `json:"messages"`
	More     bool        `json:"more"`  // the page is full, so the conversation may go on in its direction
	Token    braid.Token `json:"token"` // from after the read, so a store that knows it has these messages
}

// Before returns the page that ends before an offset. Pass [braid.End] for the newest.
func (c *Chat) Before(ctx context.Context, in Conversation, offset braid.Offset) (Page, error) {
	records, err := c.messages(in).Before(ctx, offset, pageSize, withoutEdits)
	if err != nil {
		return Page{}, err
	}
	return c.page(ctx, records)
}

// After returns the page that starts after an offset.
func (c *Chat) After(ctx context.Context, in Conversation, offset braid.Offset) (Page, error) {
	records, err := c.messages(in).After(ctx, offset, pageSize, withoutEdits)
	if err != nil {
		return Page{}, err
	}
	return c.page(ctx, records)
}

// At returns the page that starts at a time, which is empty if no message is that late.
func (c *Chat) At(ctx context.Context, in Conversation, t time.Time) (Page, error) {
	offset, found, err := c.messages(in).OffsetAt(ctx, t)
	if err != nil {
		return Page{}, err
	}
	if !found {
		return c.page(ctx, nil)
	}
	return c.After(ctx, in, offset-1)
}

// LastOwn returns the user's last message in a list, which is empty if there is none.
func (c *Chat) LastOwn(ctx context.Context, in Conversation) ([]Message, error) {
	records, err := c.messages(in).Before(ctx, braid.End, 1, braid.WithTag(string(in.user)))
	if err != nil {
		return nil, err
	}
	return c.withEdits(ctx, records...)
}

func (c *Chat) page(ctx context.Context, records []braid.Record) (Page, error) {
	messages, err := c.withEdits(ctx, records...)
	if err != nil {
		return Page{}, err
	}
	token, err := c.store.Token(ctx)
	return Page{messages, len(records) == pageSize, token}, err
}
