package harness

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

// A Trial is one contender's part in a row.
type Trial struct {
	Contender   Contender
	Dir         string
	Data        *Dataset
	Steady      time.Duration // of a row that runs for a fixed time
	QuietPeriod time.Duration // for which a store must stay unchanged
	Idle        time.Duration // for which an idle store is measured
	Budget      Budget        // for each part of a turn
	Ledger      *Ledger       // set by Load
	Profiler    *Profiler     // nil unless the timed parts are profiled
	TextPath    string        // of a row with a chat's messages; empty for the default text
	OldStore    string        // the directory of a store of format 1, or empty

	compacted bool
}

// WithStore has the store open for as long as fn runs. Only one store is ever open, so none does
// its background work in another's time.
func (t *Trial) WithStore(d Durability, fn func(Store) error) error {
	return t.withConfig(t.configFor(AppendPlan{Durability: d}), fn)
}

// withLoaded opens the store that Load left, for reading only, for as long as fn runs.
func (t *Trial) withLoaded(fn func(Store) error) error {
	c := t.configFor(AppendPlan{})
	c.OnlyReads = true
	return t.withConfig(c, fn)
}

func (t *Trial) withConfig(c StoreConfig, fn func(Store) error) error {
	s, err := t.Contender.Open(c)
	if err != nil {
		return err
	}
	return Using(s, fn)
}

func (t *Trial) configFor(p AppendPlan) StoreConfig {
	return StoreConfig{
		Dir: t.Dir, Queues: t.Data.Names, Durability: p.Durability,
		Shape: t.Data.Shape, Concurrent: p.Writers > 1, Batched: p.Batch > 0,
	}
}

// WithBraid has Braid open for as long as fn runs, for a study that needs its own API.
func (t *Trial) WithBraid(opts braid.Options, fn func(*braid.Store) error) error {
	db, err := braid.Open(t.Dir, opts)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	err = fn(db)
	return errors.Join(err, db.Close())
}

// Load leaves the dataset in a compacted, closed store.
func (t *Trial) Load() error {
	if err := t.LoadFresh(); err != nil {
		return err
	}
	return t.Compact()
}

// LoadFresh leaves the dataset in a closed store, as its appends have laid it out.
func (t *Trial) LoadFresh() error {
	plan := LoadPlan
	plan.Batch = max(plan.Batch, t.Contender.LoadBatch)
	c := t.configFor(plan)
	c.StaysFresh = true
	return t.withConfig(c, func(s Store) (err error) {
		offsets := make([]int64, t.Data.Messages())
		if err := plan.Write(s, t.Data, offsets); err != nil {
			return err
		}
		t.Ledger, err = plan.VerifyWithin(s, t.Data, offsets, t.Budget)
		return err
	})
}

// Compact compacts the store that LoadFresh has left, unless it has done so already.
func (t *Trial) Compact() error {
	if t.compacted {
		return nil
	}
	t.compacted = true
	return t.withConfig(t.configFor(LoadPlan), func(s Store) error {
		if err := s.Compact(); err != nil {
			return fmt.Errorf("compact: %w", err)
		}
		return auditWithin(s, t.Ledger, t.Budget)
	})
}

// Part is a trial of other data, in a numbered directory inside this one's.
func (t *Trial) Part(number int, data *Dataset) *Trial {
	p := *t
	p.Dir, p.Data = filepath.Join(t.Dir, strconv.Itoa(number)), data
	return &p
}
