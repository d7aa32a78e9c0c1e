package braid

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A Batch is messages for any number of queues, moves of cursors and deletions, that [Store.Write] carries out all
// together or not at all. It holds up to 64 MiB in up to 1,048,576 of these. The zero value is an
// empty batch. A Batch is for one goroutine at a time.
//
// If a method refuses its input, it returns why, and so does Write until Reset: a batch is never
// stored with a part missing. A batch with a cursor or a scope is for its store alone: any other refuses it
// with [ErrInvalid].
type Batch struct {
	command command.Builder
	size    int
	arena   arena
	names   [view.RecentSlots]commitlog.QueueName // recent valid names, which need no second check
	store   *engine.Engine                        // of the cursors and scopes that it has been given, or nil
	err     error
}

// name checks and joins the names of a topic and a queue, unless the batch has done so recently.
func (b *Batch) name(topic, queue string) (_ commitlog.QueueName, err error) {
	recent := &b.names[(uint(len(topic))+view.RecentSlot(queue))%view.RecentSlots]
	if !recent.Is(topic, queue) {
		*recent, err = limits.Queue(topic, queue)
	}
	return *recent, err
}

// keepError remembers the batch's first error, with which Write will refuse it, and returns err.
func (b *Batch) keepError(err error) error {
	if b.err == nil {
		b.err = err
	}
	return err
}

// Append adds a copy of a message. If it is a duplicate by its [DedupeKey], the rest of the batch is
// stored without it. If a condition such as [ExpectNext] fails, nothing is.
func (b *Batch) Append(topic, queue string, m Message, options ...AppendOption) error {
	return b.keepError(b.add(topic, queue, &m, options))
}

func (b *Batch) add(topic, queue string, m *Message, options []AppendOption) error {
	name, err := b.name(topic, queue)
	if err != nil {
		return err
	}
	var r commitlog.Record
	size, err := m.lend(&r, name)
	if err != nil {
		return err
	}
	opts, err := writeOptionsOf(&r, options)
	if err != nil {
		return err
	}
	if err := b.grow(size); err != nil {
		return err
	}
	b.arena.keep(m, b.command.Len()+1)
	r.Key = m.Key
	r.Body = m.Body
	r.LookupKeys = m.LookupKeys
	r.Headers = headersForLog(m.Headers)
	b.command.Add(r, opts)
	return nil
}

// grow counts one more record of some size, or fails if that takes the batch past its limits.
func (b *Batch) grow(size int) error {
	if err := limits.Batch(b.size+size, b.command.Len()+1); err != nil {
		return err
	}
	b.size += size
	return nil
}

// CommitCursor adds a [Cursor.Commit]. Storing a cursor with the messages that were made from what it has
// passed makes a pipeline exactly once. [End] lies past the messages that were added to the batch before.
func (b *Batch) CommitCursor(c *Cursor, next Offset) error {
	move, err := c.move(next)
	return b.addMove(c, move, command.WriteOptions{}, err)
}

// AdvanceCursor adds a [Cursor.Advance].
func (b *Batch) AdvanceCursor(c *Cursor, next Offset) error {
	move, err := c.move(next)
	return b.addMove(c, move, command.WriteOptions{Forward: true}, err)
}

// MarkRead adds an [Inbox.MarkRead] of a cursor. If the cursor does not exist, the batch fails with [ErrNotFound].
// So a message that is sent with it is stored only while its sender is in the conversation. With [Start], it makes that
// check and marks no message as read.
func (b *Batch) MarkRead(c *Cursor, next Offset) error {
	move, err := c.move(next)
	return b.addMove(c, move, markingRead, err)
}

// DeleteCursor adds a [Cursor.Delete].
func (b *Batch) DeleteCursor(c *Cursor) error {
	move, err := c.move(0)
	move.Offset = cursors.None
	return b.addMove(c, move, command.WriteOptions{}, err)
}

// addMove adds a cursor's move, unless making that has failed with err.
func (b *Batch) addMove(c *Cursor, move commitlog.Record, opts command.WriteOptions, err error) error {
	if err != nil {
		return b.keepError(err)
	}
	if c.engine == nil {
		return b.keepError(errs.Invalidf("the cursor is of no store; get one from Queue.Cursor"))
	}
	if err := b.bindTo(c.engine); err != nil {
		return b.keepError(err)
	}
	if err := b.grow(0); err != nil {
		return b.keepError(err)
	}
	b.command.Add(move, opts)
	return nil
}

// SetDedupeKey makes the whole batch idempotent, as [DedupeKey] does one message: within the store's
// own dedupe.window.ms, another batch with this key writes nothing, and gets the receipts of the first.
//
// The keys of all batches share one namespace. A duplicate moves no cursor, and a batch without messages has no
// receipts, so its duplicate succeeds with no sign. After [Store.DeleteTopic], or a [Repair] that has lost some of the
// messages, a retry stores only the messages that went to that topic or were lost.
func (b *Batch) SetDedupeKey(key string) error {
	var digest dedupe.Key
	if key != "" {
		digest = dedupe.OfBatch(key)
	}
	b.command.SetKey(digest)
	return b.keepError(limits.DedupeKey(key))
}

// Len returns the number of messages, moves of cursors and deletions together.
func (b *Batch) Len() int { return b.command.Len() }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	b.command.Reset()
	b.arena.reuse()
	b.size = 0
	b.store = nil
	b.err = nil
}

// commandFor returns the batch as a command for a store, or why that store must refuse it.
func (b *Batch) commandFor(e *engine.Engine) (*command.Command, error) {
	if b == nil {
		return nil, errs.Invalidf("the batch is nil")
	}
	if b.err != nil {
		return nil, b.err
	}
	if err := b.checkStore(e); err != nil {
		return nil, err
	}
	return b.command.Command()
}

// bindTo makes the batch one for the store of a handle, unless it is for another already.
func (b *Batch) bindTo(e *engine.Engine) error {
	if err := b.checkStore(e); err != nil {
		return err
	}
	b.store = e
	return nil
}

// checkStore refuses a store that is not that of the batch's cursors. A move holds only names, so it would move that
// store's own cursor.
func (b *Batch) checkStore(e *engine.Engine) error {
	if b.store == nil || b.store.SameStore(e) {
		return nil
	}
	return errs.Invalidf("the batch holds a cursor or a scope of another store, the one in %s", b.store.Dir())
}

// Write stores a batch atomically: readers, and the store after any crash, have all of it or none.
// It returns a receipt for each message, in order, and leaves the batch as it is. A duplicate by
// [Batch.SetDedupeKey] gets the first batch's receipts instead, however many those are. It fails as
// [Queue.Append] does, and with [ErrNotFound] for a [Batch.MarkRead] or a [Batch.CancelScheduled].
//
// A loop that is already under way steps over the messages that the batch deletes, and does not see the messages that
// it appends.
func (s *Store) Write(ctx context.Context, b *Batch) ([]Receipt, error) {
	c, err := b.commandFor(s.engine())
	if err != nil {
		return nil, err
	}
	var buf [128]dedupe.Receipt
	return receiptsOf(s.engine().Submit(ctx, c, buf[:0]))
}

func receiptsOf(stored []dedupe.Receipt, err error) ([]Receipt, error) {
	if err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(stored))
	for i := range stored {
		receipts[i].fill(&stored[i])
	}
	return receipts, nil
}
