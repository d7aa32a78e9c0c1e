package aged

import (
	"fmt"
	"math"

	"github.com/braidlog/braid/bench/internal/report"
)

const (
	// Share is how much of its rate a call has to keep in the larger store, unless it has a reason to grow.
	Share = 0.7

	// The first call after Open is reported if it takes this many seconds, and this many times as long as the others.
	slowFirstSeconds, slowFirstFactor = 0.002, 3
)

// A Result is the outcome of a run. Its zero value says that nothing has run.
type Result struct {
	Tables           [][][]string
	Rates, Footprint Verdict
}

// measurements are what a run has measured. Each pair is of the smaller store and the larger.
type measurements struct {
	messages  [2]int
	timings   []timing
	footprint []level
}

// A Verdict counts the figures that are held to a target.
type Verdict struct {
	Met, Measured int
	Whole         bool // no figure was left out of the run
}

// judgeRates holds the calls that should not depend on size to their target.
func (m *measurements) judgeRates() Verdict {
	v := Verdict{Whole: len(m.timings) == len(allCalls())}
	for _, t := range m.timings {
		if t.grows == "" {
			v.count(t.keeps >= Share)
		}
	}
	return v
}

// judgeFootprint holds heap and descriptors to their target.
func (m *measurements) judgeFootprint() Verdict {
	v := Verdict{Whole: len(m.footprint) > 0}
	for _, l := range m.footprint {
		v.count(l.holds(Share))
	}
	return v
}

func (v *Verdict) count(met bool) {
	v.Measured++
	if met {
		v.Met++
	}
}

// tables returns those of the calls that should not depend on size, of those that do, and of the footprint. A figure
// that misses its target is bold.
func (m *measurements) tables() (tables [][][]string) {
	small, large := report.Abbreviate(float64(m.messages[0])), report.Abbreviate(float64(m.messages[1]))
	steady := [][]string{{"Aged: call", small + " messages", large, "Keeps", "First after `Open`, if slow"}}
	growing := [][]string{{"Aged: call that grows", small + " messages", large, "Because"}}
	levels := [][]string{{"Aged: footprint", small + " messages", large}}
	for _, t := range m.timings {
		cells := []string{t.label(), formatSeconds(t.steady[0]), formatSeconds(t.steady[1])}
		if t.grows != "" {
			growing = append(growing, append(cells, t.grows))
			continue
		}
		keeps := fmt.Sprintf("%.0f%%", 100*report.RoundDown(t.keeps))
		steady = append(steady, append(cells, boldUnless(t.keeps >= Share, keeps), t.slowFirst()))
	}
	for _, l := range m.footprint {
		format := func(v float64) string { return report.Abbreviate(math.Round(100*v) / 100) }
		levels = append(levels, []string{l.label, format(l.values[0]), boldUnless(l.holds(Share), format(l.values[1]))})
	}
	for _, table := range [][][]string{steady, growing, levels} {
		if len(table) > 1 {
			tables = append(tables, table)
		}
	}
	return tables
}

func (c call) label() string {
	label := "`" + c.method + "`"
	if c.method == roundMethod {
		label = "A cleaner's round"
	}
	if c.detail == "" {
		return label
	}
	return label + ": " + c.detail
}

func (t timing) slowFirst() string {
	for i, first := range t.first {
		if first >= slowFirstSeconds && first >= slowFirstFactor*t.steady[i] {
			return formatSeconds(t.first[0]) + ", " + formatSeconds(t.first[1])
		}
	}
	return ""
}

func boldUnless(met bool, text string) string {
	if met {
		return text
	}
	return "**" + text + "**"
}

func formatSeconds(s float64) string {
	switch {
	case s >= 0.9995:
		return fmt.Sprintf("%.3g s", s)
	case s >= 0.9995e-3:
		return fmt.Sprintf("%.3g ms", s*1e3)
	}
	return fmt.Sprintf("%.3g µs", s*1e6)
}
