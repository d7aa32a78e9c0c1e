package braid

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// A Scope is a handle on all queues of one topic, or of all topics with a prefix, those that are yet
// to come included.
type Scope struct {
	engine *engine.Engine
	prefix commitlog.QueueName
	err    error // why the name is refused
}

// Topic returns the scope of one topic.
func (s *Store) Topic(topic string) *Scope {
	prefix, err := topicName(topic)
	return &Scope{s.engine(), prefix, err}
}

// TopicPrefix returns the scope of the topics whose names start with some text, such as one for each
// tenant. An empty prefix covers all topics.
func (s *Store) TopicPrefix(prefix string) *Scope {
	return &Scope{s.engine(), commitlog.QueueName(prefix), limits.Prefix(prefix)}
}

// Lookup is [Store.Lookup] in all of the scope's topics, and starts with a probe of each.
func (sc *Scope) Lookup(ctx context.Context, key []byte, filters ...Filter) iter.Seq2[Record, error] {
	q := &Queue{sc.engine, sc.prefix, sc.err}
	if sc.prefix.Topic() != string(sc.prefix) {
		return q.Lookup(ctx, key, filters...)
	}
	l := q.lookup(ctx, key, filters)
	return func(yield func(Record, error) bool) {
		plan, err := l.plan()
		a, s := query.Across{Prefix: string(sc.prefix), Lookup: plan}, stream{yield: yield, left: l.limit}
		if s.check(err) {
			s.drain(ctx, func(visit query.Visit) (bool, error) {
				err := sc.engine.Across(ctx, &a, visit)
				return a.Done(), err
			})
		}
	}
}

// A Token is a place in the order in which a store took its writes. It is opaque text, safe in a URL,
// and outlives restarts and cleaning. One that came with a deletion is for its own scope; others
// hold for any. The empty Token is the start.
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
func (sc *Scope) followError(err error) error {
	if stale, ok := errors.AsType[*query.StaleToken](err); ok {
		return &StaleTokenError{Fork: Token(stale.Fork.Text(sc.engine.ID())), cause: err}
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

// A Change is what [Scope.Follow] yields: a message or, if Deleted is not nil, the news that a queue
// no longer has some offsets. Of the Record, only Topic and Queue are set then.
type Change struct {
	Record
	Deleted []OffsetRange // ascending

	token query.Token
	store commitlog.StoreID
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
	return func(yield func(Change, error) bool) {
		ctx := query.BarrierOnce(ctx) // and not pinned to one history, since its token says whether it can go on in the next
		sel, err := selectionOf(filters, messageFilters|deletionsFilter)
		token, tokenErr := query.ParseToken(string(after), sc.engine.ID())
		f := feed{Scope: sc, ctx: ctx, yield: yield, left: sel.limit, size: 1}
		f.Feed = query.Feed{Scope: sc.prefix, Filter: sel.Filter, Deletions: sel.deletions}
		if err = cmp.Or(sc.err, err, tokenErr); err == nil {
			err = sc.engine.Resume(ctx, &f.Feed, token)
		}
		for err == nil && f.left > 0 {
			err = sc.engine.CatchUp(ctx, &f.Feed, f.tell)
			if err == nil && f.left > 0 {
				err = sc.engine.CheckFeed(ctx, &f.Feed)
			}
		}
		if err != nil {
			yield(Change{}, sc.followError(err))
		}
	}
}

// A feed is to a scope's changes what a stream is to records.
type feed struct {
	*Scope
	Feed  query.Feed
	ctx   context.Context
	yield func(Change, error) bool
	left  int // how many more changes the loop takes; zero once it has ended
	size  int // of the next page
}

// tell yields one page, and reports whether the loop goes on. It keeps nothing, since most followers
// spend most of their time waiting.
func (f *feed) tell() bool {
	var page []Change
	var a arena
	err := f.engine.Changes(f.ctx, &f.Feed, func(c *query.Change) bool {
		page = append(page, f.changeOf(c, &a))
		return len(page) < min(f.size, f.left) && a.used < maxPageBytes
	})
	f.size = min(max(pageGrowth*(len(page)-1), 2), maxPageRecords)
	for i := 0; i < len(page) && f.left > 0; i++ {
		if ended := f.ctx.Err(); ended != nil {
			err = ended
			break
		}
		if f.left--; !f.yield(page[i], nil) {
			f.left = 0
		}
	}
	if err != nil && f.left > 0 {
		f.yield(Change{}, f.followError(err))
		f.left = 0
	}
	return f.left > 0
}

func (f *feed) changeOf(from *query.Change, a *arena) Change {
	c := Change{token: from.Token, store: f.engine.ID()}
	if from.Message != nil {
		a.own(&c.Record, from.Message, f.size)
		return c
	}
	c.Topic, c.Queue = from.Queue.Split()
	for _, r := range from.Dead {
		c.Deleted = append(c.Deleted, OffsetRange{Offset(r.From), Offset(r.To - 1)})
	}
	return c
}
