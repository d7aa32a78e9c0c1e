// Package scheduler ends pending records: it delivers and cancels scheduled messages, and commits,
// aborts and times out transactions.
//
// Each of these reads the pending records outside the append lock, and submits a command that holds
// only if they are still pending. So nothing here is remembered, and nothing can happen twice.
package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/pending"
)

// Scheduled messages that are due together share a batch, and so a sync, up to these bounds.
const (
	messagesPerBatch = 4096
	bytesPerBatch    = 4 << 20
)

// A Store is what releasing needs from a writer, besides queries.
type Store interface {
	// Now reads the store's clock.
	Now() commitlog.Stamp
	// Clock reads the clock together with the hold that follows a leap. Timeouts go by this.
	Clock() command.Clock
	// Submit carries out a command, and returns the receipts of its messages.
	Submit(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error)
	// Deleting calls write, which stores a deletion in a queue. If the topic has erase.on.delete, write is given the
	// record that asks for an erasure, and has to add it to its batch.
	Deleting(queue commitlog.QueueName, write func(erasure []commitlog.Record) error) error
}

// A Scheduler ends one store's pending records. It is safe for concurrent use.
type Scheduler struct {
	Queries *query.Runner
	Store   Store
}

// Deliver releases the scheduled messages that are due, and returns when the next one is, or nil. A corrupt message is
// reported, and holds up no other.
func (r Scheduler) Deliver(ctx context.Context) (*commitlog.Time, error) {
	var damage error
	for {
		var c command.Command
		next, err := r.gather(ctx, &c, &damage)
		if err != nil {
			return next, errors.Join(err, damage)
		}
		if c.Empty() {
			return next, damage
		}
		// The command is outdated if one of its messages has been cancelled or deleted meanwhile.
		_, err = r.Store.Submit(ctx, &c)
		if err != nil && !errors.Is(err, command.ErrOutdated) {
			return next, errors.Join(err, damage)
		}
	}
}

// gather fills a command with the first messages that are due, and returns when the next one is.
func (r Scheduler) gather(ctx context.Context, c *command.Command, damage *error) (next *commitlog.Time, err error) {
	if err := r.Queries.WaitVisible(ctx); err != nil { // so that all that has set a timer is visible
		return nil, err
	}
	var offsets []commitlog.Offset
	now, bytes := r.Store.Now().Time(), 0
	err = r.each(ctx, &query.Due{}, damage, func(stored *commitlog.Record) bool {
		due := pending.EnvelopeOf(stored).Due
		if now.Before(due) || len(offsets) == messagesPerBatch || bytes >= bytesPerBatch {
			next = &due
			return false
		}
		c.Add(command.Released(new(stored.Clone())))
		c.NotBefore = &due
		offsets = append(offsets, stored.Offset)
		bytes += int(stored.Size)
		return true
	})
	c.Resolves = compaction.RangesOf(offsets)
	return next, err
}

// each visits pending records in the order of their times. It goes on past corrupt ones, and leaves the error of the
// first of those in damage.
func (r Scheduler) each(ctx context.Context, d *query.Due, damage *error, visit query.Visit) error {
	for {
		before := *d
		err := r.Queries.Due(ctx, d, visit)
		if !errors.Is(err, errs.Damaged) || *d == before {
			return err
		}
		if *damage == nil {
			*damage = err
		}
	}
}

// Cancel ends a scheduled message that has not been released.
func (r Scheduler) Cancel(ctx context.Context, id query.ID) error {
	found, err := r.Queries.IsScheduled(ctx, id)
	if err != nil {
		return err
	}
	if !found {
		return errNotScheduled(id)
	}
	err = r.Store.Deleting(id.Queue, func(erasure []commitlog.Record) error {
		c := command.Command{Resolves: compaction.Ranges{{From: id.Offset, To: id.Offset + 1}}}
		c.Records = append([]commitlog.Record{command.Reschedule(id.Queue)}, erasure...)
		_, err := r.Store.Submit(ctx, &c)
		return err
	})
	if !errors.Is(err, command.ErrOutdated) {
		return err
	}
	// Another write has ended the message. The caller may look for that write next, so it has to be visible.
	if err := r.Queries.WaitVisible(ctx); err != nil {
		return err
	}
	return errNotScheduled(id)
}

func errNotScheduled(id query.ID) error {
	return fmt.Errorf("scheduled message %s: %w; it may have been released or cancelled", id, errs.NotFound)
}
