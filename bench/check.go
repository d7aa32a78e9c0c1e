package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
)

// A target's rival is a contender's name, or one of these.
const (
	bestPeer = "the best peer"
	ceiling  = "a ceiling"
)

// A target is what Braid must reach in a row: so many times better than a rival, or at most a ceiling.
type target struct {
	row, rival string
	factor     float64
}

var targets = []target{
	{"append/async", stores.PebbleName, 6},
	{"append/async-10k-queues", stores.PebbleName, 6},
	{"append/async-1m-queues", stores.PebbleName, 2},
	{"append/batch-100", stores.PebbleName, 10},
	{"append/durable-1-writer", stores.BareSyncName, 0.85},
	{"append/durable-1-writer", bestPeer, 1},
	{"append/durable-64-writers", bestPeer, 2},
	{"read/owned", stores.PebbleName, 2.5},
	{"read/lent", stores.BoltName, 1},
	{"read/newest-20", stores.BoltName, 1},
	{"read/newest-20-cold", stores.BoltName, 0.5},
	{"read/key-lookup", stores.PebbleName, 8},
	{"read/time-seek", stores.PebbleName, 2},
	{"reopen/after-kill", stores.PebbleName, 20},
	{"disk/after-close", ceiling, 225},
}

func (t target) names(c harness.Contender) bool {
	return t.rival == c.Name || t.rival == bestPeer && !c.Bound && c.Name != stores.BraidName
}

// runsInFull reports whether a contender is spared the budget, because a verdict rests on it.
func runsInFull(row string, c harness.Contender) bool {
	return c.Name == stores.BraidName || slices.ContainsFunc(targets, func(t target) bool {
		return t.row == row && t.names(c)
	})
}

func (t target) String() string {
	if t.rival == ceiling {
		return fmt.Sprintf("at most %g", t.factor)
	}
	return fmt.Sprintf("%g × %s", t.factor, t.rival)
}

const (
	met    = "met"
	short  = "SHORT"
	notRun = "NOT RUN"
)

// evaluate returns what Braid reached, and the verdict. It needs every rival that the target names.
func (r *runResults) evaluate(t target) (reached, verdict string) {
	own, ok := r.median(t.row, stores.BraidName)
	if !ok {
		return "", notRun
	}
	if t.rival == ceiling {
		return report.FormatValue(own), verdictOf(own <= t.factor)
	}
	least, rival := math.Inf(1), ""
	for _, c := range stores.All {
		if !t.names(c) {
			continue
		}
		theirs, ok := r.median(t.row, c.Name)
		if !ok {
			return "", notRun
		}
		if ratio := advantage(r.row(t.row).unit, own, theirs); ratio < least {
			least, rival = ratio, c.Name
		}
	}
	return fmt.Sprintf("%.2f × %s", report.RoundDown(least), rival), verdictOf(least >= t.factor)
}

func verdictOf(reached bool) string {
	if reached {
		return met
	}
	return short
}

// advantage is how many times better one value is than another.
func advantage(unit string, own, theirs float64) float64 {
	if harness.LessIsBetter(unit) {
		return theirs / own
	}
	return own / theirs
}

func (r *runResults) checkTable() [][]string {
	table := [][]string{{"row", "target", "reached", "verdict"}}
	for _, t := range targets {
		reached, verdict := r.evaluate(t)
		table = append(table, []string{t.row, t.String(), reached, verdict})
	}
	return table
}

func (r *runResults) check() error {
	count := map[string]int{}
	for _, t := range targets {
		_, verdict := r.evaluate(t)
		count[verdict]++
	}
	if count[met] < len(targets) {
		return fmt.Errorf("%w: of %d, %d short and %d not run", report.ErrShort, len(targets), count[short], count[notRun])
	}
	return nil
}
