package chat

import (
	"context"
	"fmt"

	"github.com/braidlog/braid"
)

// Edit gives one of the user's messages a new text.
func (c *Chat) Edit(ctx context.Context, in Conversation, id, text string) error {
	key, err := in.key(id)
	if err != nil {
		return err
	}
	if err := checkText(text); err != nil {
		return err
	}
	if err := c.appendEdit(ctx, in, key, text); err != nil {
		return fmt.Errorf("edit in %s: %w", in.Name, err)
	}
	return nil
}

// appendEdit stores a new text for a message that exists. It holds c.deleting, so that no deletion comes between
// the check and the append.
func (c *Chat) appendEdit(ctx context.Context, in Conversation, key []byte, text string) error {
	c.deleting.RLock()
	defer c.deleting.RUnlock()
	current, err := c.store.Latest(ctx, messagesTopic, key)
	if err != nil {
		return err
	}
	if current[0] == nil {
		return ErrNotFound
	}
	ctx = context.WithoutCancel(ctx)
	edit := braid.Message{Key: key, Tag: string(in.user), Body: []byte(text)}
	if _, err := c.edits(in).Append(ctx, edit); err != nil {
		return err
	}
	return c.retractIfDeleted(ctx, in, key)
}

// retractIfDeleted takes an edit back if its message has just been deleted on another node of a cluster,
// which the lock does not reach.
func (c *Chat) retractIfDeleted(ctx context.Context, in Conversation, key []byte) error {
	original, err := c.messages(in).Latest(ctx, key)
	if err != nil {
		return err
	}
	if original[0] != nil {
		return nil
	}
	if _, err := c.edits(in).DeleteKey(ctx, key); err != nil {
		return err
	}
	if err := c.erase(ctx); err != nil {
		return err
	}
	return ErrNotFound
}

// Delete deletes one of the user's messages for everyone. When it returns, no version of the text is
// in the store's files.
func (c *Chat) Delete(ctx context.Context, in Conversation, id string) error {
	key, err := in.key(id)
	if err != nil {
		return err
	}
	// A deletion or an edit keeps the lock until its write's outcome is known, even if its client hangs up.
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
