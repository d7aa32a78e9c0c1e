package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/deadletter"
)

const (
	// A turn ends after so many messages or bytes, or so much time. That bounds what is delivered
	// again after a crash, and how long other queues wait for the worker.
	turnMessages = 256
	turnBytes    = 1 << 20
	turnTime     = 100 * time.Millisecond
	// storeErrorBackoff is how long a queue waits after an error of the store, such as a full disk.
	storeErrorBackoff = 5 * time.Second
)

// A turn is one worker's time with one queue. It reads a page of messages, claims them in the cursor,
// gives them to the handler one by one, and commits.
type turn struct {
	*group
	id cursors.ID

	// stored is the cursor in the store, and desired is what it has to be if the turn ends now. They differ
	// by the successes since the last commit, the turn's claim, and an attempt that was recorded ahead.
	stored, desired cursors.Value
	moves           int // that the turn has made of the cursor

	page    []commitlog.Record
	missed  int64            // offsets before the page that were trimmed before the group came to them
	first   commitlog.Offset // of the page's first message
	current commitlog.Offset // of the message that is being handled

	suspects   bool          // the page was in flight when a process died
	alone      bool          // no other handler of the store runs
	aloneUntil time.Time     // when other handlers stop waiting for the turn
	began      time.Time     // when the first message was handed over
	handling   time.Duration // how long the handler has taken over suspects

	again        bool          // the queue may have more work at once
	delay        time.Duration // or has after so long
	failedCommit failedCommit
}

// A failedCommit is the last commit of a turn, if that has failed, as it does on a full disk. The next turn starts
// from the desired value, so that it does not mistake the claim in the stored one for the trace of a crash.
type failedCommit struct{ stored, desired cursors.Value }

// run carries out the turn. It holds the store's handler lock from before the first handler until after the last
// commit.
func (t *turn) run() error {
	t.failedCommit = t.slotOf(t.id.Queue).failedCommit
	if err := t.read(); err != nil {
		return err
	}
	if len(t.page) == 0 {
		return t.finish()
	}
	if err := t.enter(); err != nil {
		return err
	}
	// The lock is held past the last commit, or a suspect that has succeeded could be blamed for a crash.
	defer t.leave()
	t.again = true
	var err error
	if !runDetached(func() { err = t.deliverPage() }) {
		err = t.fail(&failure{cause: "the handler has ended its goroutine"})
	}
	finishErr := t.finish()
	// After a reset, or the death of a message, the next turn reads the queue again.
	if err != nil && !errors.Is(err, command.ErrMoved) && !errors.Is(err, command.ErrOutdated) {
		return err
	}
	return finishErr
}

// read fills the page with the queue's next messages, and decides whether they are suspects. It leaves the page
// empty, and sets t.delay, while the first message waits for its retry.
func (t *turn) read() error {
	if err := t.readCursor(); err != nil {
		return err
	}
	// A wait that is longer than any backoff is the clock's error.
	wait := time.Duration(t.desired.At - t.store.Now())
	if t.desired.Attempts > 0 && wait > 0 && wait <= t.MaxBackoff && !t.exhausted() {
		t.delay = wait
		return nil
	}
	if err := t.readPage(); err != nil {
		return err
	}
	if len(t.page) > 0 {
		t.first = t.page[0].Offset
		t.suspects = t.desired.Holder == cursors.Worker && t.first < t.desired.Until
	}
	if len(t.page) == 0 || t.first != t.desired.Offset {
		t.desired.Retry = cursors.Retry{}
	}
	if t.desired.Holder == cursors.Worker && !t.suspects {
		t.desired.Claim = cursors.Claim{}
	}
	return nil
}

// readCursor sets the stored and the desired cursor from the store.
func (t *turn) readCursor() error {
	if err := t.store.WaitVisible(t.ctx); err != nil { // what woke the queue may not be visible yet
		return err
	}
	c, err := t.store.Cursor(t.ctx, t.id)
	if err != nil {
		return err
	}
	t.stored = c.Value
	if c.Value == t.failedCommit.stored {
		c.Value = t.failedCommit.desired
	}
	t.desired = c.Value
	t.desired.Retry, err = t.store.RetryOf(t.ctx, c)
	return err
}

