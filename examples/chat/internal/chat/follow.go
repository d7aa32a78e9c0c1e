package chat

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/braidlog/braid"
)

// A Kind says what an [Event] is about.
type Kind string

// The kinds of event.
const (
	KindMessage   Kind = "message"   // Message is new
	KindEdit      Kind = "edit"      // Edit changes a message
	KindDeleted   Kind = "deleted"   // the messages at the offsets in Deleted are gone
	KindSeen      Kind = "seen"      // someone has read on: see Seen
	KindScheduled Kind = "scheduled" // the user has scheduled or cancelled a message
)

// An Event is a change in a conversation.
type Event struct {
	Token        braid.Token         `json:"-"` // from which to go on after this event
	Kind         Kind                `json:"kind"`
	Conversation string              `json:"conversation"`
	Message      *Message            `json:"message,omitempty"`
	Edit         *Edit               `json:"edit,omitempty"`
	Deleted      []braid.OffsetRange `json:"deleted,omitempty"`
	Seen         *Seen               `json:"seen,omitempty"`
}

// An Edit is a new text for a [Message].
type Edit struct {
	ID       string `json:"id"`
	Author   User   `json:"author"`
	Text     string `json:"text"`
	Revision int64  `json:"revision"`
}

// Token returns the present. Whoever takes it, then reads, then follows from it, misses nothing.
func (c *Chat) Token(ctx context.Context) (braid.Token, error) {
	token, err := c.store.Token(ctx)
	if err != nil {
		return "", fmt.Errorf("take a token: %w", err)
	}
	return token, nil
}

// CheckToken fails with [braid.ErrInvalid] if a token is another store's, or from writes that this one has lost.
func (c *Chat) CheckToken(ctx context.Context, token braid.Token) error {
	for _, err := range c.store.TopicPrefix(topicPrefix).Follow(ctx, token, braid.Limit(0)) {
		if err != nil {
			return fmt.Errorf("check a token: %w", err)
		}
	}
	return nil
}

// Follow yields all that the user may see after a token: first what is past, then each event as it
// happens. It ends with an error.
func (c *Chat) Follow(ctx context.Context, user User, after braid.Token) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for change, err := range c.store.TopicPrefix(topicPrefix).Follow(ctx, after, braid.WithDeletions()) {
			var event Event
			if err == nil {
				event, err = c.eventOf(ctx, user, change)
			}
			if err != nil {
				yield(Event{}, fmt.Errorf("follow the chat: %w", err))
				return
			}
			if event.Kind != "" && !yield(event, nil) {
				return
			}
		}
	}
}

// eventOf returns an event with no Kind if the change is nothing to this user.
func (c *Chat) eventOf(ctx context.Context, user User, change braid.Change) (Event, error) {
	queue, edit := strings.CutPrefix(change.Queue, editsPrefix)
	in, visible := user.conversationIn(queue)
	if !visible {
		return Event{}, nil
	}
	e := Event{Token: change.Token(), Conversation: in.Name}
	switch {
	case change.Topic == messagesTopic && !edit && change.Deleted != nil:
		e.Kind = KindDeleted
		e.Deleted = change.Deleted
	case change.Body == nil: // the end of some edits or signals
	case change.Topic == signalsTopic:
		return c.signalled(ctx, in, change.Record, e)
	case edit:
		e.Kind = KindEdit
		e.Edit = &Edit{idIn(change.Key), User(change.Tag), string(change.Body), revisionOf(change.Record)}
	default:
		e.Kind = KindMessage
		e.Message = new(messageOf(change.Record))
	}
	return e, nil
}

// signal makes a message that tells followers to look again. Follow yields neither the move of a cursor
// nor a change to what is scheduled, so a signal goes with each. Compaction keeps the last of a key.
func signal(kind Kind, from User) braid.Message {
	return braid.Message{Key: fmt.Appendf(nil, "%s/%s", kind, from), Tag: string(kind), Body: []byte{}}
}

// signalled completes the event for a signal.
func (c *Chat) signalled(ctx context.Context, in Conversation, signal braid.Record, e Event) (Event, error) {
	kind, from := Kind(signal.Tag), User(idIn(signal.Key))
	switch {
	case kind == KindSeen:
		cursor, err := c.messages(in).Cursor(string(from)).Info(ctx)
		e.Kind = kind
		e.Seen = &Seen{from, cursor.Offset}
		return e, err
	case kind == KindScheduled && from == in.user:
		e.Kind = kind
	}
	return e, nil
}
