package chat

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

const maxLifetime = 365 * 24 * 60 * 60

// A Draft is a message that is not in its conversation yet.
type Draft struct {
	ID        string    `json:"id"` // chosen by the sender, and the same in every attempt
	Text      string    `json:"text"`
	DeliverAt time.Time `json:"deliverAt,omitzero"` // zero is now
	Lifetime  int       `json:"lifetime,omitzero"`  // in seconds from its delivery; zero is for ever
}

// Send stores a message, once however often it is sent, and returns when it is on the disk.
func (c *Chat) Send(ctx context.Context, in Conversation, d Draft) error {
	if err := cmp.Or(checkID(d.ID), checkText(d.Text)); err != nil {
		return err
	}
	if d.Lifetime < 0 || d.Lifetime > maxLifetime {
		return fmt.Errorf("%w lifetime: give up to %d seconds", ErrInvalid, maxLifetime)
	}
	m := braid.Message{Key: in.key(d.ID), Tag: string(in.user), Body: []byte(d.Text), LookupKeys: wordsOf(d.Text)}
	if d.Lifetime > 0 {
		delivery := time.Now()
		if d.DeliverAt.After(delivery) {
			delivery = d.DeliverAt
		}
		m.ExpiresAt = delivery.Add(time.Duration(d.Lifetime) * time.Second)
	}

	// Advancing to the start makes a member, and moves no cursor that exists. Write reports these calls' errors.
	var b braid.Batch
	_ = b.AdvanceCursor(c.messages(in).Cursor(string(in.user)), braid.Start)
	if in.peer != "" {
		_ = b.AdvanceCursor(c.messages(in).Cursor(string(in.peer)), braid.Start)
	}
	// A dedupe key that is also the message's key takes no space of its own.
	_ = b.Append(messagesTopic, in.queue, m, braid.DedupeKey(string(m.Key)), braid.DeliverAt(d.DeliverAt))
	_, err := c.store.Write(ctx, &b)
	return err
}
