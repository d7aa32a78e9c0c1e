package command

import (
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/pending"
)

// decideTxn decides the prepare, the commit or the abort of a transaction.
func (b *Batch) decideTxn(c *Command) error {
	var open *pending.Transaction
	byName := indexfile.Query{Queue: pending.Transactions, Key: []byte(c.Txn.Name)}
	err := b.newest(byName, func(r *commitlog.Record) error {
		open = new(pending.TransactionOf(r))
		return nil
	})
	switch s := c.Txn; {
	case err != nil:
		return err
	case open == nil:
		return b.decideClosedTxn(c)
	case s.Kind == commitlog.KindBegin:
		return fmt.Errorf("%w: transaction %q is open already", errs.Conflict, s.Name)
	case s.Serial == open.Serial, s.Serial == AnySerial && s.Kind == commitlog.KindAbort:
		return b.end(c, open)
	}
	return ErrOutdated
}

// decideClosedTxn decides an operation on a transaction that is not open. The outcome depends on how the last
// transaction of that name ended, if that is still remembered. Repeating its commit or its abort succeeds.
func (b *Batch) decideClosedTxn(c *Command) error {
	s := c.Txn
	ended, err := b.findReceipts(dedupe.OfTransaction(s.Name), func(r *commitlog.Record) {
		if s.Kind == commitlog.KindCommit {
			b.Receipts = dedupe.AppendReceipts(b.Receipts, r)
		}
	})
	switch {
	case err != nil:
		return err
	case ended == s.Kind:
		return nil
	case ended == commitlog.KindCommit:
		return fmt.Errorf("%w: transaction %q has been committed", errs.Conflict, s.Name)
	case s.Kind == commitlog.KindBegin:
		return b.prepare(c)
	case ended == commitlog.KindAbort:
		return fmt.Errorf("%w: transaction %q has been aborted, or has timed out", errs.Conflict, s.Name)
	}
	return fmt.Errorf("transaction %q: %w", s.Name, errs.NotFound)
}

// prepare adds a begin record and the records that it holds. It refuses all that could make the
// commit fail.
func (b *Batch) prepare(c *Command) (err error) {
	s := c.Txn
	t := pending.Transaction{Name: s.Name, Deadline: b.now.Add(s.Timeout).Time(), HasResolver: s.HasResolver}
	if t.Messages, err = b.checkPrepared(c); err != nil {
		return err
	}
	if t.From, err = b.nextOf(pending.Prepared); err != nil {
		return err
	}
	t.To = t.From + commitlog.Offset(len(c.Records))
	if _, err := b.enqueue(new(t.Record())); err != nil {
		return err
	}
	for i := range c.Records {
		stored := prepared(c.Records[i], c.optionsOf(i))
		if _, err := b.enqueue(&stored); err != nil {
			return err
		}
	}
	return nil
}

// checkPrepared refuses the records of a transaction if its commit could fail, and otherwise counts its messages.
func (b *Batch) checkPrepared(c *Command) (messages int64, err error) {
	if !c.Key.IsZero() {
		return 0, errs.Invalidf("a transaction's name is its dedupe key, so its batch can have none")
	}
	receiptBytes, run := 0, commitlog.QueueName("")
	added := map[commitlog.QueueName]commitlog.Offset{}
	for i := range c.Records {
		r, t := &c.Records[i], c.optionsOf(i)
		if t.Expects || t.OnKey != AnyKey || t.Existing {
			return 0, errs.Invalidf("a transaction cannot hold a conditional append or a MarkRead, " +
				"since its commit must not fail")
		}
		if r.Kind != commitlog.KindMessage {
			if _, err := b.target(r, added[r.Queue]); err != nil {
				return 0, err
			}
			continue
		}
		if !t.Scheduled {
			added[r.Queue]++
		}
		if err := b.check(r, t); err != nil {
			return 0, err
		}
		messages++
		// Neighbours in one queue share a run of receipts, unless they have options.
		if r.Queue != run || *t != noOptions {
			receiptBytes += len(r.Queue) + dedupe.RunBytes
		}
		run = r.Queue
		if *t != noOptions {
			run = ""
		}
	}
	if receiptBytes > limits.MessageBytes {
		return 0, errManyQueues
	}
	return messages, nil
}

// addDeleted puts a receipt for each of a transaction's deleted messages in its place among the others.
func (b *Batch) addDeleted(c *Command, t *pending.Transaction) {
	stored := b.Receipts
	b.Receipts = nil
	for _, index := range t.DeletedIndexes(c.Records) {
		n := min(index-len(b.Receipts), len(stored))
		b.Receipts = append(b.Receipts, stored[:n]...)
		stored = stored[n:]
		// The offset means nothing, and counts up so that neighbours make one run.
		b.Receipts = append(b.Receipts, dedupe.Receipt{Offset: commitlog.Offset(index), StoredAt: b.now, Deleted: true})
	}
	b.Receipts = append(b.Receipts, stored...)
}

// end commits or aborts an open transaction, and remembers which.
func (b *Batch) end(c *Command, t *pending.Transaction) error {
	if err := b.addAll(c); err != nil {
		return err
	}
	if c.Txn.Kind == commitlog.KindCommit && len(t.DeletedMessages) > 0 {
		b.addDeleted(c, t)
	}
	outcome := commitlog.Record{Kind: c.Txn.Kind, Queue: dedupe.Queues, Envelope: []byte(t.Name)}
	if err := b.addReceipts(&outcome, dedupe.OfTransaction(t.Name), b.Receipts); err != nil {
		return err
	}
	stored := compaction.Ranges{}.Add(compaction.Range{From: t.From, To: t.To})
	if err := b.kill(pending.Prepared, stored); err != nil {
		return err
	}
	return b.kill(pending.Transactions, compaction.Ranges{{From: t.Serial, To: t.Serial + 1}})
}
