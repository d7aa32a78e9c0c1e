package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// errShort is the outcome of -check when a target is missed or was not measured.
var errShort = errors.New("targets not met")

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
	{"append/async", pebbleName, 6},
	{"append/async-10k-queues", pebbleName, 6},
	{"append/async-1m-queues", pebbleName, 2},
	{"append/batch-100", pebbleName, 10},
	{"append/durable-1-writer", bareSyncName, 0.85},
	{"append/durable-1-writer", bestPeer, 1},
	{"append/durable-64-writers", bestPeer, 2},
	{"read/owned", pebbleName, 2.5},
	{"read/lent", boltName, 1},
	{"read/newest-20", boltName, 1},
	{"read/newest-20-cold", boltName, 0.5},
	{"read/key-lookup", pebbleName, 8},
	{"read/time-seek", pebbleName, 2},
	{"reopen/after-kill", pebbleName, 20},
	{"disk/after-close", ceiling, 225},
}

func (t target) names(c contender) bool {
	return t.rival == c.name || t.rival == bestPeer && !c.bound && c.name != braidName
}

// runsInFull tells whether a contender is spared the budget, because a verdict rests on it.
func runsInFull(row string, c contender) bool {
	return c.name == braidName || slices.ContainsFunc(targets, func(t target) bool { return t.row == row && t.names(c) })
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

// judge returns what Braid reached, and the verdict. It needs every rival that the target names.
func (r *report) judge(t target) (reached, verdict string) {
	own, ok := r.median(t.row, braidName)
	if !ok {
		return "", notRun
	}
	if t.rival == ceiling {
		return formatValue(own), verdictOf(own <= t.factor)
	}
	least, rival := math.Inf(1), ""
	for _, c := range contenders {
		if !t.names(c) {
			continue
		}
		theirs, ok := r.median(t.row, c.name)
		if !ok {
			return "", notRun
		}
		if ratio := advantage(r.row(t.row).unit, own, theirs); ratio < least {
			least, rival = ratio, c.name
		}
	}
	// Rounding down keeps a ratio that falls short from looking as if it did not.
	return fmt.Sprintf("%.2f × %s", math.Floor(least*100+1e-9)/100, rival), verdictOf(least >= t.factor)
}

func verdictOf(reached bool) string {
	if reached {
		return met
	}
	return short
}

// advantage is how many times better one value is than another.
func advantage(unit string, own, theirs float64) float64 {
	if lessIsBetter(unit) {
		return theirs / own
	}
	return own / theirs
}

func (r *report) checkTable() [][]string {
	table := [][]string{{"row", "target", "reached", "verdict"}}
	for _, t := range targets {
		reached, verdict := r.judge(t)
		table = append(table, []string{t.row, t.String(), reached, verdict})
	}
	return table
}

func (r *report) check() error {
	count := map[string]int{}
	for _, t := range targets {
		_, verdict := r.judge(t)
		count[verdict]++
	}
	if count[met] < len(targets) {
		return fmt.Errorf("%w: of %d, %d short and %d not run", errShort, len(targets), count[short], count[notRun])
	}
	return nil
}
