package main

import (
	"errors"
	"fmt"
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
	ledger    *ledger       // set by load
	profiler  *profiler     // nil unless the timed parts are profiled
}

// withStore has the store open for as long as fn runs. Only one store is ever open, so none does
// its background work in another's time.
func (t *trial) withStore(d durability, fn func(store) error) error {
	s, err := t.contender.open(storeConfig{dir: t.dir, queues: t.data.names, durability: d})
	if err != nil {
		return err
	}
	return using(s, fn)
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
	return t.withStore(loadPlan.durability, func(s store) (err error) {
		offsets := make([]int64, t.data.messages())
		if err := loadPlan.write(s, t.data, offsets); err != nil {
			return err
		}
		if err := s.settle(); err != nil {
			return err
		}
		t.ledger, err = loadPlan.verify(s, t.data, offsets)
		return err
	})
}
