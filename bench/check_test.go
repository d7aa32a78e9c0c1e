package main

import (
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// winningReport has Braid a hundred times better than every other contender in every row.
func winningReport() *report {
	r := &report{contenders: contenders}
	for _, w := range workloads {
		row := comparison{name: w.name, unit: w.unit}
		for _, c := range contenders {
			e := entry{samples: samples{1}}
			if (c.name == braidName) != lessIsBetter(w.unit) {
				e.samples[0] = 100
			}
			if reason := whyAbsent(c, w); reason != "" && !w.cold {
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
		samples    samples
		want       string
	}{
		{"append/async", pebbleName, samples{20}, "| 6 × Pebble | 5.00 × Pebble | SHORT |"},
		{"append/durable-64-writers", "NATS", samples{80}, "| 2 × the best peer | 1.25 × NATS | SHORT |"},
		{"append/durable-64-writers", "SQLite", nil, "| 2 × the best peer |  | NOT RUN |"},
		{"reopen/after-kill", braidName, samples{10}, "| 20 × Pebble | 10.00 × Pebble | SHORT |"},
		{"disk/after-close", braidName, samples{226}, "| at most 225 | 226 | SHORT |"},
	} {
		r := winningReport()
		r.row(c.row).entries[slices.IndexFunc(contenders, func(o contender) bool { return o.name == c.store })].samples = c.samples
		if table := markdownTable(r.checkTable()); !errors.Is(r.check(), errShort) || !strings.Contains(table, c.want) {
			t.Errorf("the check gave %v, and should fail with %q in:\n%s", r.check(), c.want, table)
		}
	}
	if err := run(tinyConfig(t, "-check", "-stores", "braid", "-only", "^append/async$"), io.Discard, silent); !errors.Is(err, errShort) {
		t.Errorf("a check of one row gave %v, want unmet targets", err)
	}
}

func TestOnlyTheNamedRivalsRunInFull(t *testing.T) {
	for row, want := range map[string]string{
		"read/lent":                 "Braid bbolt",
		"append/durable-64-writers": "Braid Pebble bbolt Badger SQLite NATS",
	} {
		var got []string
		for _, c := range contenders {
			if runsInFull(row, c) {
				got = append(got, c.name)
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
	if err := xml.Unmarshal([]byte(r.chart()), &chart); err != nil || len(chart.Panels) != len(workloads) {
		t.Errorf("the chart has %d panels (error: %v), want %d", len(chart.Panels), err, len(workloads))
	}
	table := markdownTable(r.wideTable())
	if want := "| `read/owned` | 0 | messages/s | 100<br><sub>100–100</sub> |"; !strings.Contains(table, want) || strings.Count(table, "\n") != len(workloads)+2 {
		t.Errorf("the table lacks a row, or %q:\n%s", want, table)
	}
}
