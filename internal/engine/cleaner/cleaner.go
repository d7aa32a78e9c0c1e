package cleaner

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
)

// A Store is what cleaning needs from a writer, besides queries.
type Store interface {
	// Now reads the store's clock.
	Now() commitlog.Stamp
	// Clock reads the clock together with the hold that follows a leap. Whatever expires goes by this.
	Clock() command.Clock
	// Leads reports whether this store plans. In a cluster only the leader does, and the others only reclaim.
	Leads() bool
	// Replicated reports whether other nodes write to the store too.
	Replicated() bool
	// Mark writes marks as one batch. Given the position at which the settings last changed, it fails
	// with command.ErrOutdated if they have changed again.
	Mark(ctx context.Context, marks []commitlog.Record, settings *commitlog.Position) error
	// Submit is Mark for a command that may have messages too.
	Submit(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error)
	// Segments describes the log's segments. All but the last are sealed.
	Segments() ([]commitlog.SegmentInfo, error)
	// ActiveBase returns where the last segment starts.
	ActiveBase() commitlog.Position
	// FreeBytes returns the room on the store's disk, or fails with errors.ErrUnsupported.
	FreeBytes() (int64, error)
	// Roll seals the active segment.
	Roll(ctx context.Context) error
	// Release lets the segments below a position be rewritten, by taking a checkpoint past it.
	Release(ctx context.Context, below commitlog.Position) error
	// Rewrite replaces some segments by one, and returns its size. It syncs the log before the swap, so that
	// the marks which killed the removed records are durable first.
	Rewrite(ctx context.Context, r commitlog.Rewrite) (int64, error)
	// RemoveObsolete removes the files that have been replaced, in this run or before a crash.
	RemoveObsolete() error
	// Purge rewrites the views without the entries of records that are gone.
	Purge(ctx context.Context) error
	// EraseNames rewrites those of the views' files that hold names which have left the log: see
	// viewset.Set.EraseNames.
	EraseNames(ctx context.Context, ofQueues bool) error
	// PurgeSoon schedules a purge in the background, so that the next round need not wait for it.
	PurgeSoon()
	// Scrub discards the copies of records that lie outside the log: the cache, and what a repair has set aside.
	Scrub() error
	// ScrubReplicas has each of the store's other replicas, if it has any, call Cleaner.Scrub.
	ScrubReplicas(ctx context.Context) error
	// WithReserve runs a step. If the disk is too full for it, it releases the reserve and runs the step again.
	WithReserve(step func(diskFull bool) error) error
}

// A Cleaner cleans one store. It is safe for concurrent use, and runs one job at a time.
type Cleaner struct {
	queries      *query.Runner // which go by the marks alone
	expiry       *query.Expiry
	store        Store
	tidyingBytes int64

	// These channels are locks for which a caller can stop waiting.
	running     chan struct{} // holds a token while a job runs
	rewriting   chan struct{} // holds a token while a job or a sort may rewrite segments; comes after running
	deleting    chan struct{} // holds a token while a deletion counts its messages
	expiringNow chan struct{} // holds a token while an expiry runs; comes after rewriting

	waiting      atomic.Int32  // the callers that wait for the running job, which is not throttled meanwhile
	wakeThrottle chan struct{} // wakes a job that the throttle has put to sleep
	reclaimed    atomic.Int64

	changes
	// The running job owns these.
	dirtyCounts map[commitlog.QueueName]dirtyCount // so that a round reads only what is new
	postponed   postponedQueues
	estimate    *survey // see estimate.go; nil if the next round has to survey

	roundOwed    atomic.Bool                       // the last round could not reclaim, since a sort was under way
	yieldsInARow int                               // of background sorts; under rewriting
	unsortable   map[commitlog.Segment]sortFailure // by the first file of a corrupt segment; under rewriting
}

// New returns the cleaner of a store. An erasure may copy tidyingBytes of the log besides what it has to.
func New(expiry *query.Expiry, store Store, tidyingBytes int64) *Cleaner {
	c := &Cleaner{
		queries:      expiry.Unmarked,
		expiry:       expiry,
		store:        store,
		tidyingBytes: tidyingBytes,
		running:      make(chan struct{}, 1),
		rewriting:    make(chan struct{}, 1),
		unsortable:   map[commitlog.Segment]sortFailure{},
		deleting:     make(chan struct{}, 1),
		wakeThrottle: make(chan struct{}, 1),
		expiringNow:  make(chan struct{}, 1),
		dirtyCounts:  map[commitlog.QueueName]dirtyCount{},
	}
	c.forget()
	return c
}

// Reclaimed returns the bytes of log that the cleaner has freed.
func (c *Cleaner) Reclaimed() int64 { return c.reclaimed.Load() }

// Stop waits for the running job, and lets no other start. The caller has begun to close the store, which ends that
// job.
func (c *Cleaner) Stop() { c.running <- struct{}{} }

// Pause waits for the job that runs, and lets no other start until resume is called.
func (c *Cleaner) Pause() (resume func()) {
	defer c.Unthrottle()()
	c.running <- struct{}{}
	c.rewriting <- struct{}{}
	c.expiringNow <- struct{}{}
	return func() {
		c.forget()
		clear(c.dirtyCounts)
		clear(c.unsortable)
		<-c.expiringNow
		<-c.rewriting
		<-c.running
	}
}

// Unthrottle lifts the throttle until done is called, for a caller that has to wait for the cleaner.
func (c *Cleaner) Unthrottle() (done func()) {
	c.waiting.Add(1)
	select {
	case c.wakeThrottle <- struct{}{}:
	default:
	}
	return func() { c.waiting.Add(-1) }
}

