package braid

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/consumer"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/deadletter"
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
	l := q.lookupOf(ctx, bytes.Clone(key), filters)
	return func(yield func(Record, error) bool) {
		plan, err := l.plan()
		a := query.Across{Prefix: string(sc.prefix), Lookup: plan}
		s := stream{yield: yield, left: l.limit}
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

// A Change is what [Scope.Follow] yields: a message or, if Deleted is not nil, a notice that a queue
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
		if err := sc.follow(ctx, after, filters, yield); err != nil {
			yield(Change{}, sc.followError(err))
		}
	}
}

// follow yields changes until the loop ends, or there is an error for the caller to yield.
func (sc *Scope) follow(ctx context.Context, after Token, filters []Filter, yield func(Change, error) bool) error {
	if sc.err != nil {
		return sc.err
	}
	sel, err := selectionOf(filters, messageFilters|deletionsFilter)
	if err != nil {
		return err
	}
	token, err := query.ParseToken(string(after), sc.engine.ID())
	if err != nil {
		return err
	}
	// The context is not pinned to one history, since the token says whether the feed can go on in the next.
	ctx = query.BarrierOnce(ctx)
	f := feed{Scope: sc, ctx: ctx, yield: yield, left: sel.limit, size: 1}
	f.Feed = query.Feed{Scope: sc.prefix, Filter: sel.Filter, Deletions: sel.deletions}
	if err := sc.engine.Resume(ctx, &f.Feed, token); err != nil {
		return err
	}
	for f.left > 0 {
		if err := sc.engine.CatchUp(ctx, &f.Feed, f.yieldPage); err != nil {
			return err
		}
		if f.left == 0 {
			break
		}
		if err := sc.engine.CheckFeed(ctx, &f.Feed); err != nil {
			return err
		}
	}
	return nil
}

// A feed yields a scope's changes to the application's loop, a page at a time.
type feed struct {
	*Scope
	Feed  query.Feed
	ctx   context.Context
	yield func(Change, error) bool
	left  int // how many more changes the loop takes; zero once it has ended
	size  int // of the next page
}

// yieldPage yields one page, and reports whether the loop goes on. It keeps nothing, since most followers
// spend most of their time waiting.
func (f *feed) yieldPage() bool {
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
		f.left--
		if !f.yield(page[i], nil) {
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

// A Delivery is one attempt at a message. It is the handler's to keep.
type Delivery struct {
	Record
	// Attempt counts from 1, across restarts. An attempt that a stop cuts short does not count, nor does
	// one that a crash does, unless the message was in flight at the crash before that too.
	Attempt int
	// Missed is how many offsets before this message were trimmed before the group came to them.
	Missed int64
	// Output starts empty. If the handler succeeds, it is stored in one batch with the group's cursor,
	// and so exactly once. If the store refuses it, the attempt has failed. If it is a duplicate by
	// [Batch.SetDedupeKey], the cursor moves on without it.
	Output Batch
}

// GroupOptions say how a consumer group works. A field that is zero takes its default.
type GroupOptions struct {
	_ [0]func() // not comparable, so that any kind of field can be added

	// Workers is how many handlers may run at once, each in a different queue. The default is 16.
	Workers int
	// MaxAttempts is how often a message may fail before it goes to the dead-letter topic. The
	// default is 10, and a negative number means for ever.
	MaxAttempts int
	// Backoff is the wait after the first failure, one second by default. It doubles with each
	// further one up to MaxBackoff, by default five minutes or Backoff if that is longer.
	Backoff, MaxBackoff time.Duration
	// DeadLetterTopic gets a copy of each message that has failed for good, in a queue of the same name.
	// The default is the group's name and ".dead-letters". The group never consumes this topic.
	// docs/messaging.md lists the headers that the copy gains.
	DeadLetterTopic string
	// IncludeDeadLetters gives a group on a [Store.TopicPrefix] the dead letters of other groups that lie
	// under the prefix. By default it passes over them. A group on a [Store.Topic] always gets them.
	IncludeDeadLetters bool
}

// config fills in the defaults, and checks the options and the group's name.
func (o GroupOptions) config(group string, scope commitlog.QueueName) (consumer.Config, error) {
	isPrefix := scope.Topic() == string(scope)
	c := consumer.Config{
		Group:            group,
		Scope:            scope,
		Workers:          cmp.Or(o.Workers, 16),
		MaxAttempts:      cmp.Or(o.MaxAttempts, 10),
		Backoff:          cmp.Or(o.Backoff, time.Second),
		MaxBackoff:       cmp.Or(o.MaxBackoff, max(5*time.Minute, o.Backoff)),
		DeadLetterTopic:  cmp.Or(o.DeadLetterTopic, group+deadletter.TopicSuffix),
		SkipsDeadLetters: isPrefix && !o.IncludeDeadLetters,
	}
	switch {
	case o.Workers < 0 || o.Backoff < 0 || o.MaxBackoff < 0:
		return c, errs.Invalidf("Workers, Backoff and MaxBackoff cannot be negative")
	case scope == commitlog.JoinName(c.DeadLetterTopic, ""):
		return c, errs.Invalidf("group %q cannot consume its own dead-letter topic", group)
	}
	if err := limits.Name("group", group); err != nil {
		return c, err
	}
	return c, limits.Name("dead-letter topic", c.DeadLetterTopic)
}

// Consume runs a consumer group: it gives handle every message in the scope that lies past the group's
// cursors, and commits them. A queue without a cursor starts at its first message. Each queue is
// handled in order, by one worker at a time, and an idle queue costs nothing.
//
// Delivery is at least once: a crash repeats up to 256 messages of each queue that was being handled.
// If handle fails, panics or ends its goroutine, that queue waits and tries the message again, while the
// others go on. After its last attempt, or an error that matches [ErrPermanent], the message goes to the
// dead-letter topic.
//
// After a crash, the messages that were in flight go one at a time, while the store's other handlers
// wait, and each attempt is counted before it starts. So a message that kills the process goes to the
// dead-letter topic too.
//
// Consume runs until ctx ends or [Store.Close] is called. Then the handlers' context ends; Consume waits
// for them, commits what has succeeded, and returns the context's error or [ErrClosed]. So a handler
// must not call Close. A group that is running in an overlapping scope is refused with [ErrConflict].
func (sc *Scope) Consume(
	ctx context.Context, group string, opts GroupOptions, handle func(context.Context, *Delivery) error,
) error {
	if sc.err != nil {
		return sc.err
	}
	c, err := opts.config(group, sc.prefix)
	if err != nil {
		return err
	}
	if handle == nil {
		return errs.Invalidf("the handler is nil")
	}
	c.Handler = func(ctx context.Context, from consumer.Delivery) (*command.Command, error) {
		d := &Delivery{Attempt: from.Attempt, Missed: from.Missed}
		d.borrow(from.Message)
		if err := handle(ctx, d); err != nil {
			return nil, err
		}
		return d.Output.commandFor(sc.engine)
	}
	return consumer.Run(ctx, sc.engine, c)
}
