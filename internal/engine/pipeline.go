package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// errBacklog means that a checkpoint has to come before the next append.
var errBacklog = errors.New("too much of the log lies past the checkpoint")

// A commitPipeline is the write path. A command goes through four stages:
//
//  1. Its bodies are compressed, outside any lock. A replica then proposes it, and goes on once it is ordered. Its
//     decision is rehearsed, which reads whatever that needs from the disk.
//  2. Under the append lock it is decided, appended to the log's page cache, and applied to the views' memory. In
//     durable mode, one leader does this for all the small commands that wait: see pipeline_group.go.
//  3. If that needs something slow first, such as a new segment, a checkpoint or room under the cap, nothing has
//     changed. The caller does that work outside the lock, and tries stage 2 again.
//  4. In durable mode it waits for a sync, which it shares with the other callers, and is acknowledged.
//
// Between stages 2 and 4 the views are ahead of what is acknowledged, so queries stop at the visible position.
type commitPipeline struct {
	*state
	clock       *savedClock
	space       *spaceManager
	checkpoints *checkpointer
	rebuilder   *rebuilder
	background  *Background
	replica     *Replica

	group         groupCommit
	timelineBegun atomic.Bool // this writer has appended its first batch

	// mu is the append lock. Its holder may apply records to the views, or replace them.
	mu      sync.Mutex
	batch   command.Batch
	changes command.Changes
	hub     watch.Hub
}

// An attempt is one command's way through stages 2 and 3.
type attempt struct {
	// appended, if set, is called under the append lock with the end of the batch.
	appended func(end commitlog.Position)
	// joins says that the command goes through stage 2 in a group.
	joins bool

	rehearsal *command.Rehearsal  // nil if there has been none
	parent    *parentTimeline     // looked up for a command that may begin a timeline
	missing   commitlog.QueueName // that was not resident at the last try

	end   commitlog.Position    // that has to be durable before the command is acknowledged
	room  commitlog.RoomRequest // that the log lacked
	bytes int64                 // that did not fit under the store's cap
}

func (p *commitPipeline) exclusive(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}

func (p *commitPipeline) applying() sync.Locker { return &p.mu }

// submit takes a command through all stages.
func (p *commitPipeline) submit(
	ctx context.Context, c *command.Command, dst []dedupe.Receipt,
) ([]dedupe.Receipt, error) {
	if err := p.Writable(ctx); err != nil {
		return dst, err
	}
	if c.Empty() {
		return dst, nil
	}
	records, err := p.compress(c.Records)
	if err != nil {
		return nil, err
	}
	if records != nil {
		compressed := *c
		compressed.Records = records
		c = &compressed
	}
	if p.isReplica() {
		return p.replica.propose(ctx, c, dst)
	}
	a := attempt{joins: !p.config.Async && c.Joinable() && p.timelineBegun.Load()}
	receipts, err := p.append(ctx, c, &a, dst)
	if err != nil || p.config.Async {
		return receipts, err
	}
	if err := p.writer().SyncWithOthers(ctx, a.end); err != nil {
		return receipts, fmt.Errorf("%w: %w", errs.OutcomeUnknown, err)
	}
	return receipts, nil
}

// compress returns a copy of some records with their bodies compressed where their topics ask for that. It returns
// nil if none has changed.
func (p *commitPipeline) compress(records []commitlog.Record) (changed []commitlog.Record, _ error) {
	current := p.views.Load().Settings
	for i := range records {
		r := &records[i]
		if r.Kind != commitlog.KindMessage || current.For(r.Queue, settings.CompressionType) != settings.Zstd {
			continue
		}
		frame, err := p.queries.Codec.Compress(r.Body)
		if err != nil {
			return nil, err
		}
		if frame == nil {
			continue
		}
		if changed == nil {
			changed = slices.Clone(records)
		}
		changed[i].Body = frame
		changed[i].Compressed = true
	}
	return changed, nil
}

// append repeats stages 2 and 3 until the command is in the log or has been refused.
func (p *commitPipeline) append(
	ctx context.Context, c *command.Command, a *attempt, dst []dedupe.Receipt,
) (receipts []dedupe.Receipt, _ error) {
	defer func() { a.rehearsal.Release() }()
	// A plain command needs only its queues' next offsets, which are mostly resident. But in a group it would take a
	// whole sync to learn that one is not.
	rehearses := a.joins || !c.Plain()
	for {
		refusal := p.queries.WithViews(ctx, func(views *viewset.Set) (err error) {
			if rehearses {
				if err := p.rehearse(views, c, a); err != nil {
					return err
				}
			}
			if a.joins {
				receipts, err = p.appendInGroup(ctx, c, a, dst)
			} else {
				receipts, err = p.tryAppend(c, a, dst)
			}
			return err
		})
		if refusal == nil {
			return receipts, nil
		}
		rehearses = true
		if missing, ok := errors.AsType[*command.NotLoaded](refusal); ok {
			a.missing = missing.Queue
		} else if err := p.resolveStall(ctx, c, a, refusal); err != nil {
			return nil, err
		}
	}
}

