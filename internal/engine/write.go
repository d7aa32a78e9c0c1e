package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/settings"
)

// errBacklog is admit's answer when a checkpoint has to come first.
var errBacklog = errors.New("too much of the log lies past the checkpoint")

// A Receipt says where a record of a command went.
type Receipt struct {
	Offset   commitlog.Offset
	StoredAt commitlog.Stamp
}

// Write stores a command, which has passed package limits, as one atomic batch, and fills in a
// receipt for each of its records. It leaves the command as it is.
//
// An error that matches errs.OutcomeUnknown came after the batch reached the log. After any other,
// nothing was written.
func (e *Engine) Write(ctx context.Context, command []commitlog.Record, receipts []Receipt) error {
	if err := e.admitWrite(ctx); err != nil || len(command) == 0 {
		return err
	}
	for {
		var end commitlog.Position
		var need commitlog.Need
		err := e.withViews(ctx, func(*viewSet) (err error) {
			end, need, err = e.admit(command, receipts)
			return err
		})
		switch {
		case err == nil:
			return e.acknowledge(ctx, end)
		case errors.Is(err, commitlog.ErrNoRoom):
			err = e.writer.MakeRoom(ctx, need)
		case errors.Is(err, errBacklog):
			err = e.checkpointing.Do(ctx, e.checkpointOnce)
		}
		if err != nil {
			return err
		}
	}
}

// admit is the write path: decide, append, apply. It waits for nothing but the append lock; where
// it would have to, it says so and changes nothing.
func (e *Engine) admit(command []commitlog.Record, receipts []Receipt) (end commitlog.Position, need commitlog.Need, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing.Err() != nil {
		return 0, need, errs.Closed
	}
	backlog := int64(e.appliedTo() - e.checkpointedTo())
	if backlog >= backlogCheckpoints*e.config.CheckpointBytes {
		return 0, need, errBacklog
	}
	vs := e.views.Load()
	defer e.batch.reset()
	if err := e.batch.decide(vs, command, e.now(), receipts); err != nil {
		return 0, need, err
	}
	records := e.batch.records
	if need, err = e.writer.Append(records); err != nil {
		return 0, need, err
	}
	for i := range records {
		vs.apply(&records[i])
	}
	end = records[len(records)-1].End()
	e.applied.Store(int64(end))
	e.announce(vs, records)
	return end, need, nil
}

// announce tells those who wait for what has just been applied. The caller holds mu.
func (e *Engine) announce(vs *viewSet, records []commitlog.Record) {
	for i := range records {
		switch r := &records[i]; {
		case r.Kind == commitlog.KindSettings:
			e.writer.SetLimits(vs.limits())
			e.ager.Within(0)
		case len(e.waiters) > 0:
			e.wake(r.Queue)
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

// Configure stores a change of settings.
func (e *Engine) Configure(ctx context.Context, change *settings.Change) error {
	records := change.Records()
	if err := e.Write(ctx, records, make([]Receipt, len(records))); err != nil {
		return err
	}
	for _, name := range change.Widened() {
		e.config.Logger.Warn("all topics share one log, so this setting applies to the whole store", "setting", name)
	}
	return nil
}

// Settings returns every setting in force for a topic or, if that is empty, for the store.
func (e *Engine) Settings(ctx context.Context, topic string) ([]settings.Setting, error) {
	if _, err := e.snapshot(ctx); err != nil {
		return nil, err
	}
	e.mu.Lock()
	all := e.views.Load().settings.All(topic)
	e.mu.Unlock()
	// The view keeps no history, so wait until what it showed has been acknowledged. If it never
	// will be, these are still the settings that the store is running with.
	if err := e.settle(ctx); err != nil && !errors.Is(err, errs.WriteFailed) {
		return nil, err
	}
	return all, nil
}
