package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

// errBacklog is admit's answer when a checkpoint has to come first.
var errBacklog = errors.New("too much of the log lies past the checkpoint")

// An admission is what admit did, or what has to happen before it can.
type admission struct {
	end   commitlog.Position
	need  commitlog.RoomRequest
	bytes int64 // that did not fit under the store's cap
}

// Submit carries out a command, and appends the receipts of its messages to dst.
//
// An error that matches errs.OutcomeUnknown came after the batch reached the log. After any other,
// nothing was written.
func (e *Engine) Submit(ctx context.Context, c *command.Command, dst []command.Receipt) ([]command.Receipt, error) {
	var began time.Time
	if e.observers.Load() != nil {
		began = time.Now()
	}
	receipts, err := e.submit(ctx, c, dst)
	if !began.IsZero() && !errors.Is(err, command.ErrOutdated) {
		e.observeWrite(time.Since(began), receipts[min(len(dst), len(receipts)):], err)
	}
	if err != nil && errors.Is(err, errs.NoSpace) {
		e.NotifyLowSpace()
	}
	return receipts, err
}

func (e *Engine) submit(ctx context.Context, c *command.Command, dst []command.Receipt) ([]command.Receipt, error) {
	if err := e.Writable(ctx); err != nil || c.Empty() {
		return dst, err
	}
	if records, err := e.compressed(c.Records); err != nil {
		return nil, err
	} else if records != nil {
		changed := *c
		changed.Records, c = records, &changed
	}
	if e.config.Cluster != nil {
		return e.propose(ctx, c, dst)
	}
	return e.carryOut(ctx, c, dst)
}

// carryOut has a command admitted, and waits until it may be acknowledged.
func (e *Engine) carryOut(ctx context.Context, c *command.Command, dst []command.Receipt) (receipts []command.Receipt, _ error) {
	for {
		var a admission
		err := e.WithViews(ctx, func(*viewset.Set) (err error) {
			receipts, err = e.admit(c, &a, dst)
			return err
		})
		if err == nil {
			return receipts, e.acknowledge(ctx, a.end)
		}
		if err := e.clearWay(ctx, c, &a, err); err != nil {
			return nil, err
		}
	}
}

// clearWay does the slow work that admit has asked for, or else returns its refusal.
func (e *Engine) clearWay(ctx context.Context, c *command.Command, a *admission, refusal error) error {
	if err := e.writer().Err(); err != nil && !errors.Is(refusal, errs.OutcomeUnknown) {
		return err
	}
	noRoom, backlog := errors.Is(refusal, commitlog.ErrNoRoom), errors.Is(refusal, errBacklog)
	if (noRoom || backlog) && !c.FreesSpace() {
		if err := e.awaitReserve(ctx); err != nil {
			return err
		}
	}
	switch {
	case noRoom:
		return e.writer().MakeRoom(ctx, a.need)
	case backlog:
		return e.checkpointing.Do(ctx, e.checkpointOnce)
	case errors.Is(refusal, errs.StoreFull):
		return e.shed(ctx, a.bytes)
	case errors.Is(refusal, errs.Conflict): // with a write that the caller is about to look for
		return cmp.Or(e.settleBatch(ctx), refusal)
	}
	return refusal
}

// admit is the write path: decide, append, apply. It waits for nothing but the append lock; where
// it would have to, it says so and changes nothing.
func (e *Engine) admit(c *command.Command, a *admission, dst []command.Receipt) (_ []command.Receipt, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Closing.Err() != nil {
		return nil, errs.Closed
	}
	backlog := int64(e.appliedTo() - e.checkpointedTo())
	if backlog >= backlogCheckpoints*e.config.CheckpointBytes && (e.spenders == 0 || !c.FreesSpace()) {
		return nil, errBacklog // but marks that free a full disk cannot wait for a checkpoint
	}
	views := e.views.Load()
	defer e.batch.Reset()
	if err := e.decide(views, c); err != nil {
		return nil, err
	}
	records := e.batch.Records
	if a.end = e.appliedTo(); len(records) == 0 {
		return append(dst, e.batch.Receipts...), e.writer().Err() // it is so already, though perhaps not yet durably
	}
	if e.maxBytes > 0 && c.Order == nil && c.AddsData() {
		if a.bytes = growth(records); e.excess(a.bytes) > 0 {
			return nil, errs.StoreFull
		}
	}
	if a.need, err = e.writer().Append(records); err != nil {
		return nil, err
	}
	views.Apply(records)
	a.end = records[len(records)-1].End()
	e.applied.Store(int64(a.end))
	if e.replicated.End = 0; c.Order != nil {
		e.replicated = Replicated{c.Order.Applied, a.end}
	}
	e.announce(views, records)
	return append(dst, e.batch.Receipts...), nil
}

// decide fills the batch. The caller holds mu.
func (e *Engine) decide(views *viewset.Set, c *command.Command) error {
	if c.Order == nil {
		if err := e.batch.Decide(views, e.Log, c, e.Clock()); err != nil {
			return err
		}
		return e.beginTimeline(views)
	}
	if err := e.batch.Decide(views, e.Log, c, c.Order.Clock()); err != nil {
		return err
	}
	e.order(c)
	return e.placeTimeline(views)
}

// announce tells those who wait for what has just been applied. The caller holds mu.
func (e *Engine) announce(views *viewset.Set, records []commitlog.Record) {
	for i := range records {
		r := &records[i]
		switch r.Kind {
		case commitlog.KindTimeline:
			e.timelineBegun = true
			e.wake()
			continue
		case commitlog.KindSettings:
			e.adoptSettings(views.Settings)
			continue
		case commitlog.KindCursor:
			if !e.hub.Idle() {
				id := cursors.IDOf(string(r.Key))
				e.hub.Moved(id.Group, id.Queue)
			}
		case commitlog.KindScheduled:
			e.wakeAt(e.deliverer, new(pending.EnvelopeOf(r).Due))
		case commitlog.KindBegin:
			e.wakeAt(e.timekeeper, new(pending.EnvelopeOf(r).Due))
		}
		if e.cleans = e.cleans || r.Kind != commitlog.KindMessage; r.Kind.Queued() {
			e.unflushed += viewBytes(r)
		}
		if !e.hub.Idle() {
			e.hub.Changed(r)
		}
	}
	e.scheduleUpkeep()
}

func (e *Engine) acknowledge(ctx context.Context, end commitlog.Position) error {
	if e.config.Async {
		return nil
	}
	if err := e.writer().Sync(ctx, end); err != nil {
		return fmt.Errorf("%w: %w", errs.OutcomeUnknown, err)
	}
	return nil
}

// Sync makes all that has been appended durable.
func (e *Engine) Sync(ctx context.Context) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	return e.writer().Sync(ctx, e.writer().Written())
}
