package main

import (
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/bench/internal/aged"
	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/inbox"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
	"github.com/braidlog/braid/bench/internal/studies"
)

// winningReport has Braid a hundred times better than every other contender in every row.
func winningReport() *runResults {
	allMet := aged.Verdict{Met: 6, Measured: 6, Whole: true}
	r := &runResults{contenders: stores.All, aged: aged.Result{Rates: allMet, Footprint: allMet}}
	for _, w := range chat.Workloads {
		row := comparison{name: w.Name, unit: chat.Unit}
		for _, c := range stores.All {
			row.entries = append(row.entries, entry{samples: report.Samples{1}, omitted: !hasChat(c.Name)})
		}
		row.entries[0].samples[0] = 100
		if w.Compacted {
			row.unit = harness.DiskUnit
			row.entries[0].samples[0] = 0.01
		}
		r.comparisons = append(r.comparisons, row)
	}
	for _, s := range studies.All {
		for _, label := range []string{studies.FollowShare, studies.IdleShare} {
			r.findings = append(r.findings, finding{name: s.Name, label: label, samples: report.Samples{0.5}})
		}
	}
	for _, name := range inbox.Names {
		r.inbox = append(r.inbox, inbox.Row{Name: name, Braid: inbox.Timing{Keeps: 0.7}, Lead: 1})
	}
	for _, w := range harness.Workloads {
		row := comparison{name: w.Name, unit: w.Unit}
		for _, c := range stores.All {
			e := entry{samples: report.Samples{1}}
			if (c.Name == stores.BraidName) != harness.LessIsBetter(w.Unit) {
				e.samples[0] = 100
			}
			if reason := whyAbsent(c, w); reason != "" && !w.Cold {
				e = emptyEntry(c, w)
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
		{"chat/large", "SQLite", report.Samples{80}, "| 1.3 × the best peer | 1.25 × SQLite | SHORT |"},
		{"chat/warm", "SQLite", nil, "| 2 × the best peer |  | NOT RUN |"},
		{"append/async", stores.NATSName, report.Samples{50}, "| 3.5 × NATS | 2.00 × NATS | SHORT |"},
		{"read/lent", stores.CheckedBoltName, report.Samples{200}, "| 1 × bbolt+CRC | 0.50 × bbolt+CRC | SHORT |"},
		{"reopen/after-kill", stores.BraidName, report.Samples{10}, "| 61.7 × Pebble | 10.00 × Pebble | SHORT |"},
		{"disk/chat", stores.BraidName, report.Samples{101}, "| at most 100 | 101 | SHORT |"},
		{"disk/chat", stores.PebbleName, report.Samples{0.005}, "| 1 × the best peer | 0.50 × Pebble | SHORT |"},
	} {
		r := winningReport()
		i := slices.IndexFunc(stores.All, func(o harness.Contender) bool { return o.Name == c.store })
		r.row(c.row).entries[i].samples = c.samples
		if table := report.MarkdownTable(r.checkTable()); !errors.Is(r.check(), report.ErrShort) ||
			!strings.Contains(table, c.want) {
			t.Errorf("the check gave %v, and should fail with %q in:\n%s", r.check(), c.want, table)
		}
	}
	slowFollower := winningReport()
	for _, f := range slowFollower.findings {
		f.samples[0] = 0.49
	}
	if err := slowFollower.check(); err == nil || !strings.Contains(err.Error(), "2 short") {
		t.Errorf("the check of a slow follower gave %v", err)
	}
	slowCall := winningReport()
	slowCall.aged.Rates.Met--
	slowCall.aged.Footprint.Whole = false
	if err := slowCall.check(); err == nil || !strings.Contains(err.Error(), "1 short and 1 not run") {
		t.Errorf("the check of a slow call in an aged store gave %v", err)
	}
	oneRow := tinyConfig(t, "-check", "-stores", "braid", "-only", "^append/async$")
	if err := run(oneRow, io.Discard, silent); !errors.Is(err, report.ErrShort) {
		t.Errorf("a check of one row gave %v, want unmet targets", err)
	}
}

func TestCheckGivesNoVerdictOnATurnThatAHypervisorHasSlowed(t *testing.T) {
	r := winningReport()
	peer := &r.row("chat/warm").entries[1]
	peer.chat = &chat.Result{StolenPercent: maxStolenPercent}
	if err := r.check(); err != nil {
		t.Errorf("at the limit, the check gave %v", err)
	}
	peer.chat.StolenPercent = 13
	const want = "| a hypervisor took 13.0% of a turn | NOT RUN |"
	if table := report.MarkdownTable(r.checkTable()); r.check() == nil || !strings.Contains(table, want) {
		t.Errorf("the check gave %v, and should fail with %q in:\n%s", r.check(), want, table)
	}
}

func TestCheckOfInboxes(t *testing.T) {
	r := winningReport()
	r.inbox[0].Lead = 0.999
	r.inbox[1].Lead = 0
	r.inbox[2].Braid.Keeps = 0.69
	r.inbox = r.inbox[:3]
	for _, f := range r.findings {
		if f.name == "follow/inbox" {
			f.samples[0] = 2
		}
	}
	table := report.MarkdownTable(r.checkTable())
	for _, want := range []string{
		"| inbox/first-page | 1 × SQLite | 0.99 | SHORT |",
		"| inbox/sync-nothing | 1 × SQLite |  | NOT RUN |",
		"| inbox/sync-changes | 0.7 × its rate at a tenth of the others' traffic | 0.69 | SHORT |",
		"| inbox/page-of-keys | 0.7 × its rate among a thousand keys |  | NOT RUN |",
		"| follow/inbox | under 2% of a core | 2.00% | SHORT |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("the check lacks %q:\n%s", want, table)
		}
	}
}

func TestOnlyTheNamedRivalsRunInFull(t *testing.T) {
	for row, want := range map[string]string{
		"read/lent":                 "Braid Pebble bbolt+CRC",
		"append/durable-64-writers": "Braid NATS",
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

func TestChartHasTheChatRowsOrElseAll(t *testing.T) {
	r := winningReport()
	for _, want := range []int{len(chat.Workloads), len(harness.Workloads)} {
		var chart struct {
			Panels []struct{} `xml:"g"`
		}
		if err := xml.Unmarshal([]byte(r.chart()), &chart); err != nil || len(chart.Panels) != want {
			t.Errorf("the chart has %d panels (error: %v), want %d", len(chart.Panels), err, want)
		}
		r.comparisons = r.comparisons[len(chat.Workloads):]
	}
}

func TestMarkdownHasEveryRow(t *testing.T) {
	r := winningReport()
	r.row("read/owned").entries[0].samples = report.Samples{90, 110}
	table := report.MarkdownTable(r.wideTable())
	if want := "| `read/owned` | 0 | messages/s | 100<br><sub>90–110</sub> |"; !strings.Contains(table, want) ||
		strings.Count(table, "\n") != len(r.comparisons)+2 {
		t.Errorf("the table lacks a row, or %q:\n%s", want, table)
	}
}
