package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid"
)

// deleting is the lookup key of the tombstones whose messages are yet to be deleted.
var deleting = []byte("deleting")

// Edit gives one of the user's messages a new text.
func (c *Chat) Edit(ctx context.Context, in Conversation, id, text string) error {
	key, err := in.key(id)
	if err = cmp.Or(err, checkText(text)); err != nil {
		return err
	}
	if err := c.revise(ctx, in, braid.Message{Key: key, Tag: string(in.user), Body: []byte(text)}); err != nil {
		return fmt.Errorf("edit in %s: %w", in.Name, err)
	}
	return nil
}

// Delete deletes one of the user's messages for everyone. When it returns, no version of the text is
// in the store's files.
func (c *Chat) Delete(ctx context.Context, in Conversation, id string) error {
	key, err := in.key(id)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a client that hangs up must not leave the work half done

	// The tombstone shuts out an edit that would otherwise land after the deletion and outlive it.
	// If there is one already, an earlier attempt has failed, and this one goes on from there.
	err = c.revise(ctx, in, braid.Message{Key: key, LookupKeys: [][]byte{deleting}})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("delete in %s: %w", in.Name, err)
	}
	// The message, its edits and the tombstone share the key, so they go in one atomic step.
	deleted, err := c.store.DeleteKey(ctx, messagesTopic, key)
	if err == nil && deleted == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("delete in %s: %w", in.Name, err)
	}
	return c.erase(ctx)
}

// revise appends a new version of a message, provided that the message still exists. ExpectNext makes
// the check and the append one step: if anything has come between them, both are repeated.
func (c *Chat) revise(ctx context.Context, in Conversation, version braid.Message) error {
	for {
		edits, err := c.edits(in).Info(ctx)
		if err != nil {
			return err
		}
		current, err := c.store.Latest(ctx, messagesTopic, version.Key)
		if err != nil {
			return err
		}
		if current[0] == nil {
			return ErrNotFound
		}
		if _, err = c.edits(in).Append(ctx, version, braid.ExpectNext(edits.Next)); !errors.Is(err, braid.ErrConflict) {
			return err
		}
	}
}

// finishDeletions completes the deletions that a crash has cut short, at whichever step.
func (c *Chat) finishDeletions(ctx context.Context) error {
	for tombstone, err := range c.store.Lookup(ctx, messagesTopic, deleting) {
		if err == nil {
			_, err = c.store.DeleteKey(ctx, messagesTopic, tombstone.Key)
		}
		if err != nil {
			return fmt.Errorf("finish a deletion: %w", err)
		}
	}
	return c.erase(ctx)
}

func (c *Chat) erase(ctx context.Context) error {
	if err := c.store.Erase(ctx); err != nil {
		return fmt.Errorf("erase deleted messages: %w", err)
	}
	return nil
}
