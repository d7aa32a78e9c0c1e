package command

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/dedupe"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/settings"
)

// once decides a command that has a dedupe key.
func (b *Batch) once(c *Command) error {
	if kind, err := b.recall(c.Key, func(r *commitlog.Record) { b.Receipts = dedupe.AppendReceipts(b.Receipts, r) }); kind != 0 || err != nil {
		return err
	}
	if err := b.addAll(c); err != nil {
		return err
	}
	return b.remember(&commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.Queues}, c.Key, b.Receipts)
}

// messageOnce decides a message that has a dedupe key. A duplicate is not held to its condition.
func (b *Batch) messageOnce(r *commitlog.Record, t *Terms) error {
	n := len(b.Receipts)
	if first, again := b.keyed[t.Key]; again {
		first.Duplicate = true
		b.Receipts = append(b.Receipts, first)
		return nil
	}
	_, err := b.recall(t.Key, func(r *commitlog.Record) {
		b.Receipts = dedupe.AppendReceipts(b.Receipts, r)
		b.Receipts = b.Receipts[:min(n+1, len(b.Receipts))]
	})
	if len(b.Receipts) > n || err != nil {
		return err
	}
	if err := b.place(r, t); err != nil {
		return err
	}
	put(&b.keyed, t.Key, b.Receipts[n])
	return b.remember(&commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.QueueFor(r.Queue.Topic())}, t.Key, b.Receipts[n:])
}

// remember completes a record of receipts, and adds it.
func (b *Batch) remember(r *commitlog.Record, key dedupe.Key, receipts []Receipt) error {
	if r.Key, r.Body = key[:], dedupe.Body(receipts, b.now); len(r.Body) > limits.MessageBytes {
		return errManyQueues
	}
	_, err := b.enqueue(r)
	return err
}

var errManyQueues = fmt.Errorf("%w: the batch changes queue so often that its receipts would pass %d bytes", errs.TooLarge, limits.MessageBytes)

// recall visits the receipt with a key if it is within its window, and returns its kind, or else zero.
// The cleaner ends a window for good by a mark, so the answer never depends on what has been reclaimed.
func (b *Batch) recall(key dedupe.Key, visit func(*commitlog.Record)) (kind commitlog.Kind, err error) {
	err = b.newest(dedupe.Queues, key[:], func(r *commitlog.Record) {
		if window := b.views.Settings.Get(dedupe.TopicOf(r.Queue), settings.DedupeWindowMs); window > 0 && b.expiry < r.StoredAt.Add(window.Duration()) {
			kind = r.Kind
			visit(r)
		}
	})
	return kind, err
}

// newest visits the last live record with a key in an internal topic, if there is one. It reads the
// log under the append lock, but only for a key that has been used before.
func (b *Batch) newest(topic commitlog.QueueName, key []byte, visit func(*commitlog.Record)) error {
	var buf [4]commitlog.Position
	for q := (indexfile.Query{Queue: topic, Key: key, Below: consumequeue.Unbounded}); ; {
		hits, err := b.views.Keys.Find(&q, buf[:0])
		if len(hits) == 0 || err != nil {
			return err
		}
		for _, q.Below = range hits {
			if found, err := b.confirm(topic, key, q.Below, visit); found || err != nil {
				return err
			}
		}
	}
}

func (b *Batch) confirm(topic commitlog.QueueName, key []byte, p commitlog.Position, visit func(*commitlog.Record)) (found bool, err error) {
	var reader commitlog.Reader
	var r commitlog.Record
	err = reader.Use(b.log, func() error {
		if err := reader.Read(commitlog.Location{Position: p}, &r); err != nil {
			return err
		}
		if !r.Kind.Queued() || commitlog.JoinName(r.Queue.Topic(), "") != topic || !bytes.Equal(r.Key, key) {
			return nil
		}
		dead, err := b.views.IsDead(r.Queue, r.Offset)
		if found = !dead && err == nil; found {
			visit(&r)
		}
		return err
	})
	if errors.Is(err, commitlog.ErrGone) {
		return false, nil
	}
	return found, err
}
