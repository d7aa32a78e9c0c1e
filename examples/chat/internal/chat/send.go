package chat

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// A Draft is a message that is not in its conversation yet.
type Draft struct {
	ID        string    `json:"id"` // chosen by the sender, and the same in every attempt
	Text      string    `json:"text"`
	DeliverAt time.Time `json:"deliverAt,omitzero"` // zero is now
}

// Sent is the answer to a [Draft].
type Sent struct {
	Offset    *braid.Offset `json:"offset"`    // nil if the message is scheduled
	Duplicate bool          `json:"duplicate"` // an earlier attempt had stored it
}

// Send stores a message, once however often it is sent, and returns when it is on the disk.
func (c *Chat) Send(ctx context.Context, in Conversation, d Draft) (Sent, error) {
	key, err := in.key(d.ID)
	if err != nil {
		return Sent{}, err
	}
	if err := checkText(d.Text); err != nil {
		return Sent{}, err
	}

	// A batch remembers what it refuses, so Write reports the errors of all these calls.
	var b braid.Batch
	// A dedupe key that is also the message's key takes no space of its own.
	m := braid.Message{Key: key, Tag: string(in.user), Body: []byte(d.Text)}
	_ = b.Append(messagesTopic, in.queue, m, braid.DedupeKey(string(key)), braid.DeliverAt(d.DeliverAt))
	if in.peer != "" {
		// A cursor puts the conversation in a user's inbox. Advancing to the start makes one if there
		// is none, and moves none that exists.
		_ = b.AdvanceCursor(c.messages(in).Cursor(string(in.user)), braid.Start)
		_ = b.AdvanceCursor(c.messages(in).Cursor(string(in.peer)), braid.Start)
	}
	if !d.DeliverAt.IsZero() {
		_ = b.Append(signalsTopic, in.queue, signal(KindScheduled, in.user))
	}
	receipts, err := c.store.Write(ctx, &b)
	if err != nil {
		return Sent{}, fmt.Errorf("send to %s: %w", in.Name, err)
	}

	sent := Sent{Duplicate: receipts[0].Duplicate}
	if receipts[0].Offset != braid.NoOffset {
		sent.Offset = &receipts[0].Offset
	}
	return sent, nil
}
