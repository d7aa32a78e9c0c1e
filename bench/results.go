package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid/bench/internal/aged"
	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/inbox"
	"github.com/braidlog/braid/bench/internal/report"
)

// A comparison is the outcome of a workload.
type comparison struct {
	name, unit string
	shape      harness.Shape
	entries    []entry // by contender
}

// An entry is one contender's outcomes in a row.
type entry struct {
	samples report.Samples
	owed    report.Samples // MiB of background work, at the end of each turn in a row of appends
	partial bool           // the budget ended a turn early
	absent  string         // why there are no samples
	omitted bool           // the row is not meant for the contender, so the report does not mention it
	chat    *chat.Result   // all that a chat row has measured
}

const partialFootnote = "†"

func (e entry) footnote() string {
	if e.partial {
		return partialFootnote
	}
	return ""
}

// A finding is one figure of a study.
type finding struct {
	name, label string
	shape       harness.Shape
	samples     report.Samples // empty if this system cannot tell
}

type runResults struct {
	config      config
	contenders  []harness.Contender
	comparisons []comparison
	findings    []finding
	inbox       []inbox.Row
	aged        aged.Result
}

func (r *runResults) empty() bool {
	return len(r.comparisons)+len(r.findings)+len(r.inbox) == 0 && len(r.aged.Tables) == 0
}

// row returns a row with no entries if there is none of the name.
func (r *runResults) row(name string) comparison {
	if i := slices.IndexFunc(r.comparisons, func(c comparison) bool { return c.name == name }); i >= 0 {
		return r.comparisons[i]
	}
	return comparison{}
}

func (r *runResults) median(row, contender string) (_ float64, ok bool) {
	for i, e := range r.row(row).entries {
		if r.contenders[i].Name == contender && len(e.samples) > 0 {
			return e.samples.Median(), true
		}
	}
	return 0, false
}

// figure returns the median of a study's figure.
func (r *runResults) figure(study, label string) (_ float64, ok bool) {
	for _, f := range r.findings {
		if f.name == study && f.label == label && len(f.samples) > 0 {
			return f.samples.Median(), true
		}
	}
	return 0, false
}

func (r *runResults) write(out io.Writer) error {
	if r.empty() {
		return nil
	}
	layOut, compare := report.PlainTable, r.comparisonTable
	if r.config.markdown {
		layOut, compare = report.MarkdownTable, r.wideTable
	}
	parts := []string{fmt.Sprintf("%s %s/%s, %d processors, in %s; seed %d; runs of each row: %d\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), r.config.dir, r.config.seed, r.config.runs)}
	if len(r.comparisons) > 0 {
		parts = append(append(parts, layOut(compare())), r.notes()...)
	}
	if table := r.owedTable(); len(table) > 1 {
		parts = append(parts, layOut(table))
	}
	for _, row := range r.comparisons {
		if table := r.chatTable(row); table != nil {
			parts = append(parts, layOut(table))
		}
	}
	if len(r.findings) > 0 {
		parts = append(parts, layOut(r.findingTable()))
	}
	if len(r.inbox) > 0 {
		parts = append(parts, layOut(inbox.Table(r.inbox)))
	}
	for _, table := range r.aged.Tables {
		parts = append(parts, layOut(table))
	}
	if r.config.check {
		parts = append(parts, layOut(r.checkTable()))
		if r.config.messages < fullMessages || r.config.runs < fullRuns {
			parts = append(parts, fmt.Sprintf("These verdicts are only a hint: the targets are for -messages %d -runs %d.\n",
				fullMessages, fullRuns))
		}
	}
	if _, err := io.WriteString(out, strings.Join(parts, "\n")); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

// comparisonTable has a line for each store in each row. A lead is a ratio of medians, and above 1 it
// is Braid's win, whatever the unit.
func (r *runResults) comparisonTable() [][]string {
	table := [][]string{{"row", "messages", "queues", "unit", "store", "median", "min–max", "Braid's lead"}}
	for _, row := range r.comparisons {
		head := rowHead(row.name, row.shape, row.unit)
		for i, e := range row.entries {
			if e.omitted {
				continue
			}
			cells := []string{"n/a"}
			if e.absent == "" {
				cells = e.samples.Cells()
				cells[0] += e.footnote()
			}
			if i > 0 && e.absent == "" && e.samples.Median() > 0 {
				cells = append(cells, fmt.Sprintf("%.2f", advantage(row.unit, row.entries[0].samples.Median(), e.samples.Median())))
			}
			table = append(table, slices.Concat(head, []string{r.contenders[i].Name}, cells))
			head = make([]string, len(head))
		}
	}
	return table
}

// wideTable has a column for each store, with the median over the spread.
func (r *runResults) wideTable() [][]string {
	table := [][]string{{"row", "messages", "unit"}}
	for _, c := range r.contenders {
		table[0] = append(table[0], c.Name)
	}
	for _, row := range r.comparisons {
		cells := []string{"`" + row.name + "`", report.Abbreviate(float64(row.shape.Messages())), row.unit}
		for _, e := range row.entries {
			switch {
			case e.omitted:
				cells = append(cells, "")
			case len(e.samples) == 1:
				cells = append(cells, report.Abbreviate(e.samples[0])+e.footnote())
			case e.absent == "":
				cells = append(cells, fmt.Sprintf("%s%s<br><sub>%s–%s</sub>",
					report.Abbreviate(e.samples.Median()), e.footnote(), report.Abbreviate(slices.Min(e.samples)),
					report.Abbreviate(slices.Max(e.samples))))
			default:
				cells = append(cells, "n/a")
			}
		}
		table = append(table, cells)
	}
	return table
}

// owedTable has the background work that each store has left untimed in each row of appends.
func (r *runResults) owedTable() [][]string {
	table := [][]string{{"MiB of background work owed"}}
	for _, c := range r.contenders {
		if !c.Bound && !c.Variant {
			table[0] = append(table[0], c.Name)
		}
	}
	for _, row := range r.comparisons {
		if len(row.entries[0].owed) == 0 {
			continue
		}
		cells := []string{row.name}
		for i, e := range row.entries {
			if c := r.contenders[i]; !c.Bound && !c.Variant {
				cells = append(cells, report.Abbreviate(math.Round(e.owed.Median()))+e.footnote())
			}
		}
		table = append(table, cells)
	}
	return table
}

// notes explains the comparison's marks and gaps.
func (r *runResults) notes() (notes []string) {
	partial := false
	for _, row := range r.comparisons {
		for i, e := range row.entries {
			partial = partial || e.partial
			if e.absent != "" {
				notes = append(notes, fmt.Sprintf("n/a: %s in %s: %s.\n", r.contenders[i].Name, row.name, e.absent))
			}
		}
	}
	if partial {
		notes = append(notes, fmt.Sprintf("%s A turn ran out of its budget of %v. Its figure is of the part that it had done, which was checked.\n",
			partialFootnote, time.Duration(r.config.budget)))
	}
	return notes
}

func (r *runResults) findingTable() [][]string {
	table := [][]string{{"Braid alone", "messages", "queues", "figure", "median", "min–max"}}
	for _, row := range r.findings {
		table = append(table, append(rowHead(row.name, row.shape, row.label), row.samples.Cells()...))
	}
	return table
}

func rowHead(name string, s harness.Shape, what string) []string {
	return []string{name, report.FormatValue(float64(s.Messages())), report.FormatValue(float64(s.Queues)), what}
}
