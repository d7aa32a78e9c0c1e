package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/braidlog/braid/bench/internal/report"
)

// target is how many times NATS's rate Braid has to reach with 64 writers.
const target = 2

// A resultSet has the samples of each row, by the row's name.
type resultSet map[string][]sample

func rate(s sample) float64         { return s.perSecond }
func medianMillis(s sample) float64 { return s.median.Seconds() * 1000 }
func p99Millis(s sample) float64    { return s.p99.Seconds() * 1000 }

// values returns one figure from each run of a row.
func (r resultSet) values(name string, figure func(sample) float64) (values report.Samples) {
	for _, s := range r[name] {
		values = append(values, figure(s))
	}
	return values
}

// ratio returns Braid's median rate over NATS's best, if all the rows for that have run.
func (r resultSet) ratio() (_ float64, measured bool) {
	var rates []float64
	for _, name := range []string{braidRow, natsSharedRow, natsSeparateRow, natsTCPRow} {
		if len(r[name]) == 0 {
			return 0, false
		}
		rates = append(rates, r.values(name, rate).Median())
	}
	return report.RoundDown(rates[0] / slices.Max(rates[1:])), true
}

func (r resultSet) check() error {
	ratio, measured := r.ratio()
	switch {
	case !measured:
		return fmt.Errorf("%w: a row that the target needs was not run", report.ErrShort)
	case ratio < target:
		return fmt.Errorf("%w: Braid has %.2f × NATS's rate, and needs %d ×", report.ErrShort, ratio, target)
	}
	return nil
}

func (r resultSet) table(rows []row) [][]string {
	table := [][]string{{"row", "runs", "calls a second", "range", "median ms", "p99 ms"}}
	for _, row := range rows {
		rates := r.values(row.name, rate)
		if len(rates) == 0 {
			continue
		}
		table = append(table, []string{
			row.name,
			strconv.Itoa(len(rates)),
			fmt.Sprintf("%.0f", rates.Median()),
			fmt.Sprintf("%.0f–%.0f", slices.Min(rates), slices.Max(rates)),
			fmt.Sprintf("%.3f", r.values(row.name, medianMillis).Median()),
			fmt.Sprintf("%.3f", r.values(row.name, p99Millis).Median()),
		})
	}
	return table
}

func (r resultSet) write(out io.Writer, c config) error {
	if len(r) == 0 {
		return nil
	}
	parts := []string{
		c.conditions,
		fmt.Sprintf("Median and range of runs of %v. All three replicas were checked after each.\n", c.duration),
		report.PlainTable(r.table(c.rows)),
	}
	if ratio, measured := r.ratio(); measured {
		parts = append(parts,
			fmt.Sprintf("With 64 writers, Braid has %.2f × NATS's best rate. The target is %d ×.\n", ratio, target))
	}
	_, err := io.WriteString(out, strings.Join(parts, "\n"))
	return err
}
