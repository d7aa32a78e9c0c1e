package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/stores"
)

type lie string

const (
	repeatsOffset lie = "gives out an offset twice"
	skipsOffset   lie = "starts its offsets at 1"
	losesMessage  lie = "loses a queue's first message"
	addsMessage   lie = "reads a message twice"
	changesBody   lie = "changes a bit of each body"
	shortensPage  lie = "returns a short page"
	reversesPage  lie = "returns a page backwards"
	losesKeys     lie = "keeps no key index"
	inventsKeys   lie = "finds any key"
	seeksLate     lie = "seeks one offset too far"
)

// A liar is a store with one fault.
type liar struct {
	harness.Store
	lie lie
}

func (l liar) Append(m harness.Message) (int64, error) {
	offset, err := l.Store.Append(m)
	switch l.lie {
	case repeatsOffset:
		return offset / 2, err
	case skipsOffset:
		return offset + 1, err
	}
	return offset, err
}

func (l liar) change(r harness.Record) harness.Record {
	if l.lie == changesBody && len(r.Body) > 0 {
		r.Body = slices.Clone(r.Body)
		r.Body[len(r.Body)-1] ^= 1
	}
	return r
}

func (l liar) distort(visit func(harness.Record)) func(harness.Record) {
	return func(r harness.Record) {
		if l.lie != losesMessage || r.Offset > 0 {
			visit(l.change(r))
		}
		if l.lie == addsMessage && r.Offset == 0 {
			visit(r)
		}
	}
}

func (l liar) Read(queue int, visit func(harness.Record)) error {
	return l.Store.Read(queue, l.distort(visit))
}
func (l liar) Scan(queue int, visit func(harness.Record)) error {
	return l.Store.Scan(queue, l.distort(visit))
}

func (l liar) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	page, err := l.Store.Newest(queue, page)
	for i := range page {
		page[i] = l.change(page[i])
	}
	switch l.lie {
	case shortensPage:
		page = page[:len(page)-1]
	case reversesPage:
		slices.Reverse(page)
	}
	return page, err
}

func (l liar) Lookup(key []byte) (harness.Record, bool, error) {
	r, found, err := l.Store.Lookup(key)
	return l.change(r), found && l.lie != losesKeys || l.lie == inventsKeys, err
}

func (l liar) Seek(queue int, unixNanos int64) (int64, bool, error) {
	offset, found, err := l.Store.Seek(queue, unixNanos)
	if l.lie == seeksLate {
		offset++
	}
	return offset, found, err
}

func TestRowsCatchWrongAnswers(t *testing.T) {
	for row, lies := range map[string][]lie{
		"append/async": {
			repeatsOffset, skipsOffset, losesMessage, changesBody, losesKeys, inventsKeys, seeksLate,
		},
		"append/batch-100":          {losesMessage, losesKeys, seeksLate},
		"append/durable-64-writers": {repeatsOffset, seeksLate},
		"read/owned":                {losesMessage, addsMessage, changesBody},
		"read/lent":                 {losesMessage, changesBody},
		"read/newest-20":            {shortensPage, reversesPage, changesBody},
		"read/newest-20-cold":       {shortensPage, changesBody},
		"append/async-4kib":         {changesBody},
		"read/key-lookup":           {losesKeys, changesBody},
		"read/time-seek":            {seeksLate},
		"read-fresh/newest-20":      {changesBody},
		"disk/after-close":          {losesMessage},
	} {
		for _, told := range lies {
			t.Run(row+" "+string(told), func(t *testing.T) {
				t.Parallel()
				w := workloadNamed(t, row)
				if w.Cold && !machine.CanDropPages {
					t.Skip("this system cannot drop pages")
				}
				// A preloaded store starts honest, so that it is the row's own check that catches it.
				open := func(c harness.StoreConfig) (harness.Store, error) {
					s, err := stores.OpenBraid(c)
					if w.Preloaded && !c.OnlyReads || err != nil {
						return s, err
					}
					return liar{s, told}, nil
				}
				_, err := tinyRunner(t, harness.Contender{Name: "liar", Open: open}).compare(w)
				if !errors.Is(err, harness.ErrWrong) {
					t.Errorf("got %v, want a wrong answer", err)
				}
			})
		}
	}
}

func TestTurnsCutShortAreMarkedAndStillChecked(t *testing.T) {
	for row, told := range map[string]lie{
		"append/async-1m-queues": losesKeys, "append/batch-100": changesBody, "append/durable-64-writers": seeksLate,
		"read/time-seek": seeksLate,
	} {
		for _, told := range []lie{"", told} {
			w := workloadNamed(t, row)
			r := tinyRunner(t, harness.Contender{Name: "slow", Bound: true,
				Open: func(c harness.StoreConfig) (harness.Store, error) {
					s, err := stores.OpenBraid(c)
					if w.Preloaded && !c.OnlyReads {
						return s, err
					}
					return liar{s, told}, err
				}})
			r.budget = harness.AuditShare // nanoseconds
			got, err := r.compare(w)
			if told == "" && (err != nil || !got.entries[0].partial) {
				t.Errorf("%s gave %+v, %v; want a partial turn", row, got.entries, err)
			}
			if told != "" && !errors.Is(err, harness.ErrWrong) {
				t.Errorf("%s gave %v for a store that %s, want a wrong answer", row, err, told)
			}
		}
	}
}

func TestReopeningCatchesALostMessageAndAWrongPage(t *testing.T) {
	for _, told := range []lie{losesMessage, shortensPage} {
		open := func(c harness.StoreConfig) (harness.Store, error) {
			s, err := stores.OpenBraid(c)
			return liar{s, told}, err
		}
		r := tinyRunner(t, harness.Contender{Name: stores.BraidName, Open: open})
		if _, err := r.compare(workloadNamed(t, "reopen/after-kill")); !errors.Is(err, harness.ErrWrong) {
			t.Errorf("a store that %s gives %v, want a wrong answer", told, err)
		}
	}
}

// A compactionCounter is a store that counts its compactions.
type compactionCounter struct {
	harness.Store
	count *int
}

func (c compactionCounter) Compact() error {
	*c.count++
	return c.Store.Compact()
}

func TestFreshRowsComeBeforeTheOneCompaction(t *testing.T) {
	compactions := 0
	r := tinyRunner(t, harness.Contender{Name: "a", Open: func(c harness.StoreConfig) (harness.Store, error) {
		s, err := stores.OpenBraid(c)
		return compactionCounter{s, &compactions}, err
	}})
	for _, w := range harness.Workloads {
		if !w.InOrder {
			continue
		}
		if _, err := r.compare(w); err != nil {
			t.Fatal(err)
		}
		if compactions > 1 || w.Fresh != (compactions == 0) {
			t.Errorf("%s ran after %d compactions", w.Name, compactions)
		}
	}
}
