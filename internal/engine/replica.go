package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/timeline"
)

const (
	// replicaBatchBytes is a batch for which a replica's empty segment has room. After a crash just before an
	// oversized one, it would otherwise roll a second time, and the other nodes would not.
	replicaBatchBytes = 256 << 20
	// replaceBackoff is how long a replacement waits for descriptors before it tries again.
	replaceBackoff = 100 * time.Millisecond
)

// A Replica is what a cluster's node does to its store: apply ordered commands, and replace the whole log.
//
// Replicas have each record at the same position, so a follower's token holds on any of them, and one's log can take
// another's place under running queries. For that, a replica appends nothing that the cluster has not ordered, and
// seals a segment only where the records call for it.
type Replica struct {
	*state
	appends     *commitPipeline
	maintenance *maintenanceLock
	checkpoints *checkpointer
	rebuilder   *rebuilder
	space       *spaceManager
	cleaner     *cleaner.Cleaner
	background  *Background

	halt      context.CancelCauseFunc
	replacing atomic.Pointer[replacement]
}

// A replacement is the time in which a store's views do not fit its log.
type replacement struct {
	done chan struct{}
	err  error // which lasts until the store is opened again
}

// Apply carries out a command that has its Order. If that adds a batch, it calls appended with the batch's end,
// under the append lock. An error has changed nothing, unless it matches errs.WriteFailed.
func (r *Replica) Apply(
	ctx context.Context, c *command.Command, appended func(end commitlog.Position),
) ([]dedupe.Receipt, error) {
	receipts, err := r.appends.append(ctx, c, &attempt{appended: appended}, nil)
	r.reportDamage(err)
	if errors.Is(err, errs.NoSpace) {
		r.background.NotifyLowSpace()
	}
	return receipts, err
}

// Capped reports whether the store has a cap.
func (r *Replica) Capped() bool { return r.space.isCapped() }

// Fits reports whether an encoded command stays under the cap after so many bytes more, and adds its own to those.
func (r *Replica) Fits(encoded []byte, ahead *int64) (bool, error) {
	var bytes int64
	addsData, err := command.Scan(encoded, func(record *commitlog.Record) { bytes += growth(view.One(record)) })
	if err != nil {
		return false, err
	}
	if addsData && r.space.excess(*ahead+bytes) > 0 {
		return false, nil
	}
	*ahead += bytes
	return true, nil
}

// NewTimelineID returns a random identity for the timeline that a leader begins.
func (r *Replica) NewTimelineID() timeline.ID { return timeline.ID(r.config.Random()) }

// Scrub removes all that is dead from this node's files.
func (r *Replica) Scrub(ctx context.Context) error { return r.cleaner.Scrub(ctx) }

// PauseCleaning keeps the sealed segments as they are until resume is called.
func (r *Replica) PauseCleaning() (resume func()) { return r.cleaner.Pause() }

// Halt fails those who wait for messages, since none will come.
func (r *Replica) Halt(cause error) { r.halt(cause) }

// propose has the cluster order a command, and returns what it has come to on this node.
func (r *Replica) propose(ctx context.Context, c *command.Command, dst []dedupe.Receipt) ([]dedupe.Receipt, error) {
	if err := context.Cause(pinOf(ctx).context()); err != nil {
		return nil, err
	}
	// Nothing below uses the command, so the records of a large one can be collected while it is replicated.
	encoded := c.Encode()
	planned := namesOffsets(c)
	bytes := growth(c.Records)
	for {
		// A deletion or a cursor's commit names offsets that were read from this log. So it is withdrawn if it is
		// still waiting when the log is set aside.
		history := context.Background()
		if planned {
			history = r.coordinator.History()
		}
		receipts, err := r.config.Cluster.Propose(ctx, history, encoded)
		if err == nil && len(dst) == 0 && len(receipts) > cap(dst) {
			return slices.Clip(receipts), nil
		}
		if err == nil {
			return append(dst, receipts...), nil
		}
		if !errors.Is(err, errs.StoreFull) {
			return nil, err
		}
		if err := r.space.makeRoom(ctx, bytes); err != nil {
			return nil, err
		}
	}
}

func namesOffsets(c *command.Command) bool {
	notMessage := func(r commitlog.Record) bool { return r.Kind != commitlog.KindMessage }
	onKey := func(t command.WriteOptions) bool { return t.OnKey == command.KeyAt }
	return len(c.Resolves) > 0 || slices.ContainsFunc(c.Records, notMessage) || slices.ContainsFunc(c.Options, onKey)
}

