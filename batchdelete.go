package braid

import (
	"bytes"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/limits"
)

// DeleteAt adds a [Queue.DeleteAt] of a message that the store has already.
//
// Like every deletion in a batch, it does not change what the batch's conditions find: those go by the store as it was,
// and by the batch's own messages. A batch with a deletion cannot be prepared as a transaction.
func (b *Batch) DeleteAt(topic, queue string, offset Offset) error {
	if err := offset.checkExact(); err != nil {
		return b.keepError(err)
	}
	return b.deleteIn(topic, queue, command.Deletion{Kind: command.DeleteOffset, Offset: commitlog.Offset(offset)})
}

// DeleteKey adds a [Queue.DeleteKey]. It also deletes the messages with that key which were added to the batch before
// it, which then supersede nothing. It leaves the messages that are added later. Such a later message cannot have a
// [DedupeKey], since a retry would delete it and not store it again. Use [Batch.SetDedupeKey] instead.
func (b *Batch) DeleteKey(topic, queue string, key []byte) error {
	return b.deleteIn(topic, queue, command.Deletion{Kind: command.DeleteKey, Key: key})
}

// DeleteLookupKey is [Batch.DeleteKey] for a [Queue.DeleteLookupKey].
func (b *Batch) DeleteLookupKey(topic, queue string, key []byte) error {
	return b.deleteIn(topic, queue, command.Deletion{Kind: command.DeleteLookupKey, Key: key})
}

// DeleteKeyIn is [Batch.DeleteKey] for a [Scope.DeleteKey].
func (b *Batch) DeleteKeyIn(sc *Scope, key []byte) error {
	return b.deleteInScope(sc, command.Deletion{Kind: command.DeleteKey, Key: key})
}

// DeleteLookupKeyIn is [Batch.DeleteKey] for a [Scope.DeleteLookupKey].
func (b *Batch) DeleteLookupKeyIn(sc *Scope, key []byte) error {
	return b.deleteInScope(sc, command.Deletion{Kind: command.DeleteLookupKey, Key: key})
}

// DeleteQueue adds a [Queue.Delete]. It also deletes the queue's messages and cursors that were added to the batch
// before it, and leaves those that are added later.
func (b *Batch) DeleteQueue(topic, queue string) error {
	return b.deleteIn(topic, queue, command.Deletion{Kind: command.DeleteQueue})
}

// CancelScheduled adds a [Store.CancelScheduled]. If the message has been released or cancelled, the batch fails with
// [ErrNotFound]. So a batch that cancels a message and schedules another changes it, and never sends both.
func (b *Batch) CancelScheduled(id ID) error {
	parsed, err := query.ParseScheduledID(string(id))
	if err != nil {
		return b.keepError(err)
	}
	return b.delete(command.Deletion{
		Kind: command.CancelScheduled, Scope: parsed.Queue, Offset: parsed.Offset, StoredAt: parsed.StoredAt,
	})
}

func (b *Batch) deleteIn(topic, queue string, d command.Deletion) (err error) {
	if d.Scope, err = b.name(topic, queue); err != nil {
		return b.keepError(err)
	}
	return b.delete(d)
}

func (b *Batch) deleteInScope(sc *Scope, d command.Deletion) error {
	if sc == nil || sc.engine == nil {
		return b.keepError(errs.Invalidf("the scope is of no store; get one from Store.Topic or Store.TopicPrefix"))
	}
	if sc.err != nil {
		return b.keepError(sc.err)
	}
	if err := b.bindTo(sc.engine); err != nil {
		return b.keepError(err)
	}
	d.Scope = sc.prefix
	return b.delete(d)
}

func (b *Batch) delete(d command.Deletion) error {
	if err := limits.Key(d.Key); err != nil {
		return b.keepError(err)
	}
	if err := b.grow(len(d.Key)); err != nil {
		return b.keepError(err)
	}
	d.Key = bytes.Clone(d.Key)
	b.command.Delete(d)
	return nil
}
