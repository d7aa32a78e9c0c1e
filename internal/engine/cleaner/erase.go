package cleaner

import (
	"context"
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Erase returns once no record that is dead by now, or due to be, is in the store's files, nor the
// name of a topic, a queue or a cursor that has been deleted.
func (c *Cleaner) Erase(ctx context.Context) error {
	_, err := c.do(ctx, true, func(j *job) error {
		if err := j.markStore(commitlog.KindErase, 0); err != nil {
			return err
		}
		return j.erase()
	})
	return err
}

// Scrub removes every dead record from this replica's files and cache. Each replica calls it during the leader's Erase.
func (c *Cleaner) Scrub(ctx context.Context) error {
	_, err := c.do(ctx, true, func(j *job) error {
		j.reclaimOnly = true
		return j.scrub()
	})
	return err
}

// scrub removes every dead record from the log, the views, the cache and the files that have been set aside.
func (j *job) scrub() error {
	j.scrubs = true
	j.spareBytes = j.cleaner.tidyingBytes
	j.removableResets = map[commitlog.Position]bool{}
	if err := j.clean("", anyDead); err != nil {
		return err
	}
	hasRetired, err := j.hasRetiredSinceErasure()
	if err != nil {
		return err
	}
	if err := j.store.EraseNames(j.ctx, hasRetired); err != nil {
		return err
	}
	if len(j.failures) > 0 { // The job reports these, and the erasure stays unfinished.
		return nil
	}
	// Cleaning leaves a file that a reader keeps for later, but an erasure is not done until it has gone.
	if err := j.store.RemoveObsolete(); err != nil {
		return err
	}
	if err := j.queries.Views.Load().CheckSwept(); err != nil {
		return err
	}
	return j.store.Scrub()
}

// erase carries out the erasure that is unfinished. If a deletion asks for another meanwhile, that one
// stays unfinished, for the next round.
func (j *job) erase() error {
	j.forced = true
	j.erases = true
	j.cleaner.erasureAskedAt.Store(0) // first, so that a deletion that this erasure misses starts a new wait
	begun, err := j.erasure()
	if begun == 0 || err != nil {
		return err
	}
	err = j.prepareErasure()
	if errors.Is(err, errs.NoSpace) { // what is dead already may make room
		if err := j.clean("", anyDead); err != nil {
			return err
		}
		err = j.prepareErasure()
	}
	if err != nil {
		return err
	}
	if err := j.eraseRetries(); err != nil {
		return err
	}
	if err := j.scrub(); err != nil {
		return err
	}
	if len(j.failures) > 0 { // The job reports these, and the erasure stays unfinished.
		return nil
	}
	if err := j.store.ScrubReplicas(j.ctx); err != nil {
		return err
	}
	return j.markStore(commitlog.KindErased, begun)
}

// prepareErasure appends the records that let an erasure reach what ordinary cleaning keeps. Only the
// leader runs it. Each step has to be safe to repeat, since a crash or a full disk starts them all again.
func (j *job) prepareErasure() error {
	steps := []func() error{
		// Steps that delete queues or cursors come first, since those below free their names.
		j.deleteTraces,
		j.killCursorTombstones,
		j.replaceDropLists,
		j.retire,
	}
	for _, step := range steps {
		err := j.store.WithReserve(func(bool) error { return step() })
		if err := j.skipCorruption(err); err != nil {
			return err
		}
	}
	return nil
}

// markStore writes a mark about the whole store, which may name the position of another.
func (j *job) markStore(kind commitlog.Kind, other commitlog.Position) error {
	return j.write([]commitlog.Record{{Kind: kind, Queue: compaction.StoreQueue, Offset: commitlog.Offset(other)}})
}

// unfinished returns the position of the mark that began the last erasure, or zero if that erasure has ended.
func unfinished(refs []compaction.MarkRef) (begun commitlog.Position) {
	for _, n := range refs {
		if n.Kind == commitlog.KindErase {
			begun = n.Position
		} else if n.Kind == commitlog.KindErased && commitlog.Position(n.Offset) >= begun {
			begun = 0
		}
	}
	return begun
}

// Erasing reports whether an erasure has begun and not finished. It needs no writer.
func Erasing(ctx context.Context, queries *query.Runner) (bool, error) {
	in := inspector{ctx: ctx, queries: queries}
	begun, err := in.erasure()
	return begun != 0, err
}

// erasure returns the position of the mark that began an unfinished erasure, or zero.
func (in *inspector) erasure() (begun commitlog.Position, err error) {
	err = in.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		var recent []compaction.MarkRef
		err := views.Marks.EachRefBackward(compaction.StoreQueue, func(n compaction.MarkRef) bool {
			recent = append(recent, n)
			return n.Kind != commitlog.KindErase
		})
		slices.Reverse(recent)
		begun = unfinished(recent)
		if begun != 0 && !removed.Kept(begun) { // The views have lost its end already.
			begun = 0
		}
		return err
	})
	return begun, err
}

// hasRetiredSinceErasure reports whether queues have been retired since the last erasure that has finished, so that the
// views may still have their names.
func (in *inspector) hasRetiredSinceErasure() (retired bool, err error) {
	err = in.withViews(func(views *viewset.Set) error {
		return views.Marks.EachRefBackward(compaction.StoreQueue, func(n compaction.MarkRef) bool {
			retired = n.Kind == commitlog.KindRetire
			return !retired && n.Kind != commitlog.KindErased
		})
	})
	return retired, err
}

// An erasure that deletions ask for waits, so that it serves many with one rewrite of each file. It waits one
// log.cleaner.backoff.ms for each waitBytes of the log, and at most maxErasureWaits.
const (
	waitBytes       = 16 << 20
	maxErasureWaits = 8
)

// isErasureDue reports whether a round has to carry out an erasure. If one is still waiting, it notes until when.
func (j *job) isErasureDue() (bool, error) {
	begun, err := j.erasure()
	if begun == 0 || j.reclaimOnly || err != nil {
		j.cleaner.erasureAskedAt.Store(0)
		return false, err
	}
	files, err := j.store.Segments()
	if err != nil {
		return false, err
	}
	var bytes int64
	for _, f := range files {
		bytes += f.Bytes
	}
	backoff := j.queries.Views.Load().Settings.Get("", settings.CleanerBackoffMs).Duration()
	due, now := commitlog.Stamp(j.cleaner.erasureAskedAt.Load()), j.store.Now()
	if due > now { // The clock has been set back.
		return true, nil
	}
	for range min(bytes/waitBytes, maxErasureWaits) {
		due = due.Add(backoff)
	}
	if due > now {
		j.dueAt(due)
	}
	return due <= now, nil
}
