package command

import (
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/wire"
)

// ErrMoved refuses a move whose cursor is not as it was expected.
var ErrMoved = errors.New("the cursor has been moved")

// NoMessage is the Message of a Guard that depends on none.
const NoMessage commitlog.Offset = -1

// A Guard is the conditions under which the store moves a cursor of its own accord. It travels in the
// envelope of the move's record.
type Guard struct {
	// From is the cursor as it was read. If it has changed since, the command fails with ErrMoved.
	From cursors.State
	// Message is the offset of a message in the cursor's queue that the command copies or describes. If
	// that has died, the command fails with ErrOutdated, so nothing of a message is written after its deletion.
	Message commitlog.Offset
}

// AddGuardedMove appends a move that has a guard. Such a move always adds a record. One that stores a
// failure depends on the message that has failed.
func (c *Command) AddGuardedMove(id cursors.ID, to cursors.Value, g Guard) {
	if to.Attempts > 0 {
		g.Message = to.Offset
	}
	r := Move(id, to)
	r.Body = cursors.Value{Retry: to.Retry, Claim: to.Claim}.Body()
	from := wire.Buffer(nil).Int(int64(g.From.Offset)).Int(int64(g.From.Attempts)).Int(int64(g.From.Holder))
	r.Envelope = from.Int(int64(g.Message))
	c.Add(r, WriteOptions{})
}

// guardOf decodes the guard in a move's envelope.
func guardOf(move *commitlog.Record) Guard {
	r := wire.Read(move.Envelope)
	var g Guard
	g.From.Offset = commitlog.Offset(r.Int())
	g.From.Attempts = int(r.Int())
	g.From.Holder = cursors.Holder(r.Int())
	g.Message = commitlog.Offset(r.Int())
	return g
}

// IsAdvance reports whether a cursor got its value from a forward-only move while a reader held it. A reader stores
// its place only now and then, so such a move may lie behind the reader, which must not go back for it. The move
// is stored as a loop's claim with an Until, which a loop itself never sets.
func IsAdvance(v cursors.Value) bool { return v.Holder == cursors.Loop && v.Until > 0 }

// move decides the move of a cursor. One that has no guard and would change nothing adds no record.
func (b *Batch) move(r *commitlog.Record, t *WriteOptions) (err error) {
	id := cursors.ID{Group: string(r.Key), Queue: r.Queue}
	to := cursors.ValueOf(r.Body)
	to.Offset, err = b.target(r, 0)
	if err != nil {
		return err
	}
	from, err := b.stateOf(id)
	if err != nil {
		return err
	}
	switch {
	case len(r.Envelope) > 0:
		if err := b.checkGuard(guardOf(r), id.Queue, from.State); err != nil {
			return err
		}
	case t.Existing && from.Offset == cursors.None:
		return fmt.Errorf("the cursor of group %q on %s: %w", id.Group, describe(id.Queue), errs.NotFound)
	case t.Expects && from.Offset != t.Expect:
		return ErrMoved
	case t.Forward && to.Offset <= from.Offset, to.State() == from.State:
		return nil
	case t.Forward && from.Holder != cursors.Nobody:
		to.Claim = cursors.Claim{Holder: cursors.Loop, Until: to.Offset} // see IsAdvance
	}
	if b.rehearses {
		_, err = b.nextOf(cursors.Queue)
		return err
	}
	if from.Offset == cursors.None || b.format1 {
		from.joined = cursors.Join{From: to.Offset}
	}
	if from.Offset == cursors.None {
		put(&b.joined, id.Queue, append(b.joined[id.Queue], id))
	}
	put(&b.moved, id, cursorState{to.State(), from.joined})
	b.noteChange(b.Changes.ofCursor(id))
	_, err = b.enqueue(new(cursors.Record(id, to, from.joined)))
	return err
}

// A cursorState is what a move needs to know of its cursor.
type cursorState struct {
	cursors.State
	joined cursors.Join // whose At is zero if the batch has made the cursor, since no record has a position yet
}

// stateOf returns a cursor's state as of this place in the batch.
func (b *Batch) stateOf(id cursors.ID) (cursorState, error) {
	if v, moved := b.moved[id]; moved {
		return v, nil
	}
	return b.storedCursor(id)
}

// checkGuard returns why a guard refuses the move of a cursor that is in some state, or nil.
func (b *Batch) checkGuard(g Guard, queue commitlog.QueueName, state cursors.State) error {
	if state.Holder == cursors.Worker {
		// An erasure may clear the failures of a deleted message under a worker, which is no reset.
		state.Attempts = g.From.Attempts
	}
	if state != g.From {
		return ErrMoved
	}
	if g.Message == NoMessage {
		return nil
	}
	live, err := b.Views.IsLive(queue, g.Message)
	if err != nil {
		return err
	}
	if !live {
		return ErrOutdated
	}
	return nil
}

// target returns the offset that a move comes to, once so many more messages have been added. A cursor
// never stands past its queue's end, where it would skip messages that are yet to come. So a move to a reserved
// offset, or to the one after those, stops at the end.
func (b *Batch) target(r *commitlog.Record, added commitlog.Offset) (commitlog.Offset, error) {
	switch r.Offset {
	case cursors.None:
		return cursors.None, nil
	case QueueStart:
		if start, dropped := b.dropped[r.Queue]; dropped {
			return start, nil
		}
		return b.startOf(r.Queue)
	}
	end, err := b.nextOf(r.Queue)
	if err != nil {
		return 0, err
	}
	if b.rehearses {
		return r.Offset, nil
	}
	next := b.pastReserved(r.Queue, end) + added
	if r.Offset > next && r.Offset != commitlog.EndOffset && !b.owed {
		return 0, errs.Invalidf("the offset %d lies past the end of %s, whose next is %d",
			r.Offset, describe(r.Queue), next)
	}
	return min(r.Offset, end+added), nil
}
