package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

const batchLength = 100

// An appendPlan is a way to put a dataset into a store.
type appendPlan struct {
	durability durability
	writers    int
	batched    bool // for one writer
}

// loadPlan fills a store whose appends are not what is measured.
var loadPlan = appendPlan{durability: async, writers: 1, batched: true}

// write appends all of a dataset, notes each message's offset, and syncs.
func (p appendPlan) write(s store, d *dataset, offsets []int64) (err error) {
	switch {
	case p.batched:
		err = appendBatches(s, d, offsets)
	case p.writers == 1:
		err = appendSingly(s, d, offsets)
	default:
		err = appendConcurrently(s, d, offsets, p.writers)
	}
	if err != nil {
		return fmt.Errorf("append: %w", err)
	}
	if err := s.sync(); err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	return nil
}

// verify checks the offsets that write noted, and audits the store.
func (p appendPlan) verify(s store, d *dataset, offsets []int64) (*ledger, error) {
	l, err := newLedger(d, offsets)
	if err == nil && p.writers == 1 {
		err = l.checkOrder()
	}
	if err == nil {
		err = audit(s, l)
	}
	return l, err
}

func appendSingly(s store, d *dataset, offsets []int64) (err error) {
	for i := 0; i < len(offsets) && err == nil; i++ {
		offsets[i], err = s.append(d.message(i))
	}
	return err
}

func appendBatches(s store, d *dataset, offsets []int64) error {
	batch := make([]message, batchLength)
	for first := 0; first < len(offsets); first += batchLength {
		batch = batch[:min(batchLength, len(offsets)-first)]
		for i := range batch {
			batch[i] = d.message(first + i)
		}
		if err := s.appendBatch(batch, offsets[first:][:len(batch)]); err != nil {
			return err
		}
	}
	return nil
}

// appendConcurrently has each writer take the next message, so that all stay busy to the end.
func appendConcurrently(s store, d *dataset, offsets []int64, writers int) error {
	var taken atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, writers)
	for w := range writers {
		group.Go(func() {
			var err error
			for err == nil {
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
	return errors.Join(errs...)
}
