package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const batchLength = 100

// An appendPlan is a way to put a dataset into a store.
type appendPlan struct {
	durability durability
	writers    int
	batch      int // messages in each append of one writer, or 0 for single appends
}

// loadPlan fills a store whose appends are not what is measured.
var loadPlan = appendPlan{durability: async, writers: 1, batch: batchLength}

// write appends all of a dataset, notes each message's offset, and syncs.
func (p appendPlan) write(s store, d *dataset, offsets []int64) error {
	_, err := p.writeWithin(s, d, offsets, unlimited)
	return err
}

// writeWithin is write for as many of the first messages as the budget allows.
func (p appendPlan) writeWithin(s store, d *dataset, offsets []int64, b budget) (written int, err error) {
	switch {
	case p.batch > 0:
		written, err = appendBatches(s, d, offsets, p.batch, b)
	case p.writers == 1:
		written, err = appendSingly(s, d, offsets, b)
	default:
		written, err = appendConcurrently(s, d, offsets, p.writers, b)
	}
	if err != nil {
		return 0, fmt.Errorf("append: %w", err)
	}
	if err := s.sync(); err != nil {
		return 0, fmt.Errorf("sync: %w", err)
	}
	return written, nil
}

// verify checks the offsets that write noted, and audits the store.
func (p appendPlan) verify(s store, d *dataset, offsets []int64) (*ledger, error) {
	return p.verifyWithin(s, d, offsets, unlimited)
}

func (p appendPlan) verifyWithin(s store, d *dataset, offsets []int64, b budget) (*ledger, error) {
	l, err := newLedger(d, offsets)
	if err == nil && p.writers == 1 {
		err = l.checkOrder()
	}
	if err == nil {
		err = auditWithin(s, l, b)
	}
	return l, err
}

func appendSingly(s store, d *dataset, offsets []int64, b budget) (int, error) {
	stride := max(1, clockStride*bodyBytes/d.bodyLength())
	return b.spend(len(offsets), stride, func(first, end int) (err error) {
		for i := first; i < end && err == nil; i++ {
			offsets[i], err = s.append(d.message(i))
		}
		return err
	})
}

func appendBatches(s store, d *dataset, offsets []int64, length int, b budget) (int, error) {
	batch := make([]message, min(length, len(offsets)))
	return b.spend(len(offsets), length, func(first, end int) error {
		for i := range end - first {
			batch[i] = d.message(first + i)
		}
		return s.appendBatch(batch[:end-first], offsets[first:end])
	})
}

// appendConcurrently has each writer take the next message, so that all stay busy to the end. A
// message that is taken is appended, so those written are always the first.
func appendConcurrently(s store, d *dataset, offsets []int64, writers int, b budget) (int, error) {
	var taken atomic.Int64
	var group sync.WaitGroup
	errs, start := make([]error, writers), time.Now()
	for w := range writers {
		group.Go(func() {
			var err error
			for more := true; more && err == nil; more = !b.spent(start) {
				i := int(taken.Add(1) - 1)
				if i >= len(offsets) {
					break
				}
				offsets[i], err = s.append(d.message(i))
			}
			errs[w] = err
		})
	}
	group.Wait()
	return min(int(taken.Load()), len(offsets)), errors.Join(errs...)
}
