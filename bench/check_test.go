package main

import (
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
)

// winningReport has Braid a hundred times better than every other contender in every row.
func winningReport() *runResults {
	r := &runResults{contenders: stores.All}
	for _, w := range harness.Workloads {
		row := comparison{name: w.Name, unit: w.Unit}
		for _, c := range stores.All {
			e := entry{samples: report.Samples{1}}
			if (c.Name == stores.BraidName) != harness.LessIsBetter(w.Unit) {
				e.samples[0] = 100
			}
			if reason := whyAbsent(c, w); reason != "" && !w.Cold {
				e = entry{absent: reason}
			}
			row.entries = append(row.entries, e)
		}
		r.comparisons = append(r.comparisons, row)
	}
	return r
}

func TestCheck(t *testing.T) {
	if err := winningReport().check(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		row, store string
		samples    report.Samples
		want       string
	}{
		{"append/async", stores.PebbleName, report.Samples{20}, "| 6 × Pebble | 5.00 × Pebble | SHORT |"},
		{"append/durable-64-writers", "NATS", report.Samples{80}, "| 2 × the best peer | 1.25 × NATS | SHORT |"},
		{"append/durable-64-writers", "SQLite", nil, "| 2 × the best peer |  | NOT RUN |"},
		{"reopen/after-kill", stores.BraidName, report.Samples{10}, "| 20 × Pebble | 10.00 × Pebble | SHORT |"},
		{"disk/after-close", stores.BraidName, report.Samples{226}, "| at most 225 | 226 | SHORT |"},
	} {
		r := winningReport()
		i := slices.IndexFunc(stores.All, func(o harness.Contender) bool { return o.Name == c.store })
		r.row(c.row).entries[i].samples = c.samples
		if table := report.MarkdownTable(r.checkTable()); !errors.Is(r.check(), report.ErrShort) ||
			!strings.Contains(table, c.want) {
			t.Errorf("the check gave %v, and should fail with %q in:\n%s", r.check(), c.want, table)
		}
	}
	oneRow := tinyConfig(t, "-check", "-stores", "braid", "-only", "^append/async$")
	if err := run(oneRow, io.Discard, silent); !errors.Is(err, report.ErrShort) {
		t.Errorf("a check of one row gave %v, want unmet targets", err)
	}
}

func TestOnlyTheNamedRivalsRunInFull(t *testing.T) {
	for row, want := range map[string]string{
		"read/lent":                 "Braid bbolt",
		"append/durable-64-writers": "Braid Pebble bbolt Badger SQLite NATS",
	} {
		var got []string
		for _, c := range stores.All {
			if runsInFull(row, c) {
				got = append(got, c.Name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s runs %v in full, want %s", row, got, want)
		}
	}
}

func TestChartAndMarkdownHaveEveryRow(t *testing.T) {
	r := winningReport()
	var chart struct {
		Panels []struct{} `xml:"g"`
	}
	if err := xml.Unmarshal([]byte(r.chart()), &chart); err != nil || len(chart.Panels) != len(harness.Workloads) {
		t.Errorf("the chart has %d panels (error: %v), want %d", len(chart.Panels), err, len(harness.Workloads))
	}
	table := report.MarkdownTable(r.wideTable())
	if want := "| `read/owned` | 0 | messages/s | 100<br><sub>100–100</sub> |"; !strings.Contains(table, want) ||
		strings.Count(table, "\n") != len(harness.Workloads)+2 {
		t.Errorf("the table lacks a row, or %q:\n%s", want, table)
	}
}
