package cleaner

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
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
	j.removableResets = map[commitlog.Position]bool{}
	if err := j.clean("", anyDead); err != nil {
		return err
	}
	// The views' rows hold names, and nothing says whether a crash has cut the last purge short.
	if err := j.store.Purge(j.ctx); err != nil {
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
		} else if n.Kind == commitlog.KindErased && commitlog.Position(n.Offset) == begun {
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
		refs, err := views.Marks.Refs(compaction.StoreQueue, removed)
		begun = unfinished(refs)
		return err
	})
	return begun, err
}