// awaitReadable returns when a query may start on this node: it is as current as the context asks, and its log is not
// being replaced.
func (r *Replica) awaitReadable(ctx context.Context) error {
	if err := query.Current(ctx, r.coordinator.Barrier); err != nil {
		return err
	}
	// A history ends only during a replacement. So if it is still the same after none has been seen under way, the
	// views are of that history.
	for {
		history := r.coordinator.History()
		if underWay := r.replacing.Load(); underWay != nil {
			if err := waitFor(ctx, r.state, underWay.done); err != nil {
				return err
			}
			if underWay.err != nil {
				return underWay.err
			}
		}
		if history.Err() == nil {
			return pinOf(ctx).bind(history)
		}
	}
}

// ReplaceLog has install put another node's log in place of the store's own, and makes the views again. It does not
// run beside Apply. Queries wait meanwhile, and then go on, and followers miss nothing. If the new log lacks
// something of the old, install ends the cluster's History first, and the calls that have read from the old one fail.
//
// There is no way back once it has begun. While there are no descriptors, it waits and calls install again. Any
// other failure matches errs.WriteFailed, and the store then has to be opened again.
func (r *Replica) ReplaceLog(ctx context.Context, install func() error) error {
	resume := r.cleaner.Pause()
	defer resume()
	underWay := &replacement{done: make(chan struct{})}
	r.replacing.Store(underWay)
	if err := r.maintenance.exclusive(func() error { return r.replace(ctx, install) }); err != nil {
		underWay.err = fmt.Errorf("%w: take another node's log: %w", errs.WriteFailed, err)
		close(underWay.done)
		return underWay.err
	}
	r.replacing.Store(nil)
	close(underWay.done)
	r.background.cleaning.RunWithin(0)
	err := r.checkpoints.take(ctx)
	if errors.Is(err, errs.WriteFailed) {
		return err
	}
	if err != nil {
		r.background.checkpointer.RunWithin(0) // It tries until it succeeds, and reports its failures.
	}
	return nil
}

// replace tries adoptLog until it has had the descriptors, and then wakes all who wait for records. The caller holds
// the maintenance lock alone.
func (r *Replica) replace(ctx context.Context, install func() error) error {
	history := r.coordinator.History()
	sameUpTo := r.applied.Load()
	r.cache.Clear()
	var closed *commitlog.Writer
	for try := 0; ; try++ {
		if w := r.writer(); w != closed {
			_ = w.Close() // Its log is about to go, and may be damaged.
			closed = w
		}
		err := r.adoptLog(ctx, install)
		if err == nil {
			break
		}
		if !vfs.NoDescriptors(err) || errors.Is(err, vfs.ErrSync) {
			return err
		}
		if try == 0 {
			r.config.Logger.Warn("taking another node's log has to wait for descriptors", "error", err)
		}
		if err := waitFor(ctx, r.state, time.After(replaceBackoff)); err != nil {
			return err
		}
	}
	if history.Err() != nil {
		// The cache goes by position, and a reader that still has an old segment open could fill it at any time.
		r.cache.Close()
		sameUpTo = commitlog.Origin
	}
	r.appends.withHub(func(hub *watch.Hub) { hub.ChangedAll(sameUpTo) })
	return nil
}

// adoptLog installs the log, and puts views and a writer for it in use.
func (r *Replica) adoptLog(ctx context.Context, install func() error) error {
	if err := r.parts.Log.Replace(install); err != nil {
		return err
	}
	saved, _, err := r.parts.Checkpoint()
	if err != nil {
		return err
	}
	views := r.parts.Views.Empty()
	meter := r.parts.Meter(ctx, r.config.Progress)
	tail, err := r.parts.Log.ReplayRuns(commitlog.Origin, commitlog.Origin, r.rebuilder.applier(ctx, views, saved, meter))
	meter.Done()
	if err != nil {
		views.Close()
		return err
	}
	replayedFrom := views.Start
	views.Start = tail.End // Queries under way cannot tell which marks they have missed.
	r.appends.exclusive(func() {
		views.InFiles = 0
		r.views.Swap(views).Close()
		err = r.appends.startWriting(views, replayedFrom, tail)
		if err != nil {
			return
		}
		r.checkpoints.unsaved.Store(true)
	})
	return err
}
