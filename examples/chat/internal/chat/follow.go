package chat

import (
	"context"
	"errors"
	"iter"

	"github.com/braidlog/braid"
)

// An Event is a change that a user may see. Its kind is one of an inbox's, and an edit is a message too.
type Event struct {
	Token        braid.Token         `json:"-"` // from which to go on after this event; a receipt has none
	Err          error               `json:"-"` // why no more events follow
	Kind         braid.ChangeKind    `json:"kind"`
	Conversation string              `json:"conversation,omitempty"`
	Message      *Message            `json:"message,omitempty"`
	Deleted      []braid.OffsetRange `json:"deleted,omitempty"`
	Seen         Seen                `json:"seen,omitempty"`
}

// Knows reports whether the store can go on from a token. It cannot if that is another store's, or from writes
// that a restore has taken back.
func (c *Chat) Knows(ctx context.Context, user User, token braid.Token) (bool, error) {
	changes, err := c.inbox(user).Changes(ctx, token, 1)
	if errors.Is(err, braid.ErrInvalid) {
		return false, nil
	}
	return len(changes.List) == 0 || changes.List[0].Kind != braid.ChangeReset, err
}

// Follow sends what has happened in the user's inbox since a token, and then each change, until ctx ends.
// Receipts are state, which [Chat.Join] lists, so only those that are yet to come are sent.
func (c *Chat) Follow(ctx context.Context, user User, after braid.Token) (<-chan Event, error) {
	now, err := c.store.Token(ctx)
	if err != nil {
		return nil, err
	}
	events := make(chan Event)
	forward := func(changes iter.Seq2[braid.Change, error]) {
		for change, err := range changes {
			if change.Topic == receiptsTopic && (change.Kind != braid.ChangeMessage || User(change.Key) == user) {
				continue // Only the receipts of others are news.
			}
			select {
			case events <- eventOf(user, change, err):
			case <-ctx.Done():
				return
			}
		}
	}
	go forward(c.inbox(user).Follow(ctx, after))
	go forward(c.store.Topic(receiptsTopic).Inbox(string(user)).Follow(ctx, now, braid.LatestOnly()))
	return events, nil
}

func eventOf(user User, change braid.Change, err error) Event {
	e := Event{Token: change.Token(), Kind: change.Kind, Conversation: user.nameOf(change.Queue)}
	switch {
	case errors.Is(err, braid.ErrInvalid): // The token is another store's.
		return Event{Kind: braid.ChangeReset}
	case err != nil:
		return Event{Err: err}
	case change.Topic == receiptsTopic:
		seen := Seen{User(change.Key): offsetIn(change.Body)}
		return Event{Kind: braid.ChangeCursor, Conversation: e.Conversation, Seen: seen}
	case change.Kind == braid.ChangeMessage:
		e.Message = new(messageOf(change.Record))
	case change.Kind == braid.ChangeCursor:
		e.Seen = Seen{user: change.Offset}
	case change.Kind == braid.ChangeDeleted:
		e.Deleted = change.Deleted
	default: // The name would give away who has scheduled a message for the user.
		e.Conversation = ""
	}
	return e
}
