package command

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/settings"
)

// once decides a command that has a dedupe key.
func (b *Batch) once(c *Command) error {
	kind, err := b.recall(c.Key, func(r *commitlog.Record) { b.Receipts = dedupe.AppendReceipts(b.Receipts, r) })
	switch {
	case err != nil:
		return err
	case kind == 0:
		err = b.addAll(c)
	case slices.ContainsFunc(b.Receipts, Receipt.Forgotten) && len(b.Receipts) == c.messages():
		err = b.addForgotten(c)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return b.remember(&commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.Queues}, c.Key, b.Receipts)
}

// addForgotten decides a batch that is sent again after some of its topics have been deleted, given the
// first one's receipts. It stores the messages for those topics, and the others are duplicates.
func (b *Batch) addForgotten(c *Command) error {
	first := b.Receipts
	b.Receipts = nil
	for i := range c.Records {
		if c.Records[i].Kind != commitlog.KindMessage {
			continue
		}
		if earlier := first[len(b.Receipts)]; !earlier.Forgotten() {
			b.Receipts = append(b.Receipts, earlier)
			continue
		}
		if err := b.message(&c.Records[i], c.terms(i)); err != nil {
			return err
		}
	}
	return nil
}

// messageOnce decides a message that has a dedupe key. A duplicate is not held to its condition.
func (b *Batch) messageOnce(r *commitlog.Record, t *WriteOptions) error {
	n := len(b.Receipts)
	if first, again := b.keyed[t.Key]; again {
		first.Duplicate = true
		b.Receipts = append(b.Receipts, first)
		return nil
	}
	var moved compaction.Ranges
	key := t.Key // Without the copy, the compiler would put every append's command on the heap.
	err := b.newest(dedupe.Queues, key[:], func(found *commitlog.Record) {
		if b.withinWindow(found) {
			b.Receipts = dedupe.AppendReceipts(b.Receipts, found)
			b.Receipts = b.Receipts[:min(n+1, len(b.Receipts))]
		} else if found.OwnTime && found.Queue == dedupe.Queues {
			moved = compaction.Ranges{{From: found.Offset, To: found.Offset + 1}}
		}
	})
	if err != nil {
		return err
	}
	if len(b.Receipts) > n {
		// An erasure may have taken the names out of the receipt, but the key is a digest of them.
		if first := &b.Receipts[n]; first.Deleted {
			first.Queue, first.Deleted, first.Topic = r.Queue, false, 0
		}
		return nil
	}
	// An expired receipt that an erasure has moved out of its topic's queue could outlast the new one.
	if err := b.kill(dedupe.Queues, moved); err != nil {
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
		if b.withinWindow(r) {
			kind = r.Kind
			visit(r)
		}
	})
	return kind, err
}

func (b *Batch) withinWindow(receipt *commitlog.Record) bool {
	window := b.views.Settings.Get(dedupe.TopicOf(receipt.Queue), settings.DedupeWindowMs)
	since := dedupe.Since(receipt)
	return window > 0 && b.clock.ExpiryFor(since) < since.Add(window.Duration())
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
