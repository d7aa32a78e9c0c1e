package chat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// Scheduled lists what the user is going to send to a conversation, soonest first.
func (c *Chat) Scheduled(ctx context.Context, in Conversation) ([]Draft, error) {
	drafts := []Draft{}
	for m, err := range c.messages(in).Scheduled(ctx, braid.WithTag(string(in.user))) {
		if err != nil {
			return nil, err
		}
		d := Draft{ID: messageOf(braid.Record{Message: m.Message}).ID, Text: string(m.Body), DeliverAt: m.DeliverAt}
		d.Lifetime = int(max(m.ExpiresAt.Sub(m.DeliverAt), 0).Seconds())
		drafts = append(drafts, d)
	}
	return drafts, nil
}

// SendNow sends a scheduled message before its time. It does nothing if the message is no longer waiting.
func (c *Chat) SendNow(ctx context.Context, in Conversation, id string) error {
	return c.unschedule(ctx, in, id, func(b *braid.Batch, m braid.ScheduledMessage) {
		if !m.ExpiresAt.IsZero() {
			m.ExpiresAt = time.Now().Add(m.ExpiresAt.Sub(m.DeliverAt))
		}
		_ = b.Append(m.Topic, m.Queue, m.Message)
	})
}

// Cancel takes back a scheduled message and erases it, and is safe to repeat. It fails with [ErrNotFound] if
// the message has been sent.
func (c *Chat) Cancel(ctx context.Context, in Conversation, id string) error {
	if err := c.unschedule(ctx, in, id, func(*braid.Batch, braid.ScheduledMessage) {}); err != nil {
		return err
	}
	sent, err := c.messages(in).Latest(ctx, in.key(id))
	if err != nil {
		return err
	}
	if sent[0] != nil {
		return fmt.Errorf("%w is waiting: it has been sent", ErrNotFound)
	}
	return c.store.Erase(ctx)
}

// unschedule cancels a message, if it is waiting, in one batch with what replace adds. So if the message
// falls due meanwhile, neither happens.
func (c *Chat) unschedule(
	ctx context.Context, in Conversation, id string, replace func(*braid.Batch, braid.ScheduledMessage),
) error {
	for m, err := range c.messages(in).Scheduled(ctx, braid.WithTag(string(in.user))) {
		if err == nil && bytes.Equal(m.Key, in.key(id)) {
			var b braid.Batch
			_ = b.CancelScheduled(m.ID)
			replace(&b, m)
			_, err = c.store.Write(ctx, &b)
		}
		if err != nil && !errors.Is(err, braid.ErrNotFound) {
			return err
		}
	}
	return nil
}
