package cleaner

import (
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// cursorsPerPage is how many cursors are looked at for one batch of moves.
const cursorsPerPage = 4096

// eraseRetries takes the failures out of the cursors whose messages have died, since the text of a
// handler's error may quote its message. The records that held them are superseded then, and the erasure
// goes on to remove those. No such record comes afterwards, since a failure is stored only while its
// message lives.
//
// It must not run while the reserve is released: a move frees nothing, and so waits until the reserve is back.
func (j *job) eraseRetries() error {
	err := j.clearDeadRetries()
	if !errors.Is(err, errs.NoSpace) {
		return err
	}
	if err := j.clean("", anyDead); err != nil {
		return err
	}
	return j.clearDeadRetries()
}

// clearDeadRetries applies the policies, and then clears the failures of every cursor whose message has died.
func (j *job) clearDeadRetries() error {
	// The messages that are due to die are part of the erasure too.
	if err := j.plan(""); err != nil {
		return err
	}
	for listing := cursors.OnQueues("", ""); !listing.Done(); {
		rest, err := j.clearPage(listing)
		switch {
		case err == nil:
			listing = rest
		case !errors.Is(err, command.ErrMoved):
			return err
		}
		// A group may have cleared a failure itself. Neither the next attempt at the page nor compaction sees
		// its record before that is visible.
		if err := j.queries.WaitVisible(j.ctx); err != nil {
			return err
		}
	}
	return nil
}

// clearPage clears the first cursors of a listing, and returns the rest. It fails with command.ErrMoved if
// one of them has changed meanwhile.
func (j *job) clearPage(listing cursors.Listing) (rest cursors.Listing, err error) {
	var stale []cursors.ID
	err = j.withViews(func(views *viewset.Set) (err error) {
		stale, rest, err = views.DeadRetries(listing, cursorsPerPage)
		return err
	})
	if err != nil {
		return rest, err
	}
	var moves command.Command
	for _, id := range stale {
		if err := j.skipCorruption(j.addClearing(&moves, id)); err != nil {
			return rest, err
		}
	}
	return rest, j.store.Mark(j.ctx, moves.Records, nil)
}

// addClearing adds the move that clears a cursor's failures, if they are of a message that has died.
func (j *job) addClearing(moves *command.Command, id cursors.ID) error {
	c, err := j.queries.Cursor(j.ctx, id)
	if err != nil {
		return err
	}
	retry, err := j.queries.RetryOf(j.ctx, c)
	if err != nil || retry == c.Retry {
		return err
	}
	to := cursors.Value{Offset: c.Offset, Claim: c.Claim}
	moves.AddGuardedMove(id, to, command.Guard{From: c.State(), Message: command.NoMessage})
	return nil
}
