package cleaner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/pending"
)

// recordsPerDrop is how many queues and cursors one batch deletes.
const recordsPerDrop = 1 << 16

// Deletions only append marks, so they do not wait for the running job. A mark lists offsets and
// never a key, which is among what an erasure has to remove.
//
// A message moves from a transaction to the schedule, from either to its queue, and from there to a
// dead-letter topic. A deletion looks in that order, so a message that moves while it looks is found further
// on. If a pending message moves after it has been found, the deletion's batch is outdated, and it looks again.

// A deletion is one attempt at an explicit deletion. It gathers the records that carry it out.
type deletion struct {
	*Cleaner
	ctx   context.Context
	scope commitlog.QueueName // a queue, or a topic
	// horizon is the end of the prepared records when the call began. Later ones are not its concern, so
	// a stream of short transactions cannot keep it from finishing.
	horizon commitlog.Offset
	// batch, if set, is the caller's command that asks for the deletion, until they have been written together.
	batch *command.Command

	records  []commitlog.Record
	prepared preparedRecords
	erasure  []commitlog.Record  // that a part of the deletion in another scope asks for
	lookups  []query.Lookup      // by which it has found its messages
	searches []deadletter.Search // for the dead letters of what it deletes
	drops    bool                // it also drops the queues of dead letters that it leaves empty
	count    int64               // of the messages that it deletes in its scope
	receipts []dedupe.Receipt    // of the batch's messages
}

// offsetsByQueue is messages that are to die.
type offsetsByQueue map[commitlog.QueueName][]commitlog.Offset

func (o offsetsByQueue) add(queue commitlog.QueueName, offsets ...commitlog.Offset) {
	o[queue] = append(o[queue], offsets...)
}

// has reports whether a message is among them, once each queue's are in order.
func (o offsetsByQueue) has(m *commitlog.Record) bool {
	_, found := slices.BinarySearch(o[m.Queue], m.Offset)
	return found
}

// marks returns the marks that kill the messages.
func (o offsetsByQueue) marks() (marks []commitlog.Record) {
	for _, queue := range slices.Sorted(maps.Keys(o)) {
		marks = append(marks, compaction.RangesOf(o[queue]).Marks(commitlog.KindDead, queue)...)
	}
	return marks
}

// runDeletion plans a deletion and writes it, and starts again whenever the store has changed in between. It returns
// the attempt that has succeeded.
func (c *Cleaner) runDeletion(
	ctx context.Context, scope commitlog.QueueName, plan func(*deletion) error,
) (*deletion, error) {
	// In a cluster, the plan needs one read barrier. The conditions of its marks cover what happens later.
	ctx = query.BarrierOnce(ctx)
	horizon, err := c.queries.Next(ctx, pending.Prepared)
	if err != nil {
		return nil, err
	}
	for {
		d := &deletion{Cleaner: c, ctx: ctx, scope: scope, horizon: horizon}
		err := d.attempt(plan)
		if err == nil {
			return d, nil
		}
		if !errors.Is(err, command.ErrOutdated) {
			return nil, err
		}
		if err := c.queries.WaitVisible(ctx); err != nil {
			return nil, err
		}
	}
}

// attempt plans the deletion and writes it. It then deletes the dead letters that groups have made in between.
func (d *deletion) attempt(plan func(*deletion) error) error {
	planned := d.queries.Visible()
	if err := plan(d); err != nil {
		return err
	}
	changes := len(d.records)+len(d.prepared.messages)+len(d.prepared.moves) > 0 || d.batch != nil
	if err := d.write(); err != nil {
		return err
	}
	if !changes {
		return nil
	}
	// The deletion is acknowledged, so neither the caller's context nor the store's closing makes it fail.
	d.ctx = context.WithoutCancel(d.ctx)
	if err := d.deleteLateDeadLetters(planned); err != nil && !errors.Is(err, errs.Closed) {
		return fmt.Errorf("%w: look for dead letters after a deletion: %w", errs.OutcomeUnknown, err)
	}
	return nil
}

// inScope plans a part of the deletion in a queue or a topic of its own, and adds that to the whole.
func (d *deletion) inScope(scope commitlog.QueueName, plan func(*deletion) error) error {
	part := deletion{Cleaner: d.Cleaner, ctx: d.ctx, scope: scope, horizon: d.horizon, batch: d.batch}
	if err := plan(&part); err != nil {
		return err
	}
	d.records = append(d.records, part.records...)
	d.prepared.add(part.prepared.messages, part.prepared.moves)
	d.searches = append(d.searches, part.searches...)
	d.drops = d.drops || part.drops
	d.count += part.count
	if d.erasure == nil && (d.batch != nil || len(part.records)+len(part.prepared.messages) > 0) {
		d.erasure = erasureFor(d.queries.Views.Load().Settings, scope)
	}
	return nil
}

// write stores the records so far as one batch, with the caller's if there is one.
func (d *deletion) write() error {
	if err := d.killPrepared(); err != nil {
		return err
	}
	records, batch := d.records, d.batch
	d.records = nil
	d.batch = nil
	if len(records) == 0 && batch == nil {
		return d.queries.CheckOpen(d.ctx)
	}
	erasure := d.erasure
	if erasure == nil && d.scope != "" {
		erasure = erasureFor(d.queries.Views.Load().Settings, d.scope)
	}
	marks := slices.Concat(records, erasure)
	if batch == nil {
		late, err := d.submit(&command.Command{Records: marks})
		d.count += int64(len(late)) // see command.KillLate
		return err
	}
	whole, err := batch.WithMarks(marks)
	if err != nil {
		return err
	}
	d.receipts, err = d.submit(whole)
	return err
}

// submit carries out a command. One that adds nothing may have the reserve, if the disk is full.
func (d *deletion) submit(c *command.Command) (receipts []dedupe.Receipt, err error) {
	if !c.FreesSpace() {
		return d.store.Submit(d.ctx, c)
	}
	err = d.store.WithReserve(func(bool) (err error) {
		receipts, err = d.store.Submit(d.ctx, c)
		return err
	})
	return receipts, err
}

// add adds records of a deletion that need not be atomic unless it is part of a batch. It first writes those that fill
// one.
func (d *deletion) add(records ...commitlog.Record) error {
	if len(d.records) >= recordsPerDrop && d.batch == nil {
		if err := d.write(); err != nil {
			return err
		}
	}
	d.records = append(d.records, records...)
	return nil
}
