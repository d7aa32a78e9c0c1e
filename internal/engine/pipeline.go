package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
)

// errBacklog means that a checkpoint has to come before the next append.
var errBacklog = errors.New("too much of the log lies past the checkpoint")

// A commitPipeline is the write path. A command goes through four stages:
//
//  1. Its bodies are compressed, outside any lock. A replica then proposes it, and goes on once it is ordered.
//  2. Under the append lock it is decided, appended to the log's page cache, and applied to the views' memory.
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

	// mu is the append lock. Its holder may apply records to the views, or replace them.
	mu            sync.Mutex
	batch         command.Batch
	hub           watch.Hub
	timelineBegun bool // this writer has appended its first batch
}

// An attempt is one command's way through stages 2 and 3.
type attempt struct {
	// appended, if set, is called under the append lock with the end of the batch.
	appended func(end commitlog.Position)

	end   commitlog.Position    // that has to be durable before the command is acknowledged
	room  commitlog.RoomRequest // that the log lacked
	bytes int64                 // that did not fit under the store's cap
}

func (p *commitPipeline) exclusive(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}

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
	var a attempt
	receipts, err := p.append(ctx, c, &a, dst)
	if err != nil || p.config.Async {
		return receipts, err
	}
	if err := p.writer().Sync(ctx, a.end); err != nil {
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
	for {
		refusal := p.queries.WithViews(ctx, func(*viewset.Set) (err error) {
			receipts, err = p.tryAppend(c, a, dst)
			return err
		})
		if refusal == nil {
			return receipts, nil
		}
		if err := p.resolveStall(ctx, c, a, refusal); err != nil {
			return nil, err
		}
	}
}

// tryAppend is stage 2: decide, append, apply. It waits for nothing but the append lock. Where it would have to, it
// changes nothing, and returns an error that resolveStall knows.
func (p *commitPipeline) tryAppend(
	c *command.Command, a *attempt, dst []dedupe.Receipt,
) (_ []dedupe.Receipt, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosing() {
		return nil, errs.Closed
	}
	// On a full disk there may be no room for a checkpoint, so the marks that free it do not wait for one.
	if p.checkpoints.isBacklogged() && (!p.space.reserveInUse() || !c.FreesSpace()) {
		return nil, errBacklog
	}
	views := p.views.Load()
	defer p.batch.Reset()
	if err := p.decide(views, c); err != nil {
		return nil, err
	}
	records := p.batch.Records
	if len(records) == 0 {
		// The command changes nothing. Its caller still waits for the sync, since what it relies on may not be durable.
		a.end = p.applied.Load()
		return append(dst, p.batch.Receipts...), p.writer().Err()
	}
	if p.space.isCapped() && c.Order == nil && c.AddsData() {
		a.bytes = growth(records)
		if p.space.excess(a.bytes) > 0 {
			return nil, errs.StoreFull
		}
	}
	a.room, err = p.writer().Append(records)
	if err != nil {
		return nil, err
	}
	if p.batch.Skips {
		views.LastSkip.Store(records[0].Position)
	}
	views.Apply(records)
	a.end = records[len(records)-1].End()
	p.applied.Store(a.end)
	if a.appended != nil {
		a.appended(a.end)
	}
	p.announce(views, records)
	return append(dst, p.batch.Receipts...), nil
}

// resolveStall is stage 3. It does the slow work that tryAppend has asked for, or else returns the refusal.
func (p *commitPipeline) resolveStall(ctx context.Context, c *command.Command, a *attempt, refusal error) error {
	if err := p.writer().Err(); err != nil && !errors.Is(refusal, errs.OutcomeUnknown) {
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

// decide fills the batch with the records that a command comes to. The caller holds mu.
func (p *commitPipeline) decide(views *viewset.Set, c *command.Command) error {
	if c.Order != nil {
		return p.decideOrdered(views, c)
	}
	if err := p.batch.Decide(views, p.parts.Log, c, p.clock.Read()); err != nil {
		return err
	}
	if p.timelineBegun || len(p.batch.Records) == 0 {
		return nil
	}
	first := timeline.Timeline{ID: timeline.ID(p.config.Random())}.Record()
	first.StoredAt = p.batch.Records[0].StoredAt
	first.Time = first.StoredAt.Time()
	p.batch.Records = slices.Insert(p.batch.Records, 0, first)
	return p.numberTimeline(views)
}

// decideOrdered decides a command that a cluster has ordered, by the leader's clock, and ends the batch with the
// order's trailer. There it is each leader's first command that begins a timeline. The caller holds mu.
func (p *commitPipeline) decideOrdered(views *viewset.Set, c *command.Command) error {
	if err := p.batch.Decide(views, p.parts.Log, c, c.Order.Clock); err != nil {
		return err
	}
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
	if len(p.batch.Records) == 0 || p.batch.Records[0].Kind != commitlog.KindTimeline {
		return nil
	}
	return p.numberTimeline(views)
}

// numberTimeline gives the timeline record that starts the batch its number and its parent's end. The caller holds mu.
func (p *commitPipeline) numberTimeline(views *viewset.Set) error {
	r := &p.batch.Records[0]
	parent, err := views.Timelines.Last()
	if err != nil {
		return err
	}
	parentEnd, err := p.parts.Log.BeforeSeal(p.applied.Load())
	if err != nil {
		return err
	}
	numbered := timeline.Timeline{Number: parent.Number + 1, ID: timeline.Of(r).ID, ParentEnd: parentEnd}.Record()
	r.Offset = numbered.Offset
	r.Body = numbered.Body
	if parent.Number == 0 {
		p.writer().LeaveFormat1(parentEnd)
	}
	return nil
}

// announce tells the other parts, and the readers that wait, of records that have just been applied. The caller holds
// mu.
func (p *commitPipeline) announce(views *viewset.Set, records []commitlog.Record) {
	var inViews int64
	for i := range records {
		r := &records[i]
		switch r.Kind {
		case commitlog.KindTimeline:
			p.timelineBegun = true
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
