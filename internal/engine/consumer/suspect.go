package consumer

import (
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A turn claims its messages in the cursor before it starts on them, and gives the claim up with its last
// commit. So a claim that a turn finds was left by a process that died, and its messages are suspects: one
// of them may have killed it. That first death counts against none.
//
// A suspect is handled while no other handler of the store runs, and its attempt is stored as a failure
// before it starts. If the process dies again, that failure stands, and no other message has one.
//
// A handler may take hours, or wait for another handler, so neither side waits for the other without a
// timeout. It runs from when the suspect asks for the lock, and covers both its wait and its time alone, so
// suspects that queue up delay other handlers by one timeout in all. After the timeout the suspect runs beside
// the others, and its attempt is not counted. If the process dies then, the next timeout is longer, until it is
// long enough to find the message that kills it.

const (
	// isolationTimeout is how long a suspect first waits for other handlers, and they for it.
	isolationTimeout = 10 * time.Second
	// suspectTime is the time in the handler after which the rest of a claim is suspected no longer. The
	// turn that made the claim would have ended long before it came to those messages.
	suspectTime = 10 * turnTime

	causeUnfinished = "the attempt is under way, or the process died during it"
	causeDied       = "the process died during the attempt"
)

// timeout returns how long the turn's suspects wait for other handlers, and those for a suspect.
func (t *turn) timeout() time.Duration {
	const maxOverlaps = 10 // which comes to months
	return isolationTimeout << (2 * min(t.desired.Overlaps, maxOverlaps))
}

// enter takes the lock over the store's handlers, alone if the turn has suspects.
func (t *turn) enter() (err error) {
	if !t.suspects {
		return t.store.Groups.Handlers().Enter(t.ctx)
	}
	t.aloneUntil = time.Now().Add(t.timeout())
	t.alone, err = t.store.Groups.Handlers().EnterAlone(t.ctx, t.timeout())
	return err
}

// share lets other handlers run, if the turn has kept them waiting.
func (t *turn) share() {
	if t.alone {
		t.alone = false
		t.store.Groups.Handlers().Share()
	}
}

// leave releases the lock over the store's handlers.
func (t *turn) leave() {
	t.store.Groups.Handlers().Leave() // first, so that the next suspect finds the lock free
	t.share()
}

// exhausted reports whether the process has died during the last attempt that the next message has.
func (t *turn) exhausted() bool {
	return t.desired.Cause == causeUnfinished && t.isLast(t.desired.Attempts)
}

// recordAttempt stores an attempt at a suspect as a failure, before it starts.
func (t *turn) recordAttempt(offset commitlog.Offset, attempt int) error {
	to := cursors.Value{Offset: offset, Retry: t.retry(attempt, causeUnfinished), Claim: t.desired.Claim}
	return t.commit(nil, to, offset)
}

// overlapped returns the desired cursor with one more overlap counted, for a suspect that runs beside other
// handlers.
func (t *turn) overlapped() cursors.Value {
	v := t.desired
	v.Overlaps++
	return v
}

// limitIsolation lets other handlers run once the timeout has passed, and takes back the attempt that has
// been recorded. The turn must not be used until stop has returned.
func (t *turn) limitIsolation() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(time.Until(t.aloneUntil), func() {
		defer close(done)
		defer t.share()
		// If this fails, the attempt stays counted until the turn's next commit, which meets the same error.
		_ = t.commit(nil, t.overlapped(), command.NoMessage)
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}
