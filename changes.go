package braid

import (
	"context"
	"errors"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
)

// A Token is a place in the order in which a store took its writes. It is opaque text, safe in a URL,
// and outlives restarts and cleaning. One that came with a deletion, or with a change of an inbox, is for its own
// scope or inbox; others hold for any. The empty Token is the start.
//
// A token names the history that it comes from. If the store goes back, by a restore, a copy of its directory or
// a power cut in async mode, the tokens from the writes that it has lost fail with [ErrStaleToken].
type Token string

// A StaleTokenError is the failure of a token that the store cannot go on from. It matches [ErrStaleToken].
// Find it with [errors.As], as a pointer.
type StaleTokenError struct {
	// Fork is where the token's history and the store's part, or somewhat earlier if they have been apart for more
	// than two restarts. Remove from the follower's copy the messages that [Store.Get] no longer finds, and follow
	// from Fork.
	//
	// Fork is empty if the follower has to empty its copy and start again. That is so whenever the lost writes may
	// have included a deletion, retention or compaction, since the messages that those removed are alive again.
	Fork Token

	cause error
}

func (e *StaleTokenError) Error() string { return e.cause.Error() }

// Unwrap returns an error that matches [ErrStaleToken].
func (e *StaleTokenError) Unwrap() error { return e.cause }

// followError returns the failure of a follower as callers know it.
func followError(e *engine.Engine, err error) error {
	if stale, ok := errors.AsType[*query.StaleToken](err); ok {
		return &StaleTokenError{Fork: Token(stale.Fork.Text(e.ID())), cause: err}
	}
	if errors.Is(err, ErrStaleToken) { // the node's log was set aside in the middle of a page
		return &StaleTokenError{cause: err}
	}
	return err
}

// Token returns the place that follows every write acknowledged so far. To show a snapshot and then
// follow it without a gap, take the token first.
func (s *Store) Token(ctx context.Context) (Token, error) {
	t, err := s.engine().TokenNow(ctx)
	if err != nil {
		return "", err
	}
	return Token(t.Text(s.engine().ID())), nil
}

// A ChangeKind says what a [Change] is. A [Scope] has the first two, and an [Inbox] all.
type ChangeKind string

// The kinds of Change.
const (
	// ChangeMessage is a message, which is the change's Record.
	ChangeMessage ChangeKind = "message"
	// ChangeDeleted says that a queue no longer has the offsets in Deleted.
	ChangeDeleted ChangeKind = "deleted"
	// ChangeCursor says that the user's cursor on a queue has moved to Offset.
	ChangeCursor ChangeKind = "cursor"
	// ChangeJoined says that the user has got a cursor on a queue, at Offset. The queue's messages from there on
	// follow. If the user was in it before, what a client kept from then is out of date, and so is what it knows of the
	// schedule.
	ChangeJoined ChangeKind = "joined"
	// ChangeLeft says that the user's cursor on a queue has been deleted, by itself or with the queue.
	ChangeLeft ChangeKind = "left"
	// ChangeScheduled says that [Queue.Scheduled] has another answer for a queue.
	ChangeScheduled ChangeKind = "scheduled"
	// ChangeReset says that the store cannot tell what has changed since the token. The client forgets what it has
	// kept, takes the list anew, and goes on from this change's token. It names no queue.
	ChangeReset ChangeKind = "reset"
)

// A Change is one thing that has happened to a queue. Unless it is a message, only Topic and Queue are set in its
// Record, and Offset for a cursor.
type Change struct {
	Kind ChangeKind
	Record
	Deleted []OffsetRange // ascending

	token query.Token
	store commitlog.StoreID
}

// Changes is one answer of [Scope.Changes] or [Inbox.Changes].
type Changes struct {
	List []Change
	// Next is the token for the next call. It moves on even if the list is empty, so keep it.
	Next Token
	// CaughtUp says that there were no more changes when the call began.
	CaughtUp bool
}

// An OffsetRange is a run of offsets, both ends included.
type OffsetRange struct{ First, Last Offset }

// Token returns the place from which a follower goes on after this change.
func (c Change) Token() Token { return Token(c.token.Text(c.store)) }

// Follow yields the scope's messages that come after a token, in the order in which the store took
// them: history, and then each as it is acknowledged, until ctx ends or the store closes. It steps over
// those that are dead when it comes to them. A token of another store fails with [ErrInvalid], and one from
// a history that the store lacks with a [StaleTokenError]. With a [Limit] of zero, those checks are all that it does.
//
// [WithDeletions] adds every death of a message that the follower may have seen, whether by deletion,
// retention or compaction. Other filters do not narrow these, and one may name offsets that were never
// yielded or were named before. A follower that was away while the log was cleaned gets all gaps of
// all queues instead of the deletions that it has missed. If it has missed the deletion of a queue whose name
// [Store.Erase] has removed, it fails with [ErrStaleToken], and has to start again with nothing.
//
// A follower reads from the log at its own pace, and waits, as [Queue.Follow] does.
func (sc *Scope) Follow(ctx context.Context, after Token, filters ...Filter) iter.Seq2[Change, error] {
	return sc.feed(filters).follow(ctx, after)
}

// Changes is [Scope.Follow] for a caller that polls: it returns at most limit changes, and never waits for
// more. It returns fewer if they come to 16 MiB.
func (sc *Scope) Changes(ctx context.Context, after Token, limit int, filters ...Filter) (Changes, error) {
	return sc.feed(filters).changes(ctx, after, limit)
}

func (sc *Scope) feed(filters []Filter) feedSource {
	return feedSource{Scope: *sc, filters: filters, takes: messageFilters | deletionsFilter}
}
