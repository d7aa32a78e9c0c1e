package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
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

// A keyUse is the message of a batch that has a dedupe key.
type keyUse struct {
	receipt dedupe.Receipt
	command int // which of the batch's it belongs to
}

// errSameKey refuses a command whose dedupe key an earlier one in the Batch has used. Whether it is a duplicate
// depends on the window, so it is decided again once that one has been applied.
var errSameKey = errors.New("an earlier command of the group has the same dedupe key")

// decideKeyedMessage decides a message that has a dedupe key. If the key has been used in this batch or within its
// window, it adds no record and repeats the first receipt. The expected offset of such a duplicate is not checked.
func (b *Batch) decideKeyedMessage(r *commitlog.Record, t *WriteOptions) error {
	if first, again := b.keyed[t.Key]; again {
		if first.command != b.commands {
			return errSameKey
		}
		first.receipt.Duplicate = true
		b.Receipts = append(b.Receipts, first.receipt)
		return nil
	}
	last, err := b.lastUse(r, t)
	if err != nil {
		return err
	}
	if last.found && !last.ended && b.withinWindow(last.topic, last.since) {
		b.Receipts = append(b.Receipts, last.receipt)
		return nil
	}
	// An expired receipt that an erasure has moved out of its topic's queue could outlast the new one.
	if err := b.kill(dedupe.Queues, last.moved); err != nil {
		return err
	}
	if err := b.assignOffset(r, t); err != nil {
		return err
	}
	receipt := b.Receipts[len(b.Receipts)-1]
	if !b.rehearses {
		put(&b.keyed, t.Key, keyUse{receipt, b.commands})
	}
	if !t.Scheduled && t.KeyText != "" {
		if t.KeyText == string(r.Key) && !t.Dies && b.outlastsWindow(r) {
			b.Records[len(b.Records)-1].KeyIsDedupeKey = true
			b.noteChange(b.Changes.ofKey(t.Key))
			return nil
		}
		receipt.Queue = "" // The digest covers it.
	}
	record := commitlog.Record{Kind: commitlog.KindReceipt, Queue: dedupe.QueueFor(r.Queue.Topic())}
	return b.addReceipts(&record, t.Key, []dedupe.Receipt{receipt})
}

// outlastsWindow reports whether a message that joins its queue now can be expected to outlive its dedupe key. If it
// cannot, its receipt is cheaper to write at once than when the message dies.
func (b *Batch) outlastsWindow(m *commitlog.Record) bool {
	s, queue := b.Views.Settings, m.Queue
	window := s.For(queue, settings.DedupeWindowMs)
	if m.Expires != 0 && m.Expires < b.now.Add(window.Duration()) {
		return false
	}
	if window == 0 || s.Get("", settings.StoreMaxBytes) > 0 && s.Get("", settings.StoreFullPolicy) == settings.DropOldest {
		return false
	}
	if s.For(queue, settings.CleanupPolicy) == settings.Compact {
		return true
	}
	retention := s.For(queue, settings.RetentionMs)
	keptLongEnough := retention == settings.Unlimited || retention >= window
	return keptLongEnough && s.For(queue, settings.RetentionBytes) == settings.Unlimited
}

// A trace is what the store has of the last use of a message's dedupe key, whether or not that is within its window.
type trace struct {
	found   bool
	ended   bool           // by a horizon
	receipt dedupe.Receipt // as a duplicate
	since   commitlog.Stamp
	topic   string            // whose window counts
	moved   compaction.Ranges // the offset of the key's receipt, if an erasure has moved that to the store's own queue
}

// lastUse looks for a message's dedupe key among the receipts and among the messages that stand for their own. If it
// finds both, the later one counts, unless that has ended.
func (b *Batch) lastUse(r *commitlog.Record, t *WriteOptions) (last trace, err error) {
	if b.knownUnused(t.Key) {
		return last, nil
	}
	err = b.newestReceipts(t.Key, func(found *commitlog.Record, ended bool) {
		var buf [1]dedupe.Receipt
		if receipts := dedupe.AppendReceipts(buf[:0], found); len(receipts) > 0 {
			last = trace{found: true, receipt: receipts[0], since: dedupe.Since(found), topic: dedupe.TopicOf(found.Queue)}
			last.ended = ended
		}
		if found.OwnTime && found.Queue == dedupe.Queues {
			last.moved = compaction.Ranges{{From: found.Offset, To: found.Offset + 1}}
		}
	})
	if err != nil {
		return last, err
	}
	err = b.newestStandIn(r.Queue, keyTextOf(r, t), func(m *commitlog.Record) {
		if !last.found || last.ended || m.StoredAt > last.since {
			last.found = true
			last.ended = false
			last.receipt = dedupe.Receipt{Offset: m.Offset, StoredAt: m.StoredAt, Duplicate: true}
			last.since = m.StoredAt
			last.topic = r.Queue.Topic()
		}
	})
	if err == nil && !last.found && b.rehearses {
		put(&b.rehearsal.unused, t.Key, true)
	}
	// The receipt may lack its names, but the key is a digest of them.
	last.receipt.Queue = r.Queue
	last.receipt.Deleted = false
	last.receipt.Topic = 0
	return last, err
}

