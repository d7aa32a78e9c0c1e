package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cleaner"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/viewset"
)

// errBacklog is admit's answer when a checkpoint has to come first.
var errBacklog = errors.New("too much of the log lies past the checkpoint")

// A Receipt says where a message went.
type Receipt struct {
	Offset   commitlog.Offset
	StoredAt commitlog.Stamp
}

// A command is a request for one atomic batch.
type command struct {
	records  []commitlog.Record // which the write path leaves as they are
	receipts []Receipt          // one for each record if they are messages, and else nil
	settings commitlog.Position // at which they must last have changed, or cleaner.AnySettings
}

// An admission is what admit did, or what has to happen before it can.
type admission struct {
	end   commitlog.Position
	need  commitlog.Need
	bytes int64 // that did not fit under the store's cap
}

// Write stores messages, which have passed package limits, as one atomic batch, and fills in a
// receipt for each.
//
// An error that matches errs.OutcomeUnknown came after the batch reached the log. After any other,
// nothing was written.
func (e *Engine) Write(ctx context.Context, messages []commitlog.Record, receipts []Receipt) error {
	err := e.submit(ctx, &command{messages, receipts, cleaner.AnySettings})
	if err != nil && errors.Is(err, errs.NoSpace) {
		e.press()
	}
	return err
}

func (e *Engine) submit(ctx context.Context, c *command) error {
	if err := e.admitWrite(ctx); err != nil || len(c.records) == 0 {
		return err
	}
	for {
		var a admission
		err := e.WithViews(ctx, func(*viewset.Set) error { return e.admit(c, &a) })
		if err == nil {
			return e.acknowledge(ctx, a.end)
		}
		if err := e.clearWay(ctx, c, &a, err); err != nil {
			return err
		}
	}
}

// clearWay does the slow work that admit has asked for, or else returns its refusal.
func (e *Engine) clearWay(ctx context.Context, c *command, a *admission, refusal error) error {
	if err := e.writer.Err(); err != nil && !errors.Is(refusal, errs.OutcomeUnknown) {
		return err
	}
	noRoom, backlog := errors.Is(refusal, commitlog.ErrNoRoom), errors.Is(refusal, errBacklog)
	if (noRoom || backlog) && c.receipts != nil {
		if err := e.awaitReserve(ctx); err != nil {
			return err
		}
	}
	switch {
	case noRoom:
		return e.writer.MakeRoom(ctx, a.need)
	case backlog:
		return e.checkpointing.Do(ctx, e.checkpointOnce)
	case errors.Is(refusal, errs.StoreFull):
		return e.shed(ctx, a.bytes)
	}
	return refusal
}

// admit is the write path: decide, append, apply. It waits for nothing but the append lock; where
// it would have to, it says so and changes nothing.
func (e *Engine) admit(c *command, a *admission) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Closing.Err() != nil {
		return errs.Closed
	}
	backlog := int64(e.appliedTo() - e.checkpointedTo())
	if backlog >= backlogCheckpoints*e.config.CheckpointBytes && (c.receipts != nil || e.spenders == 0) {
		return errBacklog // but marks that free a full disk cannot wait for a checkpoint
	}
	views := e.views.Load()
	defer e.batch.reset()
	if err := e.batch.decide(views, c, e.now()); err != nil {
		return err
	}
	records := e.batch.records
	if a.end = e.appliedTo(); len(records) == 0 {
		return e.writer.Err() // it is so already, though perhaps not yet durably
	}
	if e.maxBytes > 0 && c.receipts != nil {
		if a.bytes, err = e.checkCap(records); err != nil {
			return err
		}
	}
	if a.need, err = e.writer.Append(records); err != nil {
		return err
	}
	for i := range records {
		views.Apply(&records[i])
	}
	a.end = records[len(records)-1].End()
	e.applied.Store(int64(a.end))
	e.announce(views, records)
	return nil
}

// announce tells those who wait for what has just been applied. The caller holds mu.
func (e *Engine) announce(views *viewset.Set, records []commitlog.Record) {
	for i := range records {
		switch r := &records[i]; r.Kind {
		case commitlog.KindMessage:
			e.unflushed += viewBytes(r)
			if len(e.waiters) > 0 {
				e.wake(r.Queue)
			}
		case commitlog.KindSettings:
			e.adoptSettings(views.Settings)
		default:
			e.cleans = true
		}
	}
	e.scheduleUpkeep()
}

func (e *Engine) acknowledge(ctx context.Context, end commitlog.Position) error {
	if e.config.Async {
		return nil
	}
	if err := e.writer.Sync(ctx, end); err != nil {
		return fmt.Errorf("%w: %w", errs.OutcomeUnknown, err)
	}
	return nil
}

// Sync makes all that has been appended durable.
func (e *Engine) Sync(ctx context.Context) error {
	if err := e.admitWrite(ctx); err != nil {
		return err
	}
	return e.writer.Sync(ctx, e.writer.Written())
}