// A job is one run of the cleaner: a background round, a compaction, an erasure or the shedding of old messages.
type job struct {
	inspector
	cleaner *Cleaner
	store   Store

	reclaimOnly    bool // another replica plans, and this one only reclaims
	routine        bool // visit only the queues that have changed or are due
	forced         bool // ignore the thresholds and the throttle
	lowSpace       bool // space is short, so compact whatever the dirty ratio
	sorts          bool // sort all segments, and merge each view into as few files as possible
	givesWay       bool // it is a background sort
	holdsRewriting bool
	erases         bool // min.compaction.lag.ms does not protect a superseded message
	drops          bool // the oldest messages have just been dropped, and a writer waits for their space
	scrubs         bool // rewrite only what an erasure has to, which includes superseded settings

	// spareBytes is how much more a job that scrubs may copy of the files that it does not have to rewrite.
	spareBytes int64
	// unheldBelow is the position below which a hold protects nothing, because the cap needs the room.
	unheldBelow commitlog.Position
	// removableResets holds the settings records that are in force, but that a rebuild can do without.
	removableResets map[commitlog.Position]bool

	next commitlog.Stamp // the earliest time at which more work comes due
}

// dueAt notes that more work comes due at a time.
func (j *job) dueAt(t commitlog.Stamp) { j.next = min(j.next, t) }

// do waits until no other job is running, and then runs work as a job. It returns when more work comes due. Its
// error includes the corruption that the job has worked around.
func (c *Cleaner) do(ctx context.Context, forced bool, work func(*job) error) (next commitlog.Stamp, err error) {
	if err := c.hurryAndLock(ctx, c.running); err != nil {
		return commitlog.Never, err
	}
	defer func() { <-c.running }()

	j := c.newJob(ctx)
	j.forced = forced
	defer j.endRewrites()
	if forced {
		if err := j.beginRewrites(); err != nil {
			return commitlog.Never, err
		}
	}
	err = work(j)
	return j.next, errors.Join(append(j.failures, err)...)
}

func (c *Cleaner) newJob(ctx context.Context) *job {
	return &job{
		inspector: inspector{ctx: query.AllowStale(ctx), queries: c.queries},
		cleaner:   c,
		store:     c.store,
		next:      commitlog.Never,
	}
}

// beginRewrites takes the lock that a rewrite needs. A sort that holds it gives up.
func (j *job) beginRewrites() error {
	err := j.cleaner.hurryAndLock(j.ctx, j.cleaner.rewriting)
	j.holdsRewriting = err == nil
	return err
}

func (j *job) endRewrites() {
	if j.holdsRewriting {
		<-j.cleaner.rewriting
	}
}

// tryLock takes a lock if it is free, and reports whether it was.
func tryLock(lock chan struct{}) bool {
	select {
	case lock <- struct{}{}:
		return true
	default:
		return false
	}
}

// hurryAndLock takes a lock. It lifts the throttle from the holder while it waits.
func (c *Cleaner) hurryAndLock(ctx context.Context, lock chan struct{}) error {
	if err := c.queries.CheckOpen(ctx); err != nil {
		return err
	}
	if tryLock(lock) {
		return nil
	}
	done := c.Unthrottle()
	defer done()
	return c.lock(ctx, lock)
}

func (c *Cleaner) lock(ctx context.Context, lock chan struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.queries.Closing.Done():
		return errs.Closed
	}
}

// Compact applies the policies of the queues whose names have a prefix, whatever the thresholds. It then reclaims the
// space of every dead record, in any topic, and sorts the whole log.
func (c *Cleaner) Compact(ctx context.Context, prefix commitlog.QueueName) error {
	return c.compact(ctx, prefix, false)
}

// Reclaim reclaims the space of every dead record, and applies no policy. Each replica calls it after the leader's
// Compact.
func (c *Cleaner) Reclaim(ctx context.Context) error { return c.compact(ctx, "", true) }

func (c *Cleaner) compact(ctx context.Context, prefix commitlog.QueueName, reclaimOnly bool) error {
	_, err := c.do(ctx, true, func(j *job) error {
		j.reclaimOnly = reclaimOnly
		j.sorts = true
		return j.clean(prefix, anyDead)
	})
	return err
}

// clean applies the policies of the queues whose names have a prefix, and then rewrites the segments of which a share
// is dead. On a full disk it starts again with the reserve, and with lower thresholds.
func (j *job) clean(prefix commitlog.QueueName, share deadShare) error {
	earlier := len(j.failures)
	return j.store.WithReserve(func(diskFull bool) error {
		j.failures = j.failures[:earlier]
		if diskFull {
			share = min(share, partlyDead)
			j.lowSpace = true
			j.routine = false
			j.pacer = nil
			j.dueAt(0) // A routine round has yet to say what is due.
		}
		err := j.planFor(prefix)
		if diskFull && prefix == "" && errors.Is(err, errs.NoSpace) {
			err = j.planEachTopic()
		}
		if err != nil && !errors.Is(err, errs.NoSpace) {
			return err
		}
		// Even if there was no room for all the marks, those that were written may free some.
		return errors.Join(err, j.reclaim(share, diskFull))
	})
}

// planFor writes the marks that a job calls for.
func (j *job) planFor(prefix commitlog.QueueName) error {
	if j.routine {
		return j.planDue()
	}
	if err := j.plan(prefix); err != nil {
		return err
	}
	if !j.sorts || j.reclaimOnly || j.lowSpace {
		return nil
	}
	return j.listDropped(1)
}
