package chat

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

const pageSize = 50

// A Message is a message with its current text.
type Message struct {
	ID       string       `json:"id"` // unique among its author's in the conversation
	Offset   braid.Offset `json:"offset"`
	Author   User         `json:"author"`
	Time     time.Time    `json:"time"`
	Text     string       `json:"text"`
	Revision int64        `json:"revision"` // 0 as sent; a later edit has a higher one
}

func messageOf(r braid.Record) Message {
	return Message{ID: idIn(r.Key), Offset: r.Offset, Author: User(r.Tag), Time: r.Time, Text: string(r.Body)}
}

func revisionOf(edit braid.Record) int64 { return int64(edit.Offset) + 1 }

// A Page is a run of a conversation's messages, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	// Whether the conversation goes on before and after them. Both are false if there are none.
	Older bool `json:"older"`
	Newer bool `json:"newer"`
}

// Before returns the page that ends before an offset. Pass [braid.End] for the newest.
func (c *Chat) Before(ctx context.Context, in Conversation, offset braid.Offset) (Page, error) {
	records, err := c.messages(in).Before(ctx, offset, pageSize)
	if err != nil {
		return Page{}, fmt.Errorf("read %s: %w", in.Name, err)
	}
	return c.page(ctx, in, records)
}

// After returns the page that starts after an offset.
func (c *Chat) After(ctx context.Context, in Conversation, offset braid.Offset) (Page, error) {
	records, err := c.messages(in).After(ctx, offset, pageSize)
	if err != nil {
		return Page{}, fmt.Errorf("read %s: %w", in.Name, err)
	}
	return c.page(ctx, in, records)
}

// At returns the page that starts at a time, or the newest if no message is that late.
func (c *Chat) At(ctx context.Context, in Conversation, t time.Time) (Page, error) {
	offset, found, err := c.messages(in).OffsetAt(ctx, t)
	if err != nil {
		return Page{}, fmt.Errorf("find a time in %s: %w", in.Name, err)
	}
	if !found {
		return c.Before(ctx, in, braid.End)
	}
	return c.After(ctx, in, offset-1)
}

func (c *Chat) page(ctx context.Context, in Conversation, records []braid.Record) (Page, error) {
	if len(records) == 0 {
		return Page{Messages: []Message{}}, nil
	}
	messages, err := c.withEdits(ctx, records)
	if err != nil {
		return Page{}, err
	}
	info, err := c.messages(in).Info(ctx)
	if err != nil {
		return Page{}, fmt.Errorf("describe %s: %w", in.Name, err)
	}
	newer, err := c.messages(in).Count(ctx, records[len(records)-1].Offset+1)
	if err != nil {
		return Page{}, fmt.Errorf("count in %s: %w", in.Name, err)
	}
	return Page{Messages: messages, Older: info.First < records[0].Offset, Newer: newer > 0}, nil
}

// withEdits gives each message its current text, which is the last record with its key.
func (c *Chat) withEdits(ctx context.Context, records []braid.Record) ([]Message, error) {
	keys := make([][]byte, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	latest, err := c.store.Latest(ctx, messagesTopic, keys...)
	if err != nil {
		return nil, fmt.Errorf("find edits: %w", err)
	}
	messages := make([]Message, 0, len(records))
	for i, r := range records {
		if latest[i] == nil { // it has just been deleted
			continue
		}
		m := messageOf(r)
		if latest[i].Queue != r.Queue {
			m.Text = string(latest[i].Body)
			m.Revision = revisionOf(*latest[i])
		}
		messages = append(messages, m)
	}
	return messages, nil
}
