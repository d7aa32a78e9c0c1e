package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// samples holds a value from each run.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// cells returns the median and the spread.
func (s samples) cells() []string {
	if len(s) == 0 {
		return []string{"not available", ""}
	}
	return []string{formatValue(s.median()), formatValue(slices.Min(s)) + "–" + formatValue(slices.Max(s))}
}

// A comparison is the outcome of a workload.
type comparison struct {
	name, unit string
	shape      shape
	samples    []samples // by contender
}

// A finding is one figure of a study.
type finding struct {
	name, label string
	shape       shape
	samples     samples // empty if this system cannot tell
}

type report struct {
	config      config
	contenders  []contender
	comparisons []comparison
	findings    []finding
}

func (r *report) empty() bool { return len(r.comparisons)+len(r.findings) == 0 }

func (r *report) write(out io.Writer) error {
	if r.empty() {
		return nil
	}
	lines := [][]string{{fmt.Sprintf("%s %s/%s, %d processors, in %s; seed %d; runs of each row: %d",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), r.config.dir, r.config.seed, r.config.runs)}}
	if len(r.comparisons) > 0 {
		lines = append(append(lines, nil), r.comparisonTable()...)
	}
	if len(r.findings) > 0 {
		lines = append(append(lines, nil), r.findingTable()...)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return fmt.Errorf("write the report: %w", err)
		}
	}
	return table.Flush()
}

// comparisonTable gives ratios of medians. Above 1 is Braid's win for a rate, and its loss for bytes.
func (r *report) comparisonTable() [][]string {
	head := []string{"row", "messages", "queues", "unit"}
	for i, c := range r.contenders {
		if head = append(head, c.name+" median", "min–max"); i > 0 {
			head = append(head, r.contenders[0].name+"/"+c.name)
		}
	}
	table := [][]string{head}
	for _, row := range r.comparisons {
		cells := rowHead(row.name, row.shape, row.unit)
		for i, s := range row.samples {
			if cells = append(cells, s.cells()...); i > 0 {
				cells = append(cells, fmt.Sprintf("%.2f", row.samples[0].median()/s.median()))
			}
		}
		table = append(table, cells)
	}
	return table
}

func (r *report) findingTable() [][]string {
	table := [][]string{{"Braid alone", "messages", "queues", "figure", "median", "min–max"}}
	for _, row := range r.findings {
		table = append(table, append(rowHead(row.name, row.shape, row.label), row.samples.cells()...))
	}
	return table
}

func rowHead(name string, s shape, what string) []string {
	return []string{name, formatValue(float64(s.messages())), formatValue(float64(s.queues)), what}
}

// formatValue writes a small value to two decimals, and any other as a whole number in groups.
func formatValue(v float64) string {
	if v < 1000 && v != math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