// readPage reads the messages from the cursor on, up to the limits of a turn. It leaves out dead letters if the
// group skips those.
func (t *turn) readPage() error {
	start, err := t.store.StartOf(t.ctx, t.id.Queue)
	if err != nil {
		return err
	}
	r := query.Range{Queue: t.id.Queue, From: max(t.desired.Offset, start), To: commitlog.EndOffset, Exact: true}
	if t.desired.Offset == cursors.None {
		r.From = max(r.From, t.skippedTo(t.id.Queue))
	} else {
		t.missed = int64(r.From - t.desired.Offset)
	}
	var messages, bytes int
	var end commitlog.Offset
	err = t.store.Read(t.ctx, &r, func(m *commitlog.Record) bool {
		if !t.SkipsDeadLetters || !deadletter.Is(m) {
			t.page = append(t.page, m.Clone())
		}
		end = m.Offset + 1
		messages++
		bytes += int(m.Size)
		return messages < turnMessages && bytes < turnBytes
	})
	switch {
	case len(t.page) > 0: // an error after some messages comes again when they are done
		return nil
	case messages > 0:
		t.skipTo(end)
		return nil
	case errors.Is(err, errs.Trimmed):
		return t.readPage()
	}
	return err
}

// skipTo passes over the dead letters below an offset.
func (t *turn) skipTo(end commitlog.Offset) {
	t.again = true
	if t.desired.Offset == cursors.None {
		t.noteSkipped(t.id.Queue, end)
		return
	}
	t.desired = t.cursorPast(end - 1)
}

// deliverPage gives the handler the page's messages in order, until one fails, the turn's time is up, or the page
// is out of date.
func (t *turn) deliverPage() error {
	if t.exhausted() {
		return t.deadLetter(t.first, t.desired.Attempts, causeDied)
	}
	if !t.alone {
		if err := t.claim(); err != nil {
			return err
		}
	}
	t.began = time.Now()
	for i := 0; t.ctx.Err() == nil; i++ {
		if t.store.HasExpired(&t.page[i]) { // The next turn reads what is left.
			return nil
		}
		more, err := t.deliver(&t.page[i], t.page[i+1:])
		if err != nil {
			return err
		}
		if !more || t.pageOutdated() {
			return nil
		}
		t.missed = 0
	}
	return nil
}

// claim notes in the cursor that the page is in flight. It costs no sync.
func (t *turn) claim() error {
	to := t.overlapped()
	if !t.suspects {
		to.Claim = cursors.Claim{Holder: cursors.Worker, Until: t.page[len(t.page)-1].Offset + 1}
	}
	if to.Offset == cursors.None {
		to.Offset = t.first
	}
	if err := t.store.SubmitUnsynced(context.WithoutCancel(t.ctx), t.move(to, t.first)); err != nil {
		return err
	}
	t.stored = to
	t.moves++
	return nil
}

// pageOutdated reports whether the rest of the page may not be what comes next, after a reset or a deletion.
func (t *turn) pageOutdated() bool {
	s := t.slotOf(t.id.Queue)
	return s.moves != t.moves || s.killed > t.current+1
}

// deliver makes one attempt at a message, and reports whether the turn goes on with the rest of its page.
func (t *turn) deliver(m *commitlog.Record, rest []commitlog.Record) (more bool, err error) {
	t.current = m.Offset
	d := Delivery{Message: m, Attempt: t.desired.Attempts + 1, Missed: t.missed}
	if t.alone {
		if err := t.recordAttempt(m.Offset, d.Attempt); err != nil {
			return false, err
		}
	}
	output, f := t.attempt(d)
	if f != nil {
		return false, t.fail(f)
	}
	next := t.cursorPast(t.current)
	if t.suspects {
		more = len(rest) > 0 && next.Holder == cursors.Worker && rest[0].Offset < next.Until
	} else {
		more = len(rest) > 0 && time.Since(t.began) < turnTime
	}
	if !output.Empty() {
		to := next
		if more {
			to.Claim = t.stored.Claim
		}
		err := t.commit(output, to, command.NoMessage)
		if errors.Is(err, errs.Invalid) || errors.Is(err, errs.Conflict) || errors.Is(err, errs.NotFound) {
			// The store has refused the handler's output.
			return false, t.fail(failureOf(err))
		}
		if err != nil {
			return false, err
		}
	}
	t.desired = next
	return more, nil
}

// attempt calls the handler. For a suspect it also measures the call, and limits how long other handlers wait for
// it.
func (t *turn) attempt(d Delivery) (*command.Command, *failure) {
	if !t.suspects {
		return t.callHandler(d)
	}
	if t.alone {
		stop := t.limitIsolation()
		defer stop()
	}
	began := time.Now()
	output, f := t.callHandler(d)
	t.handling += time.Since(began)
	return output, f
}

// cursorPast returns the cursor's value once the message at an offset is finished with. The rest of a page of
// suspects stays claimed.
func (t *turn) cursorPast(offset commitlog.Offset) cursors.Value {
	next := cursors.Value{Offset: offset + 1}
	if next.Offset < t.desired.Until && t.handling < suspectTime {
		next.Claim = t.desired.Claim
	}
	return next
}

