package main

import (
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/inbox"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
	"github.com/braidlog/braid/bench/internal/studies"
)

var silent = log.New(io.Discard, "", 0)

func TestMain(m *testing.M) {
	runWriterIfAsked()
	m.Run()
}

// tinyConfig is the smallest run, in a directory of its own.
func tinyConfig(t *testing.T, args ...string) config {
	t.Helper()
	args = append([]string{
		"-messages", strconv.Itoa(minMessages), "-runs", "1", "-steady", "60ms", "-settle", "10ms", "-idle", "10ms",
		"-sustain", "30ms", "-dir", t.TempDir(),
	}, args...)
	c, err := parseFlags(args, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func tinyRunner(t *testing.T, contenders ...harness.Contender) *runner {
	t.Helper()
	c := tinyConfig(t)
	c.contenders = contenders
	return &runner{config: c, scratch: c.dir, progress: silent}
}

func workloadNamed(t *testing.T, name string) harness.Workload {
	t.Helper()
	i := slices.IndexFunc(harness.Workloads, func(w harness.Workload) bool { return w.Name == name })
	if i < 0 {
		t.Fatalf("no row is named %s", name)
	}
	return harness.Workloads[i]
}

func TestEveryRowPassesItsChecks(t *testing.T) {
	c := tinyConfig(t)
	var out strings.Builder
	if err := run(c, &out, silent); err != nil {
		t.Fatal(err)
	}
	want := []string{"n/a: NATS in read/key-lookup", "\nMiB of background work owed  Braid", "\nAged: call "}
	for _, c := range stores.All {
		want = append(want, " "+c.Name+" ")
	}
	for _, w := range harness.Workloads {
		want = append(want, "\n"+w.Name+" ")
	}
	for _, w := range chat.Workloads {
		want = append(want, "\n"+w.Name+" ")
	}
	for _, s := range studies.All {
		want = append(want, "\n"+s.Name+" ")
	}
	for _, name := range inbox.Names {
		want = append(want, "\n"+name+" ")
	}
	for _, text := range want {
		if !strings.Contains(out.String(), text) {
			t.Errorf("the report lacks %q:\n%s", text, &out)
		}
	}
	if left, err := os.ReadDir(c.dir); err != nil || len(left) > 0 {
		t.Errorf("the run left %v behind (error: %v)", left, err)
	}
}

func TestContendersTakeTurns(t *testing.T) {
	var order string
	w := harness.Workload{Shape: harness.OneIn(1), Measure: func(t *harness.Trial) (harness.Outcome, error) {
		order += t.Contender.Name
		return harness.Outcome{Value: float64(len(order))}, nil
	}}
	r := tinyRunner(t, harness.Contender{Name: "a"}, harness.Contender{Name: "b"})
	r.runs = 3
	row, err := r.compare(w)
	if err != nil {
		t.Fatal(err)
	}
	if order != "abbaab" || !slices.Equal(row.entries[0].samples, report.Samples{1, 4, 5}) {
		t.Errorf("the order was %s, and the first contender has %v", order, row.entries[0].samples)
	}
}

func TestProfileIsWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpu.prof")
	c := tinyConfig(t, "-only", "^append/async$", "-stores", "braid", "-runs", "2", "-cpuprofile", path)
	if err := run(c, io.Discard, silent); err != nil {
		t.Fatal(err)
	}
	encoded, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := profile.ParseData(encoded); err != nil {
		t.Errorf("the profile does not parse: %v", err)
	}
}

func TestKeptChatStoreServesTwoProfiledRuns(t *testing.T) {
	keep, profile := filepath.Join(t.TempDir(), "kept"), filepath.Join(t.TempDir(), "cpu.prof")
	var loadedAt []time.Time
	for range 2 {
		c := tinyConfig(t, "-only", "^chat/warm$", "-stores", "bbolt", "-keep", keep, "-rate", "777", "-cpuprofile", profile)
		var out strings.Builder
		if err := run(c, &out, silent); err != nil || !strings.Contains(out.String(), "At 777 a second") {
			t.Fatalf("the run gave %v, and:\n%s", err, &out)
		}
		summaries, err := filepath.Glob(filepath.Join(keep, "*.json"))
		if err != nil || len(summaries) != 2 {
			t.Fatalf("the run kept %v (error: %v)", summaries, err)
		}
		info, err := os.Stat(summaries[0])
		if err != nil {
			t.Fatal(err)
		}
		loadedAt = append(loadedAt, info.ModTime())
	}
	if !loadedAt[0].Equal(loadedAt[1]) {
		t.Error("the second run loaded the store again")
	}
	if err := errors.Join(os.Remove(profile), os.Remove(profile+".bbolt")); err != nil {
		t.Errorf("a profile is missing: %v", err)
	}
}

func TestMigrationOfAGivenStore(t *testing.T) {
	c := tinyConfig(t, "-only", "^migrate/", "-format1", "../tests/compat/testdata/format1/clean")
	var out strings.Builder
	if err := run(c, &out, silent); err != nil || !strings.Contains(out.String(), "disk after") {
		t.Errorf("the run gave %v, and:\n%s", err, &out)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for _, args := range [][]string{{"-messages", "10"}, {"-runs", "0"}, {"-steady", "0"}, {"-settle", "0"},
		{"-idle", "0"}, {"-sustain", "0"}, {"-budget", "-1s"}, {"-stores", "pebble,none"}, {"-only", "("},
		{"-rate", "-1"}, {"-rate", "NaN"}, {"-rate", "100", "-check"}, {"append/async"}} {
		if _, err := parseFlags(args, io.Discard); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
	err := run(tinyConfig(t, "-only", "no-such-row"), io.Discard, silent)
	if err == nil || !strings.Contains(err.Error(), harness.Workloads[0].Name) {
		t.Errorf("a pattern that matches nothing gave %v, want an error that lists the rows", err)
	}
}

func TestReport(t *testing.T) {
	size := harness.Shape{Queues: 8, Depth: 1000}
	r := runResults{
		contenders: stores.All[:2],
		comparisons: []comparison{
			{
				"a", "x/s", size, []entry{
					{samples: report.Samples{9e6, 1e6, 3e6}}, {samples: report.Samples{2e6, 1e6}, partial: true},
				},
			},
		},
		findings: []finding{{"b", "MiB", size, report.Samples{0.5}}, {"b", "files", size, nil}},
	}
	var out strings.Builder
	if err := r.write(&out); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"a 8,000 8 x/s Braid 3,000,000 1,000,000–9,000,000 Pebble 1,500,000† 1,000,000–2,000,000 2.00",
		"b 8,000 8 MiB 0.50 0.50–0.50",
		"b 8,000 8 files not available",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
