package cleaner

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// An erasure rewrites only the files that hold something of a dead message, or a name that is no longer in use. Other
// needless records, such as the marks of a queue that exists and a cursor's old commits, wait for ordinary cleaning.

// isErasable reports whether an erasure has to remove a needless record of a queue.
func (in *inspector) isErasable(
	views *viewset.Set, queue commitlog.QueueName, at commitlog.Location, isMark bool,
) (bool, error) {
	if !isMark && hasMessages(queue) {
		return true, nil
	}
	retired, err := views.IsRetired(queue)
	if err != nil || retired || isMark && queue != compaction.StoreQueue {
		return retired, err
	}
	return in.isOwnRecordErasable(views, at)
}

// isOwnRecordErasable reads one of the store's own records to see. One that is corrupt may hold anything.
func (in *inspector) isOwnRecordErasable(views *viewset.Set, at commitlog.Location) (erasable bool, _ error) {
	err := in.queries.Record(in.ctx, at, func(r *commitlog.Record) (err error) {
		erasable, err = holdsErasableText(views, r)
		return err
	})
	switch {
	case view.IsLogDamage(err):
		return true, nil
	case errors.Is(err, commitlog.ErrGone):
		return false, nil
	}
	return erasable, err
}

// holdsErasableText reports whether one of the store's own records, which is needless, holds the name of something that
// has been deleted, or the text of a handler's error.
func holdsErasableText(views *viewset.Set, r *commitlog.Record) (bool, error) {
	switch r.Kind {
	case commitlog.KindErase, commitlog.KindErased:
		return false, nil
	case commitlog.KindCursor:
		if r.Body == nil || cursors.ValueOf(r.Body).Cause != "" {
			return true, nil
		}
		exists, err := views.HasCursor(cursors.IDOf(string(r.Key)))
		return !exists, err
	case commitlog.KindReceipt:
		return eraseNames(views, dedupe.AppendReceipts(nil, r))
	}
	return true, nil
}