// fail stores the failure of the current message, or its dead letter. A message that has died meanwhile
// gets neither.
func (t *turn) fail(f *failure) error {
	if t.ctx.Err() != nil { // the attempt was interrupted, which is no failure
		return nil
	}
	attempt := t.desired.Attempts + 1
	var err error
	if f.permanent || t.isLast(attempt) {
		err = t.deadLetter(t.current, attempt, f.cause)
	} else {
		err = t.retryLater(attempt, f.cause)
	}
	if errors.Is(err, command.ErrOutdated) {
		t.desired = t.cursorPast(t.current)
		return nil
	}
	return err
}

// isLast reports whether a message has no attempt after this one.
func (t *turn) isLast(attempt int) bool { return t.MaxAttempts > 0 && attempt >= t.MaxAttempts }

// retryLater stores a failure. That ends a suspicion too: the handler has come back from the message, and
// other handlers should not have to wait for each of its retries.
func (t *turn) retryLater(attempt int, cause string) error {
	to := cursors.Value{Offset: t.current, Retry: t.retry(attempt, cause)}
	if err := t.commit(nil, to, t.current); err != nil {
		return err
	}
	t.desired = to
	return nil
}

// retry returns the record of a failed attempt, with the time of the next. The backoff doubles with each attempt.
func (t *turn) retry(attempt int, cause string) cursors.Retry {
	wait := t.Backoff
	for failures := attempt; failures > 1 && wait < t.MaxBackoff; failures-- {
		wait += min(wait, t.MaxBackoff-wait)
	}
	at := t.store.Now().Add(min(wait, t.MaxBackoff))
	return cursors.Retry{Attempts: min(attempt, cursors.MaxAttempts), At: at, Cause: cause}
}

// finish stores the desired cursor, unless the application has reset the cursor or deleted the queue.
func (t *turn) finish() error {
	t.failedCommit = failedCommit{}
	if t.queueDeleted() {
		if t.stored.Holder != cursors.Worker {
			return nil
		}
		// The claim may have made the cursor after the deletion had listed the queue's cursors.
		t.desired = cursors.Value{Offset: cursors.None}
	}
	if t.desired == t.stored {
		return nil
	}
	err := t.commit(nil, t.desired, command.NoMessage)
	switch {
	case errors.Is(err, command.ErrOutdated): // the message that had failed has died
		t.desired.Retry = cursors.Retry{}
		return t.finish()
	case errors.Is(err, command.ErrMoved):
		t.again = true
		return nil
	case err != nil:
		t.failedCommit = failedCommit{t.stored, t.desired}
	}
	return err
}

// queueDeleted reports whether the queue has been deleted since the page was read.
func (t *turn) queueDeleted() bool { return len(t.page) > 0 && t.first < t.slotOf(t.id.Queue).dropped }

// move returns the command that gives the cursor a value, unless someone else has changed the cursor, or
// the message that the command depends on has died.
func (t *turn) move(to cursors.Value, message commitlog.Offset) *command.Command {
	c := new(command.Command)
	c.AddGuardedMove(t.id, to, command.Guard{From: t.stored.State(), Message: message})
	return c
}

// commit moves the cursor, in one batch with an output if there is one, and leaves the output as it is. It fails
// with command.ErrMoved after a reset, and with command.ErrOutdated if the given message has died. It ignores the
// end of the group's context, so that finished work is stored while the group stops.
func (t *turn) commit(output *command.Command, to cursors.Value, message commitlog.Offset) error {
	if to.Offset != cursors.None && t.queueDeleted() {
		return command.ErrMoved
	}
	// The move comes first, so that the output may move the same cursor on from there.
	c := t.move(to, message)
	if output != nil {
		c.Append(output)
	}
	ctx := context.WithoutCancel(t.ctx)
	_, err := t.store.Submit(ctx, c, nil)
	if errors.Is(err, command.ErrMoved) {
		if err := t.acceptAdvance(ctx, to.Offset); err != nil {
			return err
		}
		return t.commit(output, to, message)
	}
	if err != nil {
		return err
	}
	if !c.Key.IsZero() {
		// A duplicate writes nothing, the cursor included, and its receipts do not always show that.
		row, err := t.store.CursorRow(ctx, t.id)
		if err != nil {
			return err
		}
		if row.State() != to.State() {
			return t.commit(nil, to, message)
		}
	}
	t.stored = to
	t.moves++
	return nil
}

// acceptAdvance is called when someone else has changed the cursor. If that was an Advance to at most the offset
// that the turn has reached, it takes the new value for the stored one. Any other change is a reset, for which it
// returns command.ErrMoved.
func (t *turn) acceptAdvance(ctx context.Context, reached commitlog.Offset) error {
	c, err := t.store.LatestCursor(ctx, t.id)
	if err != nil {
		return err
	}
	if !command.IsAdvance(c.Value) || c.Offset > reached || c.State() == t.stored.State() {
		return command.ErrMoved
	}
	t.stored = c.Value
	return nil
}
