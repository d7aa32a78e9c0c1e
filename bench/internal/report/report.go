// Package report has the medians, number formats and tables with which the benchmark and the cluster benchmark
// report their results.
package report

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Samples holds a value from each run.
type Samples []float64

// Median returns the median of samples, of which there must be at least one.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Cells returns the median and the spread.
func (s Samples) Cells() []string {
	if len(s) == 0 {
		return []string{"not available", ""}
	}
	return []string{FormatValue(s.Median()), FormatValue(slices.Min(s)) + "–" + FormatValue(slices.Max(s))}
}

// PlainTable lays out a table, whose first line is its header, in aligned columns.
func PlainTable(table [][]string) string {
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for _, cells := range table {
		line := ""
		for i, cell := range cells {
			line += fmt.Sprintf("%-*s  ", widths[i], cell)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

// MarkdownTable lays out a table, whose first line is its header, in Markdown.
func MarkdownTable(table [][]string) string {
	var b strings.Builder
	for i, cells := range table {
		b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	return b.String()
}

// FormatValue writes a small value to two decimals, and any other as a whole number in groups.
func FormatValue(v float64) string {
	if v < 1000 && v != math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Abbreviate writes a value to three digits.
func Abbreviate(v float64) string {
	switch {
	case v >= 999_500:
		return fmt.Sprintf("%.3gM", v/1e6)
	case v >= 999.5:
		return fmt.Sprintf("%.3gk", v/1e3)
	}
	return fmt.Sprintf("%.3g", v)
}

// ErrShort is the outcome of -check when a target is missed or was not measured.
var ErrShort = errors.New("targets not met")

// RoundDown rounds a ratio down to two decimals, so that one that falls short of its target does not look as
// if it met it.
func RoundDown(ratio float64) float64 { return math.Floor(ratio*100+1e-9) / 100 }
