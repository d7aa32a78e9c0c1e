package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/command"
	"github.com/braidlog/braid/internal/cursors"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/query"
)

const (
	// A turn ends after so many messages or bytes, or so much time. That bounds what is delivered
	// again after a crash, and how long other queues wait for the worker.
	turnMessages = 256
	turnBytes    = 1 << 20
	turnTime     = 100 * time.Millisecond
	// troubleRest is how long a queue waits after the store has failed it.
	troubleRest = 5 * time.Second
	// causeBytes bounds the text of a failure.
	causeBytes = 1024
)

// ErrPermanent is a handler's way to say that no further attempt would help.
var ErrPermanent = errors.New("permanent failure")

// A turn is one worker's time with one queue.
type turn struct {
	*group
	id cursors.ID

	stored cursors.Value    // the cursor in the store
	first  commitlog.Offset // of the turn's first message
	done   commitlog.Offset // all below this has been handled
	moves  int              // that the turn has made of the cursor

	again bool          // the queue may have more work at once
	rest  time.Duration // or has after so long
}

func (t *turn) run() error {
	page, missed, err := t.read()
	if len(page) == 0 { // an error after some messages comes again when they are done
		return err
	}
	t.first, t.again, err = page[0].Offset, true, nil
	for i, began, goOn := 0, time.Now(), true; goOn && i < len(page) && t.ctx.Err() == nil; i, missed = i+1, 0 {
		goOn, err = t.deliver(&page[i], missed)
		// After a reset or a deletion, the rest of the page may not be what comes next.
		s := t.slotOf(t.id.Queue)
		goOn = goOn && err == nil && time.Since(began) < turnTime && s.moves == t.moves && s.killed <= page[i].Offset+1
	}
	if t.done > max(t.stored.Offset, 0) {
		err = cmp.Or(err, t.commit(new(command.Command), cursors.Value{Offset: t.done}))
	}
	if errors.Is(err, command.ErrMoved) {
		return nil
	}
	return err
}

// read returns the messages that are next, which are none while the first of them has to rest, and
// how many offsets before them the group has missed.
func (t *turn) read() (page []commitlog.Record, missed int64, err error) {
	if err := t.store.Settle(t.ctx); err != nil { // what woke the queue may not be visible yet
		return nil, 0, err
	}
	c, err := t.store.Cursor(t.ctx, t.id)
	if err != nil {
		return nil, 0, err
	}
	t.stored = c.Value
	// A wait that is longer than any backoff is the clock's error.
	if wait := time.Duration(c.At - t.store.Now()); c.Attempts > 0 && wait > 0 && wait <= t.MaxBackoff {
		t.rest = wait
		return nil, 0, nil
	}
	start, err := t.store.StartOf(t.ctx, t.id.Queue)
	if err != nil {
		return nil, 0, err
	}
	if c.Offset != cursors.None {
		missed = int64(max(start-c.Offset, 0))
	}
	bytes := 0
	err = t.store.Read(t.ctx, &query.Range{Queue: t.id.Queue, From: max(c.Offset, start), To: commitlog.EndOffset, Exact: true}, func(m *commitlog.Record) bool {
		page, bytes = append(page, m.Clone()), bytes+int(m.Size)
		return len(page) < turnMessages && bytes < turnBytes
	})
	if t.again = errors.Is(err, errs.Trimmed); t.again {
		err = nil
	}
	return page, missed, err
}

// deliver makes one attempt at a message, and reports whether the queue can go on to the next.
func (t *turn) deliver(m *commitlog.Record, missed int64) (goOn bool, err error) {
	offset, attempt := m.Offset, 1
	if t.stored.Offset == offset {
		attempt += t.stored.Attempts
	}
	output, failure := t.attempt(Delivery{m, attempt, missed})
	if failure == nil && !output.Empty() {
		err = t.commit(output, cursors.Value{Offset: offset + 1})
		if !errors.Is(err, errs.Invalid) && !errors.Is(err, errs.Conflict) {
			return true, err
		}
		failure = err // the store has refused what the handler made
	}
	switch {
	case failure == nil:
		t.done = offset + 1
		return true, nil
	case t.ctx.Err() != nil: // interrupted, which is no failure
		return false, nil
	case t.MaxAttempts > 0 && attempt >= t.MaxAttempts || errors.Is(failure, ErrPermanent):
		return true, t.bury(offset, attempt, causeOf(failure))
	}
	retry := cursors.Retry{Attempts: attempt, At: t.store.Now().Add(t.backoff(attempt)), Cause: causeOf(failure)}
	return false, t.commit(new(command.Command), cursors.Value{Offset: offset, Retry: retry})
}

// attempt turns a panic into a failure, or one bad message would stop the program at every start.
func (t *turn) attempt(d Delivery) (output *command.Command, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			topic, queue := t.id.Queue.Split()
			t.store.Logger().Error("a handler has panicked", "group", t.Group, "topic", topic, "queue", queue, "offset", d.Message.Offset,
				"panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return t.Handler(query.Always(t.ctx), d)
}

func (t *turn) backoff(failures int) time.Duration {
	wait := t.Backoff
	for ; failures > 1 && wait < t.MaxBackoff; failures-- {
		wait += min(wait, t.MaxBackoff-wait)
	}
	return min(wait, t.MaxBackoff)
}

func causeOf(failure error) string {
	text := failure.Error()
	return strings.ToValidUTF8(text[:min(len(text), causeBytes)], "\uFFFD")
}

// commit stores an output together with the cursor, unless that has been moved or its queue deleted
// meanwhile. It does so even while the group stops, and leaves the output as it is.
func (t *turn) commit(output *command.Command, to cursors.Value) error {
	if t.first < t.slotOf(t.id.Queue).dropped { // which moves no cursor that does not exist yet
		return command.ErrMoved
	}
	// The move comes first, so that the output may move the same cursor on from there.
	c := command.Command{Key: output.Key}
	c.Add(command.Move(t.id, to), command.Terms{Expect: t.stored.Offset, Expects: true})
	c.Records, c.Terms = append(c.Records, output.Records...), append(c.Terms, make([]command.Terms, len(output.Records))...)
	copy(c.Terms[1:], output.Terms)

	receipts, err := t.store.Submit(context.WithoutCancel(t.ctx), &c, nil)
	if err == nil && !c.Key.IsZero() && (len(receipts) == 0 || receipts[0].Duplicate) {
		return t.commit(new(command.Command), to) // a duplicate writes nothing, the cursor included
	}
	if err == nil {
		t.stored, t.moves = to, t.moves+1
	}
	return err
}
