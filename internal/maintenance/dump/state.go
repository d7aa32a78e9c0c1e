package dump

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A State is what has become of a record that has an offset: a message, or one of the store's own.
type State string

// The states.
const (
	// Unknown is the state of other records, and of a message whose store is not there to ask.
	Unknown State = ""
	// Live messages are what queries find.
	Live State = "live"
	// Superseded messages are still found, but their topic is compacted and their key has a later one.
	// So is a cursor's record once the cursor has moved again.
	Superseded State = "superseded"
	// Dead messages have been compacted, trimmed or deleted, or have expired, and wait for the cleaner. So do
	// receipts that have expired, and pending records that have been released, cancelled or aborted.
	Dead State = "dead"
)

// visitRecords runs a walk, and asks the store that c names, if it opens, about each record
// that has an offset.
func visitRecords(ctx context.Context, c engine.Config, sink Sink, walk func(commitlog.Visitor) error) error {
	c.ReadOnly = true
	store, err := engine.Open(c)
	if err == nil { // or else the records still speak for themselves
		defer func() { _ = store.Close() }() // only read
	}
	flaw := func(f commitlog.Flaw) error {
		if f.Repeats {
			return nil
		}
		return sink.Flaw(f)
	}
	return walk(commitlog.Visitor{Flaw: flaw, Record: func(r *commitlog.Record) (err error) {
		state := Unknown
		if store != nil && r.Kind.Queued() {
			state, err = stateOf(ctx, store, r)
			if errors.Is(err, errs.Damaged) {
				state = Unknown
			} else if err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return sink.Record(r, state)
	}})
}

// stateOf asks the store's views whether a record is dead or superseded.
func stateOf(ctx context.Context, store *engine.Engine, r *commitlog.Record) (state State, err error) {
	expired, err := store.Expired(ctx, r.Queue) // No mark says so until a writer has run.
	if err != nil {
		return Unknown, err
	}
	if expired.Contains(r.Offset) {
		return Dead, nil
	}
	var dead, compacted, moved bool
	err = store.WithViews(ctx, func(views *viewset.Set) (err error) {
		compacted = !r.Queue.Internal() && views.Settings.Get(r.Queue.Topic(), settings.CleanupPolicy) != settings.Delete
		if dead, err = views.IsDead(r.Queue, r.Offset); err != nil {
			return err
		}
		if dead || r.Kind != commitlog.KindCursor {
			return nil
		}
		last, err := views.Cursor(cursors.IDOf(string(r.Key)))
		moved = last.Serial > r.Offset
		return err
	})
	switch {
	case err != nil:
		return Unknown, err
	case dead:
		return Dead, nil
	case moved:
		return Superseded, nil
	case !compacted:
		return Live, nil
	}
	state = Live
	err = store.Lookup(ctx, &query.Lookup{Queue: r.Queue, Key: r.Key}, func(newest *commitlog.Record) bool {
		if newest.Offset > r.Offset {
			state = Superseded
		}
		return false
	})
	return state, err
}