// rehearse makes the lookups that deciding a command takes, outside the append lock.
func (p *commitPipeline) rehearse(views *viewset.Set, c *command.Command, a *attempt) (err error) {
	if p.mayBeginTimeline(c) {
		if a.parent, err = p.findParentTimeline(); err != nil {
			return err
		}
	}
	if c.Plain() {
		return c.LoadQueues(views)
	}
	a.rehearsal.Release()
	a.rehearsal = command.Rehearse(p.current(), c, p.clockFor(c))
	if a.missing == "" {
		return nil
	}
	return views.LoadQueue(a.missing) // The rehearsal may have taken another path than the real decision.
}

// current returns the store as a command that is decided now finds it.
func (p *commitPipeline) current() command.Store {
	// In this order, the views have at least what the position says, even if they are being replaced.
	applied := p.applied.Load()
	return command.Store{Views: p.views.Load(), Log: p.parts.Log, Applied: applied, Changes: &p.changes}
}

// clockFor returns the reading of the clock by which a command is decided. In a cluster that is the leader's.
func (p *commitPipeline) clockFor(c *command.Command) command.Clock {
	if c.Order != nil {
		return c.Order.Clock
	}
	return p.clock.Read()
}

// tryAppend is stage 2: decide, append, apply. It waits for nothing but the append lock. Where it would have to, it
// changes nothing, and returns an error that append knows.
func (p *commitPipeline) tryAppend(
	c *command.Command, a *attempt, dst []dedupe.Receipt,
) (_ []dedupe.Receipt, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.batch.Reset()
	if err := p.admit(c, a, p.clockFor(c), 0); err != nil {
		return nil, err
	}
	if _, a.room, err = p.write([]int{len(p.batch.Records)}, a.appended); err != nil {
		return nil, err
	}
	// Even if the command changes nothing, its caller waits for the sync, since what it relies on may not be durable.
	a.end = p.applied.Load()
	return append(dst, p.batch.Receipts...), nil
}

// admit adds the records that a command comes to to the batch, or returns why it cannot be appended now. The records
// that the batch has already will add so many bytes to the store. The caller holds mu.
func (p *commitPipeline) admit(c *command.Command, a *attempt, clock command.Clock, ahead int64) error {
	if p.isClosing() {
		return errs.Closed
	}
	// On a full disk there may be no room for a checkpoint, so the marks that free it do not wait for one.
	if p.checkpoints.isBacklogged() && (!p.space.reserveInUse() || !c.FreesSpace()) {
		return errBacklog
	}
	first := len(p.batch.Records)
	if err := p.batch.Decide(p.current(), c, clock, a.rehearsal); err != nil {
		return err
	}
	if c.Order != nil {
		p.endOrdered(c)
	}
	added := p.batch.Records[first:]
	if len(added) > 0 && p.mayBeginTimeline(c) {
		if err := p.beginTimeline(a.parent); err != nil {
			return err
		}
		added = p.batch.Records
	}
	if !p.space.isCapped() || c.Order != nil {
		return nil
	}
	a.bytes = growth(added)
	if len(added) > 0 && c.AddsData() && p.space.excess(ahead+a.bytes) > 0 {
		return errs.StoreFull
	}
	return nil
}

// write appends the batch's records to the log, as atomic batches that end at some indexes, and applies those that
// the log has taken. It returns how many that is. If it is not all, the error says why. The caller holds mu.
func (p *commitPipeline) write(
	ends []int, appended func(end commitlog.Position),
) (n int, room commitlog.RoomRequest, err error) {
	records := p.batch.Records[:ends[len(ends)-1]]
	if len(records) == 0 {
		return 0, room, p.writer().Err()
	}
	n, room, err = p.writer().AppendGroup(records, ends)
	if n == 0 {
		return 0, room, err
	}
	records = records[:n]
	views := p.views.Load()
	if p.batch.Skips {
		views.LastSkip.Store(records[0].Position)
	}
	views.Apply(records)
	end := records[n-1].End()
	p.applied.Store(end)
	if appended != nil {
		appended(end)
	}
	p.announce(views, records)
	return n, room, err
}

