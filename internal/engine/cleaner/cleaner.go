// Package cleaner makes messages die when their topic's policy says so, and gives their space back.
//
// That takes two steps. Planning works out which offsets are dead and appends marks that say so,
// after which no reader sees them. Reclaiming rewrites the sealed segments that are mostly dead,
// whatever killed their records. Nothing here is remembered across a crash: the marks are in the
// log, and the next round finds the same work.
package cleaner

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Store is what cleaning needs from a writer, besides queries.
type Store interface {
	// Now reads the store's clock.
	Now() commitlog.Stamp
	// Clock is Now for a step by which time destroys something.
	Clock() command.Clock
	// Leads reports whether it falls to this store to plan. The other copies of one only reclaim.
	Leads() bool
	// Mark writes marks as one batch. Given the position at which the settings last changed, it fails
	// with command.ErrOutdated if they have changed again.
	Mark(ctx context.Context, marks []commitlog.Record, settings *commitlog.Position) error
	// Segments describes the log. All but the last are sealed.
	Segments() ([]commitlog.SegmentInfo, error)
	// Roll seals the active segment.
	Roll(ctx context.Context) error
	// Release lets segments below a position be rewritten, by taking a checkpoint past it.
	Release(ctx context.Context, below commitlog.Position) error
	// Rewrite carries out a rewrite, with a Settle of its own, and returns the new size.
	Rewrite(ctx context.Context, r commitlog.Rewrite) (int64, error)
	// RemoveObsolete removes the files that have been replaced, by now or before a crash.
	RemoveObsolete() error
	// Purge rewrites the views without the entries of records that are gone.
	Purge(ctx context.Context) error
	// PurgeSoon leaves that to the background, so that the next round need not wait for it.
	PurgeSoon()
	// Scrub discards the copies of records that lie outside the log.
	Scrub() error
	// ScrubCopies has the store's other copies, if it has any, call Cleaner.Scrub.
	ScrubCopies(ctx context.Context) error
	// WithReserve runs a step and, if the disk is too full for it, again with the reserve spent.
	WithReserve(step func(tight bool) error) error
}

// A Cleaner cleans one store. It is safe for concurrent use, and does one job at a time.
type Cleaner struct {
	queries *query.Runner
	store   Store

	turn      chan struct{} // holds a token while a job runs
	waiting   atomic.Int32  // callers that wait for the job to get on
	deleting  chan struct{} // holds a token while a deletion counts its messages
	hurry     chan struct{} // ends the throttle's nap
	reclaimed atomic.Int64
	memos     map[commitlog.QueueName]memo // owned by the job that runs
}

// New returns the cleaner of a store.
func New(queries *query.Runner, store Store) *Cleaner {
	return &Cleaner{
		queries: queries, store: store, memos: map[commitlog.QueueName]memo{},
		turn: make(chan struct{}, 1), hurry: make(chan struct{}, 1), deleting: make(chan struct{}, 1),
	}
}

// Reclaimed returns the bytes of log that the cleaner has freed.
func (c *Cleaner) Reclaimed() int64 { return c.reclaimed.Load() }

// Stop waits for the job that runs, which the store's closing ends, and lets no other start.
func (c *Cleaner) Stop() { c.turn <- struct{}{} }

// Pause waits for the job that runs, and lets no other start until resume is called.
func (c *Cleaner) Pause() (resume func()) {
	defer c.Unthrottle()()
	c.turn <- struct{}{}
	return func() {
		clear(c.memos)
		<-c.turn
	}
}

// Unthrottle lifts the throttle until done is called, for a caller that has to wait for the cleaner.
func (c *Cleaner) Unthrottle() (done func()) {
	c.waiting.Add(1)
	select {
	case c.hurry <- struct{}{}:
	default:
	}
	return func() { c.waiting.Add(-1) }
}

// A job is one turn of the cleaner.
type job struct {
	*Cleaner
	ctx        context.Context
	follows    bool            // another copy of the store plans, and this one only reclaims
	forced     bool            // whatever the thresholds, and unthrottled
	urgent     bool            // space is short, so any dirty ratio will do
	joinsViews bool            // into as few files as can be, even if no entry is stale
	erases     bool            // so not even min.compaction.lag.ms protects a superseded message
	scrubs     bool            // so the names of what has been deleted go too, and the views are purged
	next       commitlog.Stamp // the earliest time that something comes due
	failures   []error         // that stopped the work on one queue or segment only

	// unheldBelow is the position below which a hold protects nothing, because the cap needs the room.
	unheldBelow commitlog.Position
	spentResets map[commitlog.Position]bool // settings records in force that a scrub has found it can remove
}

// do runs a job when its turn comes.
func (c *Cleaner) do(ctx context.Context, forced bool, work func(*job) error) (next commitlog.Stamp, err error) {
	if err := c.queries.CheckOpen(ctx); err != nil {
		return commitlog.Never, err
	}
	done := c.Unthrottle()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.queries.Closing.Done():
		err = errs.Closed
	}
	done()
	j := job{Cleaner: c, ctx: query.AllowStale(ctx), forced: forced, next: commitlog.Never}
	if err == nil {
		err = work(&j)
	}
	return j.next, errors.Join(append(j.failures, err)...)
}

// maxFailures is how many of a job's lesser failures are reported.
const maxFailures = 3

// tolerate notes damage to the log and lets the job go on with the rest. It returns other errors.
func (j *job) tolerate(err error) error {
	if !errors.Is(err, errs.Damaged) || errors.Is(err, view.ErrDamaged) {
		return err
	}
	if len(j.failures) < maxFailures {
		j.failures = append(j.failures, err)
	}
	return nil
}

