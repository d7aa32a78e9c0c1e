package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// target is how many times NATS's rate Braid has to reach with 64 writers.
const target = 2

// errShort is the outcome of -check when the target is missed or was not measured.
var errShort = errors.New("target not met")

// A report has the samples of each row, by its name.
type report map[string][]sample

func rate(s sample) float64         { return s.perSecond }
func medianMillis(s sample) float64 { return s.median.Seconds() * 1000 }
func p99Millis(s sample) float64    { return s.p99.Seconds() * 1000 }

// summary describes one figure over the runs of a row, which has to have some.
func (r report) summary(name string, figure func(sample) float64) (median, least, most float64) {
	var values []float64
	for _, s := range r[name] {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	last := len(values) - 1
	return (values[last/2] + values[(last+1)/2]) / 2, values[0], values[last]
}

// ratio returns Braid's median rate over NATS's best, if all the rows for that have run.
func (r report) ratio() (_ float64, measured bool) {
	var rates []float64
	for _, name := range []string{braidRow, natsSharedRow, natsSeparateRow, natsTCPRow} {
		if len(r[name]) == 0 {
			return 0, false
		}
		median, _, _ := r.summary(name, rate)
		rates = append(rates, median)
	}
	// Rounding down keeps a ratio that falls short from looking as if it did not.
	return math.Floor(rates[0]/slices.Max(rates[1:])*100) / 100, true
}

func (r report) check() error {
	switch ratio, measured := r.ratio(); {
	case !measured:
		return fmt.Errorf("%w: a row that it needs was not run", errShort)
	case ratio < target:
		return fmt.Errorf("%w: Braid has %.2f × NATS's rate, and needs %d ×", errShort, ratio, target)
	}
	return nil
}

func (r report) write(out io.Writer, c config) error {
	if len(r) == 0 {
		return nil
	}
	lines := []string{
		c.conditions,
		fmt.Sprintf("Median and range of runs of %v. All three replicas were checked after each.\n", c.duration),
		"row\truns\tcalls a second\trange\tmedian ms\tp99 ms",
	}
	for _, row := range c.rows {
		if runs := len(r[row.name]); runs > 0 {
			median, least, most := r.summary(row.name, rate)
			usual, _, _ := r.summary(row.name, medianMillis)
			slow, _, _ := r.summary(row.name, p99Millis)
			lines = append(lines, fmt.Sprintf("%s\t%d\t%.0f\t%.0f–%.0f\t%.3f\t%.3f", row.name, runs, median, least, most, usual, slow))
		}
	}
	if ratio, measured := r.ratio(); measured {
		lines = append(lines, fmt.Sprintf("\nWith 64 writers, Braid has %.2f × NATS's best rate. The target is %d ×.", ratio, target))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(lines, "\n"))
	return errors.Join(err, table.Flush())
}
