package braid

import (
	"cmp"
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/consumer"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/deadletter"
)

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
	// Where compaction is the store's default, the group switches it off for this topic.
	//
	// The copy gains seven headers after its own: dead-letter.destination, which is this topic, and
	// dead-letter.queue, .group, .topic, .offset, .attempts and .error. A message is a dead letter only
	// in the topic and queue that the first two name, so a copy that a program forwards is an ordinary
	// message. If two groups consume each other's dead letters, a message that has failed in both is
	// not copied a third time.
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
// Consume runs until ctx ends or [Store.Close] is called. Then the handlers' context ends; Consume waits
// for them, commits what has succeeded, and returns the context's error or [ErrClosed]. So a handler
// must not call Close. A group that is running in an overlapping scope is refused with [ErrConflict].
//
// # Commits and retries
//
// The cursor is committed with each Output and each failure. Otherwise it is committed when the queue has no more
// messages, or after 256 messages or 100 ms of handling. The count of attempts, the first 1,024 bytes of the last error
// and the time of the retry are stored with the cursor, and [Cursor.Info] shows them. To retry at once, commit the
// cursor's own offset. To skip the message, commit the next offset or delete the message.
//
// If the store is full or the queue is damaged, the error is logged and the queue tries again in five seconds. This
// does not count as an attempt.
//
// # Changes during an attempt
//
// If the cursor is committed or the queue is deleted, the attempt's Output is dropped, and the group goes on from the
// new place once the handler returns. If only the message is deleted, the attempt goes on and its Output is stored, but
// a failure leads to no retry and no dead letter.
//
// # After a crash
//
// Before a worker starts on some messages, it stores a claim on them in the cursor, which it creates if need be. The
// claim costs no sync, but is one more write in a cluster. A group that starts and finds a claim knows that the process
// died with those messages in flight. This first death counts against no message.
//
// The claimed messages then go one at a time, while all other handlers of the store wait, and each attempt is stored as
// a failure until its handler returns. So a message that kills the process does so MaxAttempts+1 times, and then goes
// to the dead-letter topic. After ten seconds of waiting or handling, a claimed message runs beside the others, and a
// death does not count against it. Each such death makes that timeout four times as long.
//
// The store cannot see why a process died. A kill, a power cut or the loss of a cluster's leader counts against a
// claimed message that is running alone.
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
