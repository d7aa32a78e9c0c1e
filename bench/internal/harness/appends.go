package harness

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	batchLength = 100
	// ClockStride is how many appends go between readings of the clock.
	ClockStride = 256
)

// An AppendPlan is a way to put a dataset into a store.
type AppendPlan struct {
	Durability Durability
	Writers    int
	Batch      int // messages in each append of one writer, or 0 for single appends
}

// LoadPlan fills a store whose appends are not what is measured.
var LoadPlan = AppendPlan{Durability: Async, Writers: 1, Batch: batchLength}

// Write appends all of a dataset, notes each message's offset, and syncs.
func (p AppendPlan) Write(s Store, d *Dataset, offsets []int64) error {
	_, err := p.writeWithin(s, d, offsets, Unlimited)
	return err
}

// writeWithin appends as many of the first messages as the budget allows, notes their offsets, and syncs.
func (p AppendPlan) writeWithin(s Store, d *Dataset, offsets []int64, b Budget) (written int, err error) {
	switch {
	case p.Batch > 0:
		written, err = appendBatches(s, d, offsets, p.Batch, b)
	case p.Writers == 1:
		written, err = appendSingly(s, d, offsets, b)
	default:
		written, err = appendConcurrently(s, d, offsets, p.Writers, b)
	}
	if err != nil {
		return 0, fmt.Errorf("append: %w", err)
	}
	if err := s.Sync(); err != nil {
		return 0, fmt.Errorf("sync: %w", err)
	}
	return written, nil
}

// Verify checks the offsets that Write noted, and audits the store.
func (p AppendPlan) Verify(s Store, d *Dataset, offsets []int64) (*Ledger, error) {
	return p.VerifyWithin(s, d, offsets, Unlimited)
}

// VerifyWithin checks the offsets that Write noted, and audits the store until the budget runs out.
func (p AppendPlan) VerifyWithin(s Store, d *Dataset, offsets []int64, b Budget) (*Ledger, error) {
	l, err := newLedger(d, offsets)
	if err != nil {
		return nil, err
	}
	if p.Writers == 1 {
		if err := l.checkOrder(); err != nil {
			return nil, err
		}
	}
	return l, auditWithin(s, l, b)
}

func appendSingly(s Store, d *Dataset, offsets []int64, b Budget) (int, error) {
	stride := max(1, ClockStride*BodyBytes/d.BodyLength())
	return b.run(len(offsets), stride, func(first, end int) (err error) {
		for i := first; i < end; i++ {
			offsets[i], err = s.Append(d.Message(i))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func appendBatches(s Store, d *Dataset, offsets []int64, length int, b Budget) (int, error) {
	batch := make([]Message, min(length, len(offsets)))
	return b.run(len(offsets), length, func(first, end int) error {
		for i := range end - first {
			batch[i] = d.Message(first + i)
		}
		return s.AppendBatch(batch[:end-first], offsets[first:end])
	})
}

// appendConcurrently has each writer take the next message, so that all stay busy to the end. A
// message that is taken is appended, so those written are always the first.
func appendConcurrently(s Store, d *Dataset, offsets []int64, writers int, b Budget) (int, error) {
	var taken atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, writers)
	start := time.Now()
	for w := range writers {
		group.Go(func() {
			for {
				i := int(taken.Add(1) - 1)
				if i >= len(offsets) {
					return
				}
				offset, err := s.Append(d.Message(i))
				if err != nil {
					errs[w] = err
					return
				}
				offsets[i] = offset
				if b.exceeded(start) {
					return
				}
			}
		})
	}
	group.Wait()
	return min(int(taken.Load()), len(offsets)), errors.Join(errs...)
}
