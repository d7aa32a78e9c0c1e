package braid

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/limits"
)

// A Batch is messages for any number of queues that [Store.Write] stores all together or not at
// all. It holds up to 64 MiB in up to 1,048,576 messages. The zero value is an empty batch. A Batch
// is for one goroutine at a time.
type Batch struct {
	records []commitlog.Record
	size    int
	arena   arena
	err     error
}

// Append adds a copy of a message. If it refuses the message, it returns why, and so does Write
// until Reset: a batch is never stored with a part missing.
func (b *Batch) Append(topic, queue string, m Message) error {
	err := b.add(topic, queue, &m)
	if b.err == nil {
		b.err = err
	}
	return err
}

func (b *Batch) add(topic, queue string, m *Message) error {
	name, err := limits.Queue(topic, queue)
	if err != nil {
		return err
	}
	r := m.record(name)
	size, err := limits.Message(&r)
	if err != nil {
		return err
	}
	if err := limits.Batch(b.size+size, len(b.records)+1); err != nil {
		return err
	}
	b.arena.keep(m)
	b.records, b.size = append(b.records, m.record(name)), b.size+size
	return nil
}

// Len returns the number of messages.
func (b *Batch) Len() int { return len(b.records) }

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	clear(b.records)
	b.records, b.size, b.err = b.records[:0], 0, nil
}

// Write stores a batch atomically: readers, and the store after any crash, have all of it or none.
// It returns a receipt for each message, in order, and leaves the batch as it is.
func (s *Store) Write(ctx context.Context, b *Batch) ([]Receipt, error) {
	if b == nil {
		return nil, errs.Invalidf("the batch is nil")
	}
	if b.err != nil {
		return nil, b.err
	}
	placed := make([]engine.Receipt, len(b.records))
	if err := s.engine.Write(ctx, b.records, placed); err != nil {
		return nil, err
	}
	receipts := make([]Receipt, len(placed))
	for i, r := range placed {
		receipts[i] = receiptOf(b.records[i].Queue, r)
	}
	return receipts, nil
}
