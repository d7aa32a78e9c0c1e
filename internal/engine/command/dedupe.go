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

// decideKeyedCommand decides a command that has a dedupe key as a whole. If the key is within its window, it adds no
// record, and the receipts are those of the first write.
func (b *Batch) decideKeyedCommand(c *Command) error {
	kind, err := b.findReceipts(c.Key, func(r *commitlog.Record) { b.Receipts = dedupe.AppendReceipts(b.Receipts, r) })
	switch {
	case err != nil:
		return err
	case kind == 0:
		err = b.addAll(c)
	case slices.ContainsFunc(b.Receipts, dedupe.Receipt.Forgotten) && len(b.Receipts) == c.messages():
		err = b.addForgotten(c)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return b.addReceipts(&commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.Queues}, c.Key, b.Receipts)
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
		if err := b.message(&c.Records[i], c.optionsOf(i)); err != nil {
			return err
		}
	}
	return nil
}

// decideKeyedMessage decides a message that has a dedupe key. If the key has been used in this batch or within its
// window, it adds no record and repeats the first receipt. The expected offset of such a duplicate is not checked.
func (b *Batch) decideKeyedMessage(r *commitlog.Record, t *WriteOptions) error {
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
			first.Queue = r.Queue
			first.Deleted = false
			first.Topic = 0
		}
		return nil
	}
	// An expired receipt that an erasure has moved out of its topic's queue could outlast the new one.
	if err := b.kill(dedupe.Queues, moved); err != nil {
		return err
	}
	if err := b.assignOffset(r, t); err != nil {
		return err
	}
	put(&b.keyed, t.Key, b.Receipts[n])
	record := commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.QueueFor(r.Queue.Topic())}
	return b.addReceipts(&record, t.Key, b.Receipts[n:])
}

// addReceipts gives a record its key and its receipts, and adds it.
func (b *Batch) addReceipts(r *commitlog.Record, key dedupe.Key, receipts []dedupe.Receipt) error {
	r.Key = key[:]
	r.Body = dedupe.Body(receipts, b.now)
	if len(r.Body) > limits.MessageBytes {
		return errManyQueues
	}
	_, err := b.enqueue(r)
	return err
}

var errManyQueues = fmt.Errorf("%w: the batch changes queue so often that its receipts would pass %d bytes",
	errs.TooLarge, limits.MessageBytes)

// findReceipts visits the record of receipts that has a key and is within its window, and returns its kind. It returns
// zero if there is none. The cleaner ends a window for good by a mark, so the answer never depends on what has been
// reclaimed.
func (b *Batch) findReceipts(key dedupe.Key, visit func(*commitlog.Record)) (kind commitlog.Kind, err error) {
	err = b.newest(dedupe.Queues, key[:], func(r *commitlog.Record) {
		if b.withinWindow(r) {
			kind = r.Kind
			visit(r)
		}
	})
	return kind, err
}

// withinWindow reports whether a record of receipts is younger than the dedupe.window.ms of its topic.
func (b *Batch) withinWindow(receipt *commitlog.Record) bool {
	window := b.views.Settings.Get(dedupe.TopicOf(receipt.Queue), settings.DedupeWindowMs)
	since := dedupe.Since(receipt)
	return window > 0 && b.clock.ExpiryFor(since) < since.Add(window.Duration())
}

// newest visits the last live record with a key in an internal topic, if there is one. It reads the
// log under the append lock, but only for a key that has been used before.
func (b *Batch) newest(topic commitlog.QueueName, key []byte, visit func(*commitlog.Record)) error {
	var buf [4]indexfile.Hit
	q := indexfile.Query{Queue: topic, Key: key, Below: consumequeue.Unbounded}
	for {
		hits, err := b.views.Keys.Find(&q, buf[:0])
		if err != nil {
			return err
		}
		if len(hits) == 0 {
			return nil
		}
		for _, hit := range hits {
			found, err := b.confirm(topic, key, hit.Position, visit)
			if err != nil {
				return err
			}
			if found {
				return nil
			}
			q.Below = hit.Position
		}
	}
}

// confirm reads a candidate that the index has returned, and visits it if it is alive and has the topic and the key.
func (b *Batch) confirm(
	topic commitlog.QueueName, key []byte, p commitlog.Position, visit func(*commitlog.Record),
) (found bool, err error) {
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
		if err != nil {
			return err
		}
		if !dead {
			found = true
			visit(&r)
		}
		return nil
	})
	if errors.Is(err, commitlog.ErrGone) {
		return false, nil
	}
	return found, err
}
