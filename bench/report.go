package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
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
	entries    []entry // by contender
}

// An entry is one contender's outcomes in a row.
type entry struct {
	samples samples
	partial bool   // the budget ended a turn early
	absent  string // why there are no samples
}

const partialMark = "†"

func (e entry) mark() string {
	if e.partial {
		return partialMark
	}
	return ""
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

// row returns a row with no entries if there is none of the name.
func (r *report) row(name string) comparison {
	if i := slices.IndexFunc(r.comparisons, func(c comparison) bool { return c.name == name }); i >= 0 {
		return r.comparisons[i]
	}
	return comparison{}
}

func (r *report) median(row, contender string) (_ float64, ok bool) {
	for i, e := range r.row(row).entries {
		if r.contenders[i].name == contender && len(e.samples) > 0 {
			return e.samples.median(), true
		}
	}
	return 0, false
}

func (r *report) write(out io.Writer) error {
	if r.empty() {
		return nil
	}
	layOut, compare := plainTable, r.comparisonTable
	if r.config.markdown {
		layOut, compare = markdownTable, r.wideTable
	}
	parts := []string{fmt.Sprintf("%s %s/%s, %d processors, in %s; seed %d; runs of each row: %d\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), r.config.dir, r.config.seed, r.config.runs)}
	if len(r.comparisons) > 0 {
		parts = append(append(parts, layOut(compare())), r.notes()...)
	}
	if len(r.findings) > 0 {
		parts = append(parts, layOut(r.findingTable()))
	}
	if r.config.check {
		parts = append(parts, layOut(r.checkTable()))
		if r.config.messages < fullMessages || r.config.runs < fullRuns {
			parts = append(parts, fmt.Sprintf("These verdicts are only a hint: the targets are for -messages %d -runs %d.\n", fullMessages, fullRuns))
		}
	}
	if _, err := io.WriteString(out, strings.Join(parts, "\n")); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

func plainTable(table [][]string) string {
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

func markdownTable(table [][]string) string {
	var b strings.Builder
	for i, cells := range table {
		b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	return b.String()
}

// comparisonTable has a line for each store in each row. A lead is a ratio of medians, and above 1 it
// is Braid's win, whatever the unit.
func (r *report) comparisonTable() [][]string {
	table := [][]string{{"row", "messages", "queues", "unit", "store", "median", "min–max", "Braid's lead"}}
	for _, row := range r.comparisons {
		head := rowHead(row.name, row.shape, row.unit)
		for i, e := range row.entries {
			cells := []string{"n/a"}
			if e.absent == "" {
				cells = e.samples.cells()
				cells[0] += e.mark()
			} else if r.contenders[i].bound {
				continue
			}
			if i > 0 && e.absent == "" {
				cells = append(cells, fmt.Sprintf("%.2f", advantage(row.unit, row.entries[0].samples.median(), e.samples.median())))
			}
			table = append(table, slices.Concat(head, []string{r.contenders[i].name}, cells))
			head = make([]string, len(head))
		}
	}
	return table
}

// wideTable has a column for each store, with the median over the spread.
func (r *report) wideTable() [][]string {
	table := [][]string{{"row", "messages", "unit"}}
	for _, c := range r.contenders {
		table[0] = append(table[0], c.name)
	}
	for _, row := range r.comparisons {
		cells := []string{"`" + row.name + "`", abbreviate(float64(row.shape.messages())), row.unit}
		for i, e := range row.entries {
			switch {
			case e.absent == "":
				cells = append(cells, fmt.Sprintf("%s%s<br><sub>%s–%s</sub>",
					abbreviate(e.samples.median()), e.mark(), abbreviate(slices.Min(e.samples)), abbreviate(slices.Max(e.samples))))
			case r.contenders[i].bound:
				cells = append(cells, "")
			default:
				cells = append(cells, "n/a")
			}
		}
		table = append(table, cells)
	}
	return table
}

// notes explains the comparison's marks and gaps.
func (r *report) notes() (notes []string) {
	partial := false
	for _, row := range r.comparisons {
		for i, e := range row.entries {
			partial = partial || e.partial
			if c := r.contenders[i]; e.absent != "" && !c.bound {
				notes = append(notes, fmt.Sprintf("n/a: %s in %s: %s.\n", c.name, row.name, e.absent))
			}
		}
	}
	if partial {
		notes = append(notes, fmt.Sprintf("%s A turn ran out of its budget of %v. Its figure is of the part that it had done, which was checked.\n",
			partialMark, time.Duration(r.config.budget)))
	}
	return notes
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