// resolveStall is stage 3. It does the slow work that tryAppend has asked for, or else returns the refusal.
func (p *commitPipeline) resolveStall(ctx context.Context, c *command.Command, a *attempt, refusal error) error {
	if errors.Is(refusal, errs.OutcomeUnknown) {
		return refusal
	}
	if err := p.writer().Err(); err != nil {
		return err
	}
	noRoom := errors.Is(refusal, commitlog.ErrNoRoom)
	backlog := errors.Is(refusal, errBacklog)
	if (noRoom || backlog) && !c.FreesSpace() {
		if err := p.space.awaitReserve(ctx); err != nil {
			return err
		}
	}
	switch {
	case noRoom:
		return p.writer().MakeRoom(ctx, a.room)
	case errors.Is(refusal, errNoParent):
		return nil // The next rehearsal looks it up.
	case backlog:
		return p.checkpoints.takeOrJoin(ctx)
	case errors.Is(refusal, errs.StoreFull):
		return p.space.makeRoom(ctx, a.bytes)
	case errors.Is(refusal, errs.Conflict):
		// The caller is about to look for the write that came first, so that has to be visible.
		if err := p.waitVisible(ctx); err != nil {
			return err
		}
	}
	return refusal
}

// endOrdered ends the batch of a command that a cluster has ordered with the order's trailer. The caller holds mu.
func (p *commitPipeline) endOrdered(c *command.Command) {
	if c.RollPast != 0 {
		p.writer().RollPast(c.RollPast)
	}
	if len(p.batch.Records) > 0 || c.Order.Always || c.RollPast != 0 {
		p.batch.Records = append(p.batch.Records, c.Order.Trailer)
	}
	// Only the leader refuses writes at the cap. The others have to clean.
	if p.space.isCapped() && p.space.excess(0) > 0 && !p.background.lowSpace.Load() {
		p.background.NotifyLowSpace()
	}
}

// announce tells the other parts, and the readers that wait, of records that have just been applied. The caller holds
// mu.
func (p *commitPipeline) announce(views *viewset.Set, records []commitlog.Record) {
	var inViews int64
	for i := range records {
		r := &records[i]
		if r.Kind != commitlog.KindMessage || p.background.hasPolicy {
			p.background.scheduleExpiry(p.background.cleaner.Note(r, views.Settings))
		}
		if r.Expires != 0 && r.Expires <= views.Expiries.Next() {
			p.background.scheduleExpiry(r.Expires)
		}
		switch r.Kind {
		case commitlog.KindTimeline:
			p.timelineBegun.Store(true)
			p.background.wake()
			continue
		case commitlog.KindSettings:
			p.adoptSettings(views)
			continue
		case commitlog.KindCursor:
			if !p.hub.Idle() {
				id := cursors.IDOf(string(r.Key))
				p.hub.Moved(id.Group, id.Queue)
			}
		}
		if r.Kind != commitlog.KindMessage {
			p.background.noteRecord(r)
			p.checkpoints.scheduleCensus(views)
		}
		if r.Kind.Queued() {
			inViews += viewBytes(r)
		}
		if !p.hub.Idle() {
			p.hub.Changed(r)
		}
	}
	p.space.unflushed.Add(inViews)
	p.background.noteAppend()
}

// adoptSettings passes the settings on to the parts that keep their own copy. The caller holds mu.
func (p *commitPipeline) adoptSettings(views *viewset.Set) {
	p.writer().SetLimits(limitsOf(views.Settings))
	if p.isReplica() { // Otherwise a segment's size would depend on whether its writer has restarted.
		p.writer().RollPast(views.Settings.SetAt(settings.SegmentBytes))
	}
	p.checkpoints.everyBytes.Store(p.config.checkpointBytes(views))
	p.space.maxBytes.Store(int64(views.Settings.Get("", settings.StoreMaxBytes)))
	p.background.noteSettings(views)
}

// roll seals the active segment. In a cluster that is a command, so that every node seals at the same position.
func (p *commitPipeline) roll(ctx context.Context) error {
	w := p.writer()
	if !p.isReplica() {
		return w.Roll(ctx, p.Now())
	}
	if _, err := p.submit(ctx, &command.Command{RollPast: w.Written()}, nil); err != nil {
		return err
	}
	return w.Sync(ctx, w.Written())
}
