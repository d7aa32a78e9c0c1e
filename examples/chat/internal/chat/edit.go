package chat

import (
	"cmp"
	"context"
	"fmt"

	"github.com/braidlog/braid"
)

// Edit gives one of the user's messages a new text.
func (c *Chat) Edit(ctx context.Context, in Conversation, id, text string) error {
	key, err := in.key(id)
	if err = cmp.Or(err, checkText(text)); err != nil {
		return err
	}
	c.deleting.RLock()
	defer c.deleting.RUnlock()
	current, err := c.store.Latest(ctx, messagesTopic, key)
	if err == nil && current[0] == nil {
		err = ErrNotFound
	}
	if ctx = context.WithoutCancel(ctx); err == nil {
		_, err = c.edits(in).Append(ctx, braid.Message{Key: key, Tag: string(in.user), Body: []byte(text)})
	}
	if err == nil {
		err = c.retractIfDeleted(ctx, in, key)
	}
	if err != nil {
		return fmt.Errorf("edit in %s: %w", in.Name, err)
	}
	return nil
}

// retractIfDeleted takes an edit back if its message has just been deleted on another node of a cluster,
// which the lock does not reach.
func (c *Chat) retractIfDeleted(ctx context.Context, in Conversation, key []byte) error {
	original, err := c.messages(in).Latest(ctx, key)
	if err != nil || original[0] != nil {
		return err
	}
	if _, err := c.edits(in).DeleteKey(ctx, key); err != nil {
		return err
	}
	return cmp.Or(c.erase(ctx), ErrNotFound)
}

// Delete deletes one of the user's messages for everyone. When it returns, no version of the text is
// in the store's files.
func (c *Chat) Delete(ctx context.Context, in Conversation, id string) error {
	key, err := in.key(id)
	if err != nil {
		return err
	}
	// Neither this nor an edit may let go of the lock, when its client hangs up, with its write unsettled.
	ctx = context.WithoutCancel(ctx)

	// The message and its edits share the key, so they go in one atomic step. With erase.on.delete that
	// step asks for the erasure too, which the store then carries out even after a crash.
	c.deleting.Lock()
	deleted, err := c.store.DeleteKey(ctx, messagesTopic, key)
	c.deleting.Unlock()
	if err == nil && deleted == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("delete in %s: %w", in.Name, err)
	}
	return c.erase(ctx)
}

// erase does at once what the cleaner would in its next round, so that the user can be told it is done.
func (c *Chat) erase(ctx context.Context) error {
	if err := c.store.Erase(ctx); err != nil {
		return fmt.Errorf("erase deleted messages: %w", err)
	}
	return nil
}
