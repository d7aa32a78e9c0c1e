package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

// A trial is one contender's part in a row.
type trial struct {
	contender contender
	dir       string
	data      *dataset
	steady    time.Duration // of a row that runs for a fixed time
	settle    time.Duration // for which a store must stay unchanged
	idle      time.Duration // for which an idle store is measured
	budget    budget        // for each part of a turn
	ledger    *ledger       // set by load
	profiler  *profiler     // nil unless the timed parts are profiled
}

// withStore has the store open for as long as fn runs. Only one store is ever open, so none does
// its background work in another's time.
func (t *trial) withStore(d durability, fn func(store) error) error {
	return t.withConfig(t.configFor(appendPlan{durability: d}), fn)
}

// withLoaded is withStore for reading what load left.
func (t *trial) withLoaded(fn func(store) error) error {
	c := t.configFor(appendPlan{})
	c.onlyReads = true
	return t.withConfig(c, fn)
}

func (t *trial) withConfig(c storeConfig, fn func(store) error) error {
	s, err := t.contender.open(c)
	if err != nil {
		return err
	}
	return using(s, fn)
}

func (t *trial) configFor(p appendPlan) storeConfig {
	return storeConfig{
		dir: t.dir, queues: t.data.names, durability: p.durability,
		shape: t.data.shape, concurrent: p.writers > 1, batched: p.batch > 0,
	}
}

// withBraid is withStore for a study that needs Braid's own API.
func (t *trial) withBraid(opts braid.Options, fn func(*braid.Store) error) error {
	db, err := braid.Open(t.dir, opts)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	err = fn(db)
	return errors.Join(err, db.Close())
}

// load leaves the dataset in a settled, closed store.
func (t *trial) load() error {
	plan := loadPlan
	plan.batch = max(plan.batch, t.contender.loadBatch)
	return t.withConfig(t.configFor(plan), func(s store) (err error) {
		offsets := make([]int64, t.data.messages())
		if err := plan.write(s, t.data, offsets); err != nil {
			return err
		}
		if err := s.settle(); err != nil {
			return fmt.Errorf("settle: %w", err)
		}
		t.ledger, err = plan.verifyWithin(s, t.data, offsets, t.budget)
		return err
	})
}

// part is a trial of other data, in a numbered directory inside this one's.
func (t *trial) part(number int, data *dataset) *trial {
	p := *t
	p.dir, p.data = filepath.Join(t.dir, strconv.Itoa(number)), data
	return &p
}
