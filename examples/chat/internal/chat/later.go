package chat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/braidlog/braid"
)

// Scheduled lists what the user is going to send to a conversation, soonest first.
func (c *Chat) Scheduled(ctx context.Context, in Conversation) ([]Draft, error) {
	drafts := []Draft{}
	for m, err := range c.scheduled(ctx, in) {
		if err != nil {
			return nil, fmt.Errorf("list what is scheduled for %s: %w", in.Name, err)
		}
		drafts = append(drafts, Draft{ID: idIn(m.Key), Text: string(m.Body), DeliverAt: m.DeliverAt})
	}
	return drafts, nil
}

func (c *Chat) scheduled(ctx context.Context, in Conversation) iter.Seq2[braid.ScheduledMessage, error] {
	return c.messages(in).Scheduled(ctx, braid.WithTag(string(in.user)))
}

// Cancel takes back a scheduled message and erases it. It fails with [ErrNotFound] if it is too late.
func (c *Chat) Cancel(ctx context.Context, in Conversation, id string) error {
	key, err := in.key(id)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a client that hangs up must not leave the work half done
	err = c.cancel(ctx, in, key)
	if errors.Is(err, braid.ErrNotFound) {
		return fmt.Errorf("%w is waiting: it has been sent or cancelled", ErrNotFound)
	}
	if err == nil {
		_, err = c.store.Queue(signalsTopic, in.queue).Append(ctx, signal(KindScheduled, in.user))
	}
	if err != nil {
		return fmt.Errorf("cancel a message to %s: %w", in.Name, err)
	}
	return c.erase(ctx)
}

func (c *Chat) cancel(ctx context.Context, in Conversation, key []byte) error {
	for m, err := range c.scheduled(ctx, in) {
		if err != nil {
			return err
		}
		if bytes.Equal(m.Key, key) {
			return c.store.CancelScheduled(ctx, m.ID)
		}
	}
	return braid.ErrNotFound
}