// newestStandIn visits the last live message with a key that stands for its own receipt, unless a horizon covers it.
func (b *Batch) newestStandIn(queue commitlog.QueueName, key []byte, visit func(*commitlog.Record)) error {
	return b.newest(indexfile.Query{Queue: queue, Key: key, DedupeKeysOnly: true}, func(m *commitlog.Record) error {
		horizons := Horizons{Views: b.Views, Topic: queue.Topic()}
		ended, err := horizons.Cover(m)
		if err == nil && !ended {
			visit(m)
		}
		return err
	})
}

// keyTextOf returns a message's dedupe key as it was given. Format 1 kept only the digest in prepared records and Raft
// entries, so for those it has the text only if that is the message's key.
func keyTextOf(r *commitlog.Record, t *WriteOptions) []byte {
	switch {
	case t.KeyText == "" && dedupe.InQueue(r.Queue, string(r.Key)) != t.Key:
		return nil
	case t.KeyText == "", t.KeyText == string(r.Key):
		return r.Key
	}
	return []byte(t.KeyText)
}

// addReceipts gives a record its key and its receipts, and adds it.
func (b *Batch) addReceipts(r *commitlog.Record, key dedupe.Key, receipts []dedupe.Receipt) error {
	r.Key = key[:]
	r.Body = dedupe.Body(receipts, b.now)
	if len(r.Body) > limits.MessageBytes {
		return errManyQueues
	}
	return b.enqueueReceipts(r)
}

// enqueueReceipts adds a record of receipts that has its key.
func (b *Batch) enqueueReceipts(r *commitlog.Record) error {
	if !b.rehearses {
		b.Changes.HasReceipts.Store(true)
	}
	var key dedupe.Key
	copy(key[:], r.Key)
	b.noteChange(b.Changes.ofKey(key))
	_, err := b.enqueue(r)
	return err
}

var errManyQueues = fmt.Errorf("%w: the batch changes queue so often that its receipts would pass %d bytes",
	errs.TooLarge, limits.MessageBytes)

// findReceipts visits the record of receipts that has a key and is within its window, and returns its kind. It returns
// zero if there is none. The cleaner ends a window for good by a mark, so the answer never depends on what has been
// reclaimed.
func (b *Batch) findReceipts(key dedupe.Key, visit func(*commitlog.Record)) (kind commitlog.Kind, err error) {
	err = b.newestReceipts(key, func(r *commitlog.Record, ended bool) {
		if !ended && b.withinWindow(dedupe.TopicOf(r.Queue), dedupe.Since(r)) {
			kind = r.Kind
			visit(r)
		}
	})
	return kind, err
}

func (b *Batch) withinWindow(topic string, since commitlog.Stamp) bool {
	return WithinWindow(b.Views.Settings, b.clock, topic, since)
}

// WithinWindow reports whether a dedupe key that was used at some time is younger than a topic's dedupe.window.ms.
func WithinWindow(s *settings.View, clock Clock, topic string, since commitlog.Stamp) bool {
	window := s.Get(topic, settings.DedupeWindowMs)
	return window > 0 && clock.ExpiryFor(since) < since.Add(window.Duration())
}

// newestReceipts visits the last live record of receipts with a key, if there is one, and says whether a horizon has
// ended that key.
func (b *Batch) newestReceipts(key dedupe.Key, visit func(r *commitlog.Record, ended bool)) error {
	if !b.Changes.HasReceipts.Load() {
		return nil
	}
	b.digest = key // A slice of the argument would put that on the heap.
	return b.newest(indexfile.Query{Queue: dedupe.Queues, Key: b.digest[:]}, func(r *commitlog.Record) error {
		horizons := Horizons{Views: b.Views, Topic: dedupe.TopicOf(r.Queue)}
		ended, err := horizons.Cover(r)
		if err == nil {
			visit(r, ended)
		}
		return err
	})
}
