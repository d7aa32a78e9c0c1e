package engine

import (
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/cleaner"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/settings"
	"github.com/braidlog/braid/internal/viewset"
)

// keptRecords is the longest batch whose memory is kept for the next.
const keptRecords = 4096

// A batch is the records that a command comes to. One is reused for all, under the append lock.
type batch struct {
	records []commitlog.Record
	next    map[commitlog.QueueName]commitlog.Offset // of the queues that it has added to so far
}

// decide turns a command into records, which are none if it would change nothing. The outcome
// depends on the command, the clock's reading and what the log says so far, and on nothing physical,
// so replicas would come to the same.
func (b *batch) decide(views *viewset.Set, c *command, now commitlog.Stamp) (err error) {
	if c.settings != cleaner.AnySettings && c.settings != views.Settings.Changed() {
		return cleaner.ErrOutdated
	}
	for i := 0; i < len(c.records) && err == nil; i++ {
		switch r := &c.records[i]; r.Kind {
		case commitlog.KindMessage:
			b.records = append(b.records, *r)
			r = &b.records[len(b.records)-1]
			err = b.place(views, r, i < len(c.records)-1)
			c.receipts[i] = Receipt{Offset: r.Offset, StoredAt: now}
		case commitlog.KindSettings:
			if views.Settings.Changes(r) {
				b.records = append(b.records, *r)
			}
		default:
			err = b.mark(views, *r)
		}
	}
	stored := now.Time()
	for i := range b.records {
		r := &b.records[i]
		if r.StoredAt = now; !r.OwnTime {
			r.Time = stored
		}
	}
	return err
}

// mark adds a mark. If that kills the queue's last message, which is the log's only evidence of the
// next offset, a stub takes over.
func (b *batch) mark(views *viewset.Set, r commitlog.Record) error {
	next, err := views.Queues.Assign(r.Queue)
	if err != nil {
		return err
	}
	var killsTo commitlog.Offset
	switch r.Kind {
	case commitlog.KindDead:
		for dead := range compaction.Listed(r.Body) {
			killsTo = dead.To
		}
	case commitlog.KindTrim, commitlog.KindDrop:
		state, err := views.Marks.State(r.Queue)
		done := state.Start
		if r.Offset = min(r.Offset, next); r.Kind == commitlog.KindDrop {
			r.Offset, done = next, state.Dropped
		}
		if err != nil || r.Offset <= done {
			return err
		}
		if r.Offset > state.Start {
			killsTo = r.Offset
		}
	}
	if b.records = append(b.records, r); killsTo > 0 && killsTo == next {
		b.records = append(b.records, commitlog.Record{Kind: commitlog.KindStub, Queue: r.Queue, Offset: next})
	}
	return nil
}

// place gives a message its offset, and the time that its topic calls for.
func (b *batch) place(views *viewset.Set, r *commitlog.Record, moreFollow bool) (err error) {
	if r.Key == nil && views.Settings.Get(r.Queue.Topic(), settings.CleanupPolicy) != settings.Delete {
		return errs.Invalidf("topic %q is compacted, so each of its messages needs a key", r.Queue.Topic())
	}
	var again bool
	if r.Offset, again = b.next[r.Queue]; !again {
		if r.Offset, err = views.Queues.Assign(r.Queue); err != nil {
			return err
		}
	}
	if r.Offset == commitlog.EndOffset {
		return fmt.Errorf("%w: the queue has used up its offsets", errs.TooLarge)
	}
	if moreFollow {
		if b.next == nil {
			b.next = map[commitlog.QueueName]commitlog.Offset{}
		}
		b.next[r.Queue] = r.Offset + 1
	}
	if r.OwnTime && views.Settings.Get(r.Queue.Topic(), settings.MessageTimestampType) == settings.LogAppendTime {
		r.OwnTime = false
	}
	return nil
}

// reset forgets the batch, and with it the caller's bytes.
func (b *batch) reset() {
	if len(b.records) > keptRecords {
		*b = batch{}
		return
	}
	if len(b.next) > 0 {
		clear(b.next)
	}
	clear(b.records)
	b.records = b.records[:0]
}
