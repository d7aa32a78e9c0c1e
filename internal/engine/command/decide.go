package command

import (
	"errors"
	"fmt"
	"time"
	"weak"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// keptRecords is the longest command or batch whose memory is kept for the next. A longer one is large.
const keptRecords = 4096

// A Store is what a command is decided against.
type Store struct {
	Views   *viewset.Set
	Log     *commitlog.Log
	Applied commitlog.Position // the views cover the log at least up to here
	Changes *Changes
}

// A Batch is the records and the receipts that a command results in, or those of several Joinable commands, one after
// another. The engine reuses one for all commands, under the append lock.
type Batch struct {
	Records  []commitlog.Record // none if the command changes nothing
	Receipts []dedupe.Receipt   // one for each message
	Skips    bool               // a message leaves a gap in its queue's offsets

	Store
	rehearsal *Rehearsal // may be nil
	rehearses bool       // the batch is the rehearsal's own
	commands  int        // how many it has begun to decide
	now       commitlog.Stamp
	clock     Clock
	digest    dedupe.Key // that is being looked up
	format1   bool       // a leader of that format has ordered the command, and other nodes may have decided it by its rules
	owed      bool       // the messages were accepted earlier, so nothing about them may refuse the command

	large *largeMemory // nil unless the command is large
	spare weak.Pointer[largeMemory]

	// The rest is what the batch has done so far, which the views do not know yet. The next offsets of its queues are
	// in a small hash table, so that most batches need no map.
	recent  [view.RecentSlots]queueEnd
	filled  uint32                                   // a bit for each slot of recent that this batch has filled
	next    map[commitlog.QueueName]commitlog.Offset // of the queues that another has pushed out of recent
	keyed   map[dedupe.Key]keyUse                    // of the messages with dedupe keys
	moved   map[cursors.ID]cursorState
	joined  map[commitlog.QueueName][]cursors.ID     // the cursors that it has made
	dropped map[commitlog.QueueName]commitlog.Offset // the starts of the queues that it has deleted
	// latest has the index of each key's last message among the first so many records. Only a condition fills it.
	latest      map[queueKey]int
	latestAmong int
	rescheduled map[commitlog.QueueName]int // the command that has last given notice of a change to the queue's schedule
}

// A queueEnd is a queue's next offset.
type queueEnd struct {
	queue commitlog.QueueName
	next  commitlog.Offset
}

// Decide adds the outcome of a command to the batch, or returns why the command is refused, after which the batch
// takes no other. The error is a *NotLoaded if it needs a queue that is not resident. The caller holds the append
// lock, so that nothing is applied to the views meanwhile.
func (b *Batch) Decide(s Store, c *Command, clock Clock, rehearsal *Rehearsal) error {
	now := clock.Now
	first := len(b.Records)
	b.Store = s
	b.rehearsal = rehearsal
	b.commands++
	b.now = now
	b.clock = clock
	b.owed = c.AlreadyAccepted()
	b.format1 = c.Order != nil && c.Order.Format1
	if len(c.Records) > keptRecords && first == 0 {
		b.reserve(c)
	}
	var err error
	switch {
	case c.Settings != nil && *c.Settings != s.Views.Settings.Changed():
		err = ErrOutdated
	case c.Txn != nil:
		err = b.decideTxn(c)
	case len(c.Resolves) > 0:
		err = b.resolve(c)
	case !c.Key.IsZero():
		err = b.decideKeyedCommand(c)
	default:
		err = b.addAll(c)
	}
	stored := now.Time()
	for i := first; i < len(b.Records); i++ {
		r := &b.Records[i]
		r.StoredAt = now
		if !r.OwnTime {
			r.Time = stored
		}
	}
	return err
}

// overridesTime reports whether a message for a queue has a time of its own that its topic does not keep.
func (b *Batch) overridesTime(r *commitlog.Record, queue commitlog.QueueName) bool {
	return r.OwnTime && b.Views.Settings.For(queue, settings.MessageTimestampType) == settings.LogAppendTime
}

// Reset forgets the batch, and with it the caller's bytes.
func (b *Batch) Reset() {
	if b.large != nil {
		*b = Batch{spare: weak.Make(b.large)}
		return
	}
	if max(len(b.Records), len(b.Receipts)) > keptRecords {
		*b = Batch{}
		return
	}
	if len(b.next)+len(b.keyed)+len(b.moved)+len(b.dropped)+b.latestAmong+len(b.rescheduled) > 0 {
		clear(b.latest)
		b.latestAmong = 0
		clear(b.rescheduled)
		clear(b.next)
		clear(b.keyed)
		clear(b.moved)
		clear(b.joined)
		clear(b.dropped)
	}
	clear(b.Records)
	b.Records = b.Records[:0]
	b.Receipts = b.Receipts[:0]
	b.Skips = false
	b.filled = 0
	b.Store = Store{}
	b.rehearsal = nil
}

// addAll decides each of a command's records, in order.
func (b *Batch) addAll(c *Command) error {
	guarded := false
	for i := range c.Records {
		r := &c.Records[i]
		var err error
		switch r.Kind {
		case commitlog.KindMessage:
			err = b.message(r, c.optionsOf(i))
		case commitlog.KindCursor:
			guarded = guarded || len(r.Envelope) > 0
			err = b.move(r, c.optionsOf(i))
		case commitlog.KindSettings:
			err = b.configure(c, r)
		default:
			err = b.amend(r)
		}
		if err != nil && !b.rehearses { // The real decision may get further than its rehearsal.
			return err
		}
		if b.rehearses && b.large != nil { // Nobody reads a rehearsal's records.
			b.Records = b.Records[:0]
		}
	}
	if guarded { // Only a group's own commit has both a guard and messages.
		return b.flagDeadLetterTopics(c)
	}
	return nil
}

// nextOf returns a queue's next offset, counting the records that the batch has added so far.
func (b *Batch) nextOf(queue commitlog.QueueName) (commitlog.Offset, error) {
	slot := view.RecentSlot(string(queue))
	if b.filled&(1<<slot) == 0 {
		return b.assign(queue)
	}
	if end := &b.recent[slot]; end.queue == queue {
		return end.next, nil
	}
	if next, added := b.next[queue]; added {
		return next, nil
	}
	return b.assign(queue)
}

// assign returns a queue's next offset before the batch.
func (b *Batch) assign(queue commitlog.QueueName) (commitlog.Offset, error) {
	if b.rehearses {
		// Only the holder of the append lock may ask for the offset, so a rehearsal takes all conditions on it as met.
		return 0, b.Views.LoadQueue(queue)
	}
	next, err := b.Views.Assign(queue)
	if errors.Is(err, view.ErrNotResident) {
		return 0, &NotLoaded{queue}
	}
	return next, err
}

// setNext sets a queue's next offset for the rest of the batch.
func (b *Batch) setNext(queue commitlog.QueueName, next commitlog.Offset) {
	slot := view.RecentSlot(string(queue))
	end := &b.recent[slot]
	if b.filled&(1<<slot) != 0 && end.queue != queue {
		put(&b.next, end.queue, end.next)
	}
	end.queue = queue
	end.next = next
	b.filled |= 1 << slot
}

// enqueue adds a record at the end of its queue, and returns it as added.
func (b *Batch) enqueue(r *commitlog.Record) (*commitlog.Record, error) {
	offset, err := b.nextOf(r.Queue)
	if err != nil {
		return nil, err
	}
	if offset == commitlog.EndOffset {
		return nil, fmt.Errorf("%w: the queue has used up its offsets", errs.TooLarge)
	}
	b.setNext(r.Queue, offset+1)
	b.Records = append(b.Records, *r)
	added := &b.Records[len(b.Records)-1]
	added.Offset = offset
	return added, nil
}

// put sets a key in a map, which it makes if it is nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// message decides one message, and adds its receipt.
func (b *Batch) message(r *commitlog.Record, t *WriteOptions) (err error) {
	if t.Key.IsZero() {
		err = b.assignOffset(r, t)
	} else {
		err = b.decideKeyedMessage(r, t)
	}
	if err != nil || !t.Scheduled && !t.Dies {
		return err
	}
	receipt := b.Receipts[len(b.Receipts)-1]
	if receipt.Duplicate {
		return nil
	}
	if t.Dies {
		return b.killOwn(receipt)
	}
	return b.noteReschedule(r.Queue)
}

// MaxOverdue is how long before its append a message's expiry time may lie. An earlier one is raised, since the view of
// expiries would go through all that has expired since then again. The margin is for readers whose clocks are behind.
const MaxOverdue = 10 * time.Second

// assignOffset gives a message its offset and the time that its topic calls for, or else schedules it.
func (b *Batch) assignOffset(r *commitlog.Record, t *WriteOptions) error {
	queue := r.Queue
	if !t.Scheduled && !t.Skips {
		if err := b.skipReserved(queue); err != nil {
			return err
		}
	}
	if err := b.check(r, t); err != nil {
		return err
	}
	if t.Scheduled {
		stored := *r
		stored.Kind = commitlog.KindScheduled
		stored.Queue = pending.Scheduled
		stored.Envelope = pending.Envelope{Due: t.Due, Queue: queue}.Encode()
		r = &stored
	}
	added, err := b.enqueue(r)
	if err != nil {
		return err
	}
	added.KeyIsDedupeKey = false // Whatever the record is a copy of, only its own options count.
	if added.Expires != 0 {
		added.Expires = max(added.Expires, b.clock.Expiry.Add(-MaxOverdue))
	}
	if b.overridesTime(added, queue) {
		added.OwnTime = false
	}
	receipt := dedupe.Receipt{Queue: queue, Offset: added.Offset, StoredAt: b.now, Scheduled: t.Scheduled}
	b.Receipts = append(b.Receipts, receipt)
	return nil
}

// check refuses a message that its topic cannot take, or whose condition does not hold.
func (b *Batch) check(r *commitlog.Record, t *WriteOptions) error {
	if r.Key == nil && !b.owed && b.Views.Settings.Compacts(r.Queue) {
		return errs.Invalidf("topic %q is compacted, so each of its messages needs a key", r.Queue.Topic())
	}
	if t.OnKey != AnyKey {
		if err := b.checkKey(r, t); err != nil {
			return err
		}
	}
	if !t.Expects || b.rehearses {
		return nil
	}
	next, err := b.nextOf(r.Queue)
	if err != nil {
		return err
	}
	if t.Skips && next < t.Expect {
		b.Skips = true
		b.setNext(r.Queue, t.Expect)
		return nil
	}
	if next != t.Expect {
		return fmt.Errorf("%w: the next offset of %s is %d, not %d", errs.Conflict, describe(r.Queue), next, t.Expect)
	}
	return nil
}

func describe(name commitlog.QueueName) string {
	topic, queue := name.Split()
	return fmt.Sprintf("queue %q in topic %q", queue, topic)
}

// kill adds the marks that kill some ranges of a queue's offsets.
func (b *Batch) kill(queue commitlog.QueueName, ranges compaction.Ranges) error {
	for _, mark := range ranges.Marks(commitlog.KindDead, queue) {
		if err := b.addMark(mark); err != nil {
			return err
		}
	}
	return nil
}

// addMark adds a mark, unless it would change nothing. A queue's last message is the log's only evidence of its next
// offset, so a mark that kills that message is followed by a stub, which states the offset.
func (b *Batch) addMark(r commitlog.Record) error {
	next, err := b.nextOf(r.Queue)
	if err != nil {
		return err
	}
	var killsTo commitlog.Offset
	switch r.Kind {
	case commitlog.KindStub:
		if r.Offset <= next {
			return nil
		}
		b.setNext(r.Queue, r.Offset)
	case commitlog.KindDead:
		for dead := range compaction.Listed(r.Body) {
			killsTo = dead.To
		}
		if late, err := b.isLate(r.Queue, killsTo); late || err != nil {
			return err
		}
	case commitlog.KindCompacted, commitlog.KindRestamp:
		if late, err := b.isLate(r.Queue, r.Offset); late || err != nil {
			return err
		}
	case commitlog.KindTrim, commitlog.KindDrop:
		state, err := b.Views.Marks.State(r.Queue)
		if err != nil {
			return err
		}
		done := state.Start
		r.Offset = min(r.Offset, next)
		if r.Kind == commitlog.KindDrop {
			done = state.Dropped
			r.Offset = next
			put(&b.dropped, r.Queue, next)
		}
		if r.Offset <= done {
			return nil
		}
		if r.Offset > state.Start {
			killsTo = r.Offset
		}
	}
	b.Records = append(b.Records, r)
	if killsTo > 0 && killsTo == next {
		b.Records = append(b.Records, commitlog.Record{Kind: commitlog.KindStub, Queue: r.Queue, Offset: next})
	}
	return nil
}

// isLate reports whether a mark that reaches up to an offset comes after its queue's deletion. It would say nothing
// new, and could bring back a name that has been erased.
func (b *Batch) isLate(queue commitlog.QueueName, reach commitlog.Offset) (bool, error) {
	if b.format1 {
		return false, nil
	}
	state, err := b.Views.Marks.State(queue)
	return reach <= state.Dropped && state.Dropped > 0, err
}
