package engine

import (
	"fmt"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/settings"
)

// keptRecords is the longest batch whose memory is kept for the next.
const keptRecords = 4096

// A batch is the records that a command comes to. One is reused for all, under the append lock.
type batch struct {
	records []commitlog.Record
	next    map[commitlog.QueueName]commitlog.Offset // of the queues that it has added to so far
}

// decide turns a command into records. The outcome depends on the command, the clock's reading and
// what the log says so far, and on nothing physical, so replicas would come to the same.
func (b *batch) decide(vs *viewSet, command []commitlog.Record, now commitlog.Stamp, receipts []Receipt) error {
	b.records = append(b.records, command...)
	for i := range b.records {
		r := &b.records[i]
		r.StoredAt = now
		if r.Kind == commitlog.KindMessage {
			if err := b.place(vs, r, i < len(b.records)-1); err != nil {
				return err
			}
		}
		if !r.OwnTime {
			r.Time = now.Time()
		}
		receipts[i] = Receipt{Offset: r.Offset, StoredAt: now}
	}
	return nil
}

// place gives a message its offset, and the time that its topic calls for.
func (b *batch) place(vs *viewSet, r *commitlog.Record, moreFollow bool) (err error) {
	var again bool
	if r.Offset, again = b.next[r.Queue]; !again {
		if r.Offset, err = vs.queues.Assign(r.Queue); err != nil {
			return err
		}
	}
	if r.Offset == math.MaxInt64 {
		return fmt.Errorf("%w: the queue has used up its offsets", errs.TooLarge)
	}
	if moreFollow {
		if b.next == nil {
			b.next = map[commitlog.QueueName]commitlog.Offset{}
		}
		b.next[r.Queue] = r.Offset + 1
	}
	if r.OwnTime && vs.settings.Get(r.Queue.Topic(), settings.MessageTimestampType) == settings.LogAppendTime {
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
	if len(b.records) > 1 {
		clear(b.next)
	}
	clear(b.records)
	b.records = b.records[:0]
}