// eachLive is Set.EachLive that stops when the job has to.
func (j *job) eachLive(views *viewset.Set, q consumequeue.Query, visit func(consumequeue.Entry) (more bool)) error {
	var seen uint16
	err := views.EachLive(q, func(e consumequeue.Entry) bool {
		seen++
		return (seen != 0 || j.queries.CheckOpen(j.ctx) == nil) && visit(e)
	})
	return errors.Join(err, j.queries.CheckOpen(j.ctx))
}

func (j *job) dueAt(t commitlog.Stamp) { j.next = min(j.next, t) }

// withViews runs a step that can be repeated.
func (j *job) withViews(step func(*viewset.Set) error) error {
	if err := j.queries.CheckOpen(j.ctx); err != nil {
		return err
	}
	return j.queries.WithViews(j.ctx, step)
}

// Round does what is due, and returns when more will be even if nothing is appended. With pressed
// set, space is short, and it compacts and reclaims what it would otherwise leave for later.
func (c *Cleaner) Round(ctx context.Context, pressed bool) (next commitlog.Stamp, err error) {
	return c.do(ctx, false, func(j *job) error {
		j.follows = !c.store.Leads()
		if begun, err := j.erasure(); err != nil {
			return err
		} else if begun != 0 && !j.follows {
			return j.erase()
		}
		share := mostlyDead
		if j.urgent = pressed; pressed {
			share = partlyDead
		}
		return j.clean("", share)
	})
}

// Compact applies now the policies of the topics whose queues have a prefix, and reclaims all that
// is dead in any topic.
func (c *Cleaner) Compact(ctx context.Context, prefix commitlog.QueueName) error {
	return c.compact(ctx, prefix, false)
}

// Reclaim is the part of Compact that each copy of a store does for itself.
func (c *Cleaner) Reclaim(ctx context.Context) error { return c.compact(ctx, "", true) }

func (c *Cleaner) compact(ctx context.Context, prefix commitlog.QueueName, follows bool) error {
	_, err := c.do(ctx, true, func(j *job) error {
		j.follows = follows
		j.joinsViews = slices.ContainsFunc(j.queries.Views.Load().All, func(v view.View) bool { return len(v.Files()) > 1 })
		return j.clean(prefix, anyDead)
	})
	return err
}

func (j *job) clean(prefix commitlog.QueueName, share deadShare) error {
	earlier := len(j.failures)
	return j.store.WithReserve(func(tight bool) error {
		j.failures = j.failures[:earlier]
		if tight {
			share, j.urgent = min(share, partlyDead), true
		}
		err := j.plan(prefix)
		if err != nil && !errors.Is(err, errs.NoSpace) {
			return err
		}
		// With no room for more marks, those so far may free some.
		return errors.Join(err, j.reclaim(share, tight))
	})
}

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

// Scrub is the part of an erasure that each copy of a store does for itself.
func (c *Cleaner) Scrub(ctx context.Context) error {
	_, err := c.do(ctx, true, func(j *job) error {
		j.follows = true
		return j.scrub()
	})
	return err
}

func (j *job) scrub() error {
	j.scrubs = true
	j.spentResets = map[commitlog.Position]bool{}
	if err := j.clean("", anyDead); err != nil {
		return err
	}
	// The views' rows hold names, and nothing says whether a crash has cut the last purge short.
	if err := j.store.Purge(j.ctx); err != nil || len(j.failures) > 0 {
		return err
	}
	// Cleaning leaves a file that a reader keeps for later, but an erasure is not done until it has gone.
	if err := j.store.RemoveObsolete(); err != nil {
		return err
	}
	return j.store.Scrub()
}

// erase carries out the erasure that is unfinished. If a deletion asks for another meanwhile, that one
// stays unfinished, for the next round.
func (j *job) erase() error {
	j.forced, j.erases = true, true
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
	if err := j.scrub(); err != nil || len(j.failures) > 0 {
		return err
	}
	if err := j.store.ScrubCopies(j.ctx); err != nil {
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
		if err := j.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// markStore writes a mark about the whole store, which may name the position of another.
func (j *job) markStore(kind commitlog.Kind, other commitlog.Position) error {
	return j.store.WithReserve(func(bool) error {
		return j.store.Mark(j.ctx, []commitlog.Record{{Kind: kind, Queue: compaction.StoreQueue, Offset: commitlog.Offset(other)}}, nil)
	})
}

// unfinished returns the position of the last erasure's start, unless it has ended.
func unfinished(notes []compaction.Note) (begun commitlog.Position) {
	for _, n := range notes {
		if n.Kind == commitlog.KindErase {
			begun = n.Position
		} else if n.Kind == commitlog.KindErased && commitlog.Position(n.Offset) == begun {
			begun = 0
		}
	}
	return begun
}

// Erasing reports whether an erasure has begun and not finished.
func Erasing(ctx context.Context, queries *query.Runner) (bool, error) {
	begun, err := (&job{Cleaner: &Cleaner{queries: queries}, ctx: ctx}).erasure()
	return begun != 0, err
}

// erasure returns the position of the mark that began an unfinished erasure, or zero.
func (j *job) erasure() (begun commitlog.Position, err error) {
	err = j.withCensus(func(views *viewset.Set, census *commitlog.RemovedSet) error {
		notes, err := views.Marks.Notes(compaction.StoreQueue, census)
		begun = unfinished(notes)
		return err
	})
	return begun, err
}

// withCensus runs a step that can be repeated, with a census of the log as it is now.
func (j *job) withCensus(step func(*viewset.Set, *commitlog.RemovedSet) error) error {
	census := j.queries.Log.Removed()
	err := j.withViews(func(views *viewset.Set) error { return step(views, census) })
	return errors.Join(err, census.Close())
}
