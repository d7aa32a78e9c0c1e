// Package chat is the half of the example that talks to Braid. All that it knows is in the store.
//
//	topic          queue       key                  tag    body
//	chat.messages  #general    #general/alice/ID    alice  the text as it was sent
//	chat.messages  #general    that of the message  :edit  a later text
//	chat.messages  @alice:bob  @alice:bob/alice/ID  alice  a text between two users
//	chat.receipts  #general    alice                       the offset that she reads next
//
// Each user is a group. Their cursors in chat.messages are their inbox, and say how far they have read.
// A text's words are its lookup keys.
package chat

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

const (
	messagesTopic = "chat.messages"
	receiptsTopic = "chat.receipts"
	editTag       = ":edit" // which is no user's name

	// resendWindow is how long a message may wait in an outbox and still be known as a repeat.
	resendWindow = 30 * 24 * time.Hour
	// segmentBytes is small because erasing a message rewrites the segment that holds it.
	segmentBytes = 8 << 20
)

// Test for these with errors.Is.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("no such message of yours")
)

// A Chat is a set of conversations in a store. It is safe for use by many goroutines, and beside others
// on the nodes of a cluster.
type Chat struct {
	store *braid.Store
}

// New prepares a store for the chat. The store stays the caller's to close.
func New(ctx context.Context, store *braid.Store) (*Chat, error) {
	for topic, settings := range map[string]map[string]string{
		"":            {"segment.bytes": strconv.Itoa(segmentBytes)},
		messagesTopic: {"dedupe.window.ms": strconv.FormatInt(resendWindow.Milliseconds(), 10), "erase.on.delete": "true"},
		receiptsTopic: {"cleanup.policy": "compact"},
	} {
		if err := store.Configure(ctx, topic, settings); err != nil {
			return nil, fmt.Errorf("configure the store: %w", err)
		}
	}
	return &Chat{store}, nil
}

func (c *Chat) inbox(user User) *braid.Inbox          { return c.store.Topic(messagesTopic).Inbox(string(user)) }
func (c *Chat) messages(in Conversation) *braid.Queue { return c.store.Queue(messagesTopic, in.queue) }
func (c *Chat) receipts(in Conversation) *braid.Queue { return c.store.Queue(receiptsTopic, in.queue) }
