package main

import (
	"errors"
	"slices"
	"testing"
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
	store
	lie lie
}

func (l liar) append(m message) (int64, error) {
	offset, err := l.store.append(m)
	switch l.lie {
	case repeatsOffset:
		return offset / 2, err
	case skipsOffset:
		return offset + 1, err
	}
	return offset, err
}

func (l liar) change(r record) record {
	if l.lie == changesBody && len(r.body) > 0 {
		r.body = slices.Clone(r.body)
		r.body[len(r.body)-1] ^= 1
	}
	return r
}

func (l liar) distort(visit func(record)) func(record) {
	return func(r record) {
		if l.lie != losesMessage || r.offset > 0 {
			visit(l.change(r))
		}
		if l.lie == addsMessage && r.offset == 0 {
			visit(r)
		}
	}
}

func (l liar) read(queue int, visit func(record)) error { return l.store.read(queue, l.distort(visit)) }
func (l liar) scan(queue int, visit func(record)) error { return l.store.scan(queue, l.distort(visit)) }

func (l liar) newest(queue int, page []record) ([]record, error) {
	page, err := l.store.newest(queue, page)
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

func (l liar) lookup(key []byte) (record, bool, error) {
	r, found, err := l.store.lookup(key)
	return l.change(r), found && l.lie != losesKeys || l.lie == inventsKeys, err
}

func (l liar) seek(queue int, unixNanos int64) (int64, bool, error) {
	offset, found, err := l.store.seek(queue, unixNanos)
	if l.lie == seeksLate {
		offset++
	}
	return offset, found, err
}

func TestRowsCatchWrongAnswers(t *testing.T) {
	for row, lies := range map[string][]lie{
		"append/async":              {repeatsOffset, skipsOffset, losesMessage, changesBody, losesKeys, inventsKeys, seeksLate},
		"append/batch-100":          {losesMessage, losesKeys, seeksLate},
		"append/durable-64-writers": {repeatsOffset, seeksLate},
		"read/owned":                {losesMessage, addsMessage, changesBody},
		"read/lent":                 {losesMessage, changesBody},
		"read/newest-20":            {shortensPage, reversesPage, changesBody},
		"read/newest-20-cold":       {shortensPage, changesBody},
		"append/async-4kib":         {changesBody},
		"read/key-lookup":           {losesKeys, changesBody},
		"read/time-seek":            {seeksLate},
		"disk/after-close":          {losesMessage},
	} {
		for _, told := range lies {
			t.Run(row+" "+string(told), func(t *testing.T) {
				t.Parallel()
				w := workloadNamed(t, row)
				if w.cold && !canDropPages {
					t.Skip("this system cannot drop pages")
				}
				// A preloaded store starts honest, so that it is the row's own check that catches it.
				honest := w.preloaded
				open := func(c storeConfig) (store, error) {
					s, err := openBraid(c)
					if honest || err != nil {
						honest = false
						return s, err
					}
					return liar{s, told}, nil
				}
				if _, err := tinyRunner(t, contender{name: "liar", open: open}).compare(w); !errors.Is(err, errWrong) {
					t.Errorf("got %v, want a wrong answer", err)
				}
			})
		}
	}
}

func TestTurnsCutShortAreMarkedAndStillChecked(t *testing.T) {
	for row, told := range map[string]lie{
		"append/async-1m-queues": losesKeys, "append/batch-100": changesBody, "append/durable-64-writers": seeksLate, "read/time-seek": seeksLate,
	} {
		for _, told := range []lie{"", told} {
			w := workloadNamed(t, row)
			r := tinyRunner(t, contender{name: "slow", bound: true, open: func(c storeConfig) (store, error) {
				s, err := openBraid(c)
				if w.preloaded && !c.onlyReads {
					return s, err
				}
				return liar{s, told}, err
			}})
			r.budget = auditShare // nanoseconds
			got, err := r.compare(w)
			if told == "" && (err != nil || !got.entries[0].partial) {
				t.Errorf("%s gave %+v, %v; want a partial turn", row, got.entries, err)
			}
			if told != "" && !errors.Is(err, errWrong) {
				t.Errorf("%s gave %v for a store that %s, want a wrong answer", row, err, told)
			}
		}
	}
}

func TestReopeningCatchesALostMessage(t *testing.T) {
	r := tinyRunner(t, contender{name: braidName, open: func(c storeConfig) (store, error) {
		s, err := openBraid(c)
		return liar{s, losesMessage}, err
	}})
	if _, err := r.compare(workloadNamed(t, "reopen/after-kill")); !errors.Is(err, errWrong) {
		t.Errorf("got %v, want a wrong answer", err)
	}
}
