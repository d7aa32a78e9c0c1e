package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/braidlog/braid/bench/internal/aged"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/inbox"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
	"github.com/braidlog/braid/bench/internal/studies"
)

// A target's rival is a contender's name, or one of these.
const (
	bestChatPeer = "the best peer"
	ceiling      = "a ceiling"
	ownFreshRate = "its fresh rate"
	ownSmallRate = "its rate at a tenth of the size"
	ownQuietRate = "its rate at a tenth of the others' traffic"
	ownFewKeys   = "its rate among a thousand keys"
	idleCeiling  = "a ceiling on idle followers"
	level        = "level"
)

// A target is what Braid must reach in a row: so many times better than a rival, or at most a ceiling.
type target struct {
	row, rival string
	factor     float64
}

// reopenFactor stands for a fifth of the 163 ms that Braid once took, on a machine where Pebble took 2,010 ms.
const reopenFactor = 61.7

var targets = []target{
	{"chat/warm", bestChatPeer, 2},
	{"chat/large", bestChatPeer, 1.3},
	{"disk/chat", ceiling, 100},
	{"disk/chat", bestChatPeer, 1},
	{"append/async", stores.NATSName, 3.5},
	{"append/async-1m-queues", stores.NATSName, 3},
	{"append/durable-1-writer", stores.NATSName, 1.36},
	{"append/durable-64-writers", stores.NATSName, 1.3},
	{"read/owned", stores.PebbleName, 1.5},
	{"read/owned", stores.CheckedBoltName, 1},
	{"read/lent", stores.PebbleName, 1.3},
	{"read/lent", stores.CheckedBoltName, 1},
	{"read/newest-20", stores.BoltName, 1.1},
	{"read/newest-20-cold", stores.BoltName, 1.3},
	{"read/key-lookup", stores.BoltName, 1.4},
	{"read/time-seek", stores.BoltName, 1},
	{"reopen/after-kill", stores.PebbleName, reopenFactor},
	{"disk/after-close", stores.NATSName, 1},
	{"follow/from-start", ownFreshRate, 0.5},
	{"follow/from-start-100k-queues", ownFreshRate, 0.5},
	{inbox.ListName, stores.SQLiteName, 1},
	{inbox.NothingName, stores.SQLiteName, 1},
	{inbox.ChangesName, stores.SQLiteName, 1},
	{inbox.ListName, ownQuietRate, 0.7},
	{inbox.NothingName, ownQuietRate, 0.7},
	{inbox.ChangesName, ownQuietRate, 0.7},
	{inbox.KeysName, ownFewKeys, 0.7},
	{"follow/inbox", idleCeiling, 2},
	{"follow/inbox-read-only", idleCeiling, 2},
	{aged.Name, ownSmallRate, aged.Share},
	{row: aged.FootprintName, rival: level},
}

func hasTarget(row string) bool {
	return slices.ContainsFunc(targets, func(t target) bool { return t.row == row })
}

func (t target) names(c harness.Contender) bool {
	if t.rival == bestChatPeer {
		return c.Name != stores.BraidName && hasChat(c.Name)
	}
	return t.rival == c.Name
}

// runsInFull reports whether a contender is spared the budget, because a verdict rests on it.
func runsInFull(row string, c harness.Contender) bool {
	return c.Name == stores.BraidName || slices.ContainsFunc(targets, func(t target) bool {
		return t.row == row && t.names(c)
	})
}

func (t target) String() string {
	switch t.rival {
	case ceiling:
		return fmt.Sprintf("at most %g", t.factor)
	case idleCeiling:
		return fmt.Sprintf("under %g%% of a core", t.factor)
	case level:
		return level
	}
	return fmt.Sprintf("%g × %s", t.factor, t.rival)
}

const (
	met    = "met"
	short  = "SHORT"
	notRun = "NOT RUN"
)

// A chat turn counts as not run if a hypervisor has taken more of its time than this. One call in a hundred decides
// the rate that a store sustains, so that rate would measure the machine.
const maxStolenPercent = 3

// stolenPercent returns the most that a hypervisor has taken of any turn in a chat row.
func (c comparison) stolenPercent() (most float64) {
	for _, e := range c.entries {
		if e.chat != nil {
			most = max(most, e.chat.StolenPercent)
		}
	}
	return most
}

// evaluate returns what Braid reached, and the verdict. It needs every rival that the target names.
func (r *runResults) evaluate(t target) (reached, verdict string) {
	if slices.Contains(inbox.Names, t.row) {
		return r.evaluateInbox(t)
	}
	switch t.rival {
	case ownFreshRate:
		return r.evaluateFollower(t)
	case idleCeiling:
		return r.evaluateIdle(t)
	case ownSmallRate:
		return evaluateAged(r.aged.Rates)
	case level:
		return evaluateAged(r.aged.Footprint)
	}
	own, ok := r.median(t.row, stores.BraidName)
	if !ok {
		return "", notRun
	}
	if stolen := r.row(t.row).stolenPercent(); stolen > maxStolenPercent {
		return fmt.Sprintf("a hypervisor took %.1f%% of a turn", stolen), notRun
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

func (r *runResults) evaluateFollower(t target) (reached, verdict string) {
	share, ok := r.figure(t.row, studies.FollowShare)
	if !ok {
		return "", notRun
	}
	return fmt.Sprintf("%.2f", report.RoundDown(share)), verdictOf(share >= t.factor)
}

func (r *runResults) evaluateIdle(t target) (reached, verdict string) {
	percent, ok := r.figure(t.row, studies.IdleShare)
	if !ok {
		return "", notRun
	}
	return fmt.Sprintf("%.2f%%", percent), verdictOf(percent < t.factor)
}

func (r *runResults) evaluateInbox(t target) (reached, verdict string) {
	i := slices.IndexFunc(r.inbox, func(row inbox.Row) bool { return row.Name == t.row })
	if i < 0 {
		return "", notRun
	}
	ratio := r.inbox[i].Braid.Keeps
	if t.rival == stores.SQLiteName {
		ratio = r.inbox[i].Lead
	}
	if ratio == 0 {
		return "", notRun
	}
	return fmt.Sprintf("%.2f", report.RoundDown(ratio)), verdictOf(ratio >= t.factor)
}

func evaluateAged(v aged.Verdict) (reached, verdict string) {
	if !v.Whole {
		return "", notRun
	}
	return fmt.Sprintf("%d of %d figures", v.Met, v.Measured), verdictOf(v.Met == v.Measured)
}

func verdictOf(reached bool) string {
	if reached {
		return met
	}
	return short
}

// advantage is how many times better one value is than another.
func advantage(unit string, own, theirs float64) float64 {
	if own == theirs { // also where neither sustains any rate
		return 1
	}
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
