package chat

import (
	"cmp"
	"context"
	"errors"

	"github.com/braidlog/braid"
)

// Edit gives one of the user's messages a new text, which keeps the message's time and expires with it.
func (c *Chat) Edit(ctx context.Context, in Conversation, id, text string) error {
	if err := cmp.Or(checkID(id), checkText(text)); err != nil {
		return err
	}
	for {
		latest, err := c.messages(in).Latest(ctx, in.key(id))
		if err != nil {
			return err
		}
		if latest[0] == nil {
			return ErrNotFound
		}
		edit := latest[0].Message
		edit.Tag = editTag
		edit.Body = []byte(text)
		edit.LookupKeys = wordsOf(text)
		// The condition fails if a deletion has come first, on any node, so no edit brings a text back.
		_, err = c.messages(in).Append(ctx, edit, braid.ExpectLatest(latest[0].Offset))
		if !errors.Is(err, braid.ErrConflict) {
			return err
		}
	}
}

// Delete deletes one of the user's messages for everyone, and is safe to repeat. When it returns, no version
// of the text is in the store's files.
func (c *Chat) Delete(ctx context.Context, in Conversation, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	// The message and its edits share the key, so they go in one atomic step. With erase.on.delete that step
	// asks for the erasure too, which the store then carries out even after a crash. Erase only hastens it.
	if _, err := c.store.DeleteKey(ctx, messagesTopic, in.key(id)); err != nil {
		return err
	}
	return c.store.Erase(ctx)
}
