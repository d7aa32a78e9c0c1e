// Package chat is the half of the example that talks to Braid. All that it knows is in the store.
//
//	topic          queue            key                   tag        body
//	chat.messages  #general         #general/alice/ID     alice      the text as it was sent
//	chat.messages  @alice:bob       @alice:bob/alice/ID   alice      the same, between two users
//	chat.messages  edits/#general   that of the message   alice      a later text
//	chat.signals   #general         seen/alice            seen       empty
//	chat.signals   #general         scheduled/alice       scheduled  empty
//
// A conversation's queue holds nothing but its messages, so a page of the queue is a page of the chat.
// Each user is a group, whose cursor in that queue is how far they have read.
package chat

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/braidlog/braid"
)

const (
	topicPrefix   = "chat."
	messagesTopic = topicPrefix + "messages"
	signalsTopic  = topicPrefix + "signals"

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

// A Chat is a set of conversations in a store. It is safe for use by many goroutines.
type Chat struct {
	store *braid.Store
	// deleting keeps a deletion from coming between an edit's check and its append, which would leave
	// the new text behind. Edits share it.
	deleting sync.RWMutex
}

// New prepares a store for the chat. The store stays the caller's to close.
func New(ctx context.Context, store *braid.Store) (*Chat, error) {
	for topic, settings := range map[string]map[string]string{
		"":            {"segment.bytes": strconv.Itoa(segmentBytes)},
		messagesTopic: {"dedupe.window.ms": strconv.FormatInt(resendWindow.Milliseconds(), 10), "erase.on.delete": "true"},
		signalsTopic:  {"cleanup.policy": "compact"},
	} {
		if err := store.Configure(ctx, topic, settings); err != nil {
			return nil, fmt.Errorf("configure the store: %w", err)
		}
	}
	return &Chat{store: store}, nil
}

func (c *Chat) messages(in Conversation) *braid.Queue {
	return c.store.Queue(messagesTopic, in.queue)
}

func (c *Chat) edits(in Conversation) *braid.Queue {
	return c.store.Queue(messagesTopic, editsPrefix+in.queue)
}
