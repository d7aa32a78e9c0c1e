package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid/bench/internal/aged"
	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/inbox"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
	"github.com/braidlog/braid/bench/internal/studies"
)

// A runner takes rows through their runs.
type runner struct {
	config
	scratch  string            // holds a directory for each contender, and is the runner's to delete
	profiler *harness.Profiler // nil without -cpuprofile
	progress *log.Logger
	loaded   map[harness.Shape][]*harness.Trial // by contender; nil for one whose store is not loaded yet
}

// runAll returns the rows that were completed, even with an error.
func (r *runner) runAll() (*runResults, error) {
	results := &runResults{config: r.config, contenders: r.contenders}
	var names []string
	for _, w := range chat.Workloads {
		names = append(names, w.Name)
		if r.only.MatchString(w.Name) {
			row, err := r.compareChat(w)
			if err != nil {
				return results, fmt.Errorf("%s: %w", w.Name, err)
			}
			results.comparisons = append(results.comparisons, row)
		}
	}
	for _, w := range harness.Workloads {
		names = append(names, w.Name)
		if r.only.MatchString(w.Name) {
			row, err := r.compare(w)
			if err != nil {
				return results, fmt.Errorf("%s: %w", w.Name, err)
			}
			results.comparisons = append(results.comparisons, row)
		}
	}
	if err := r.unload(); err != nil {
		return results, err
	}
	var failures error // of studies, which do not stop the others
	for _, s := range studies.All {
		names = append(names, s.Name)
		if (r.studies || hasTarget(s.Name)) && r.only.MatchString(s.Name) {
			rows, err := r.study(s)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s.Name, err))
			}
			results.findings = append(results.findings, rows...)
		}
	}
	names = append(names, inbox.Names...)
	if inbox.Chosen(r.only) {
		var err error
		results.inbox, err = r.timeInbox()
		failures = errors.Join(failures, err)
	}
	names = append(names, aged.Name)
	if aged.Chosen(r.only) {
		var err error
		results.aged, err = r.age()
		failures = errors.Join(failures, err)
	}
	if results.empty() && failures == nil {
		return results, fmt.Errorf("-only matches none of %s", strings.Join(names, ", "))
	}
	return results, failures
}

// compare runs a workload. The contenders take turns, and a different one starts each run, so that
// a machine whose speed drifts treats them alike.
func (r *runner) compare(w harness.Workload) (comparison, error) {
	data := harness.NewDataset(w.Shape(r.messages), r.seed)
	row := comparison{name: w.Name, unit: w.Unit, shape: data.Shape, entries: make([]entry, len(r.contenders))}
	for i, c := range r.contenders {
		row.entries[i] = emptyEntry(c, w)
	}
	for run := range r.runs {
		for turn := range r.contenders {
			i := (run + turn) % len(r.contenders)
			e, name := &row.entries[i], r.contenders[i].Name
			if e.omitted || e.absent != "" {
				continue
			}
			start := time.Now()
			result, err := r.takeTurn(w, i, data)
			if err != nil {
				return row, fmt.Errorf("%s: %w", name, err)
			}
			e.samples = append(e.samples, result.Value)
			if w.Plan != nil {
				e.owed = append(e.owed, float64(result.OwedBytes)/harness.Mebibyte)
			}
			e.partial = e.partial || result.Partial
			r.progress.Printf("%s %d/%d: %s %s%s %s (the turn took %.1f s)",
				w.Name, run+1, r.runs, name, report.FormatValue(result.Value), e.footnote(), w.Unit, time.Since(start).Seconds())
		}
	}
	return row, nil
}

// emptyEntry returns a contender's entry in a row before its first turn.
func emptyEntry(c harness.Contender, w harness.Workload) entry {
	reason := whyAbsent(c, w)
	if reason != "" && (c.Bound || c.Variant) {
		return entry{omitted: true}
	}
	return entry{absent: reason}
}

// whyAbsent gives the reason why a contender sits a row out, or "".
func whyAbsent(c harness.Contender, w harness.Workload) string {
	switch {
	case w.Cold && !machine.CanDropPages:
		return "this system cannot drop pages"
	case c.Cannot != nil:
		return c.Cannot(w)
	}
	return ""
}

func (r *runner) newTrial(contender int, data *harness.Dataset) *harness.Trial {
	c := r.contenders[contender]
	t := &harness.Trial{
		Contender: c, Dir: filepath.Join(r.scratch, c.Name), Data: data,
		Steady: r.steady, QuietPeriod: r.quietPeriod, Idle: r.idle, TextPath: r.text, OldStore: r.oldStore,
	}
	if c.Name == stores.BraidName {
		t.Profiler = r.profiler
	}
	return t
}

func (r *runner) takeTurn(
	w harness.Workload, contender int, data *harness.Dataset,
) (result harness.Outcome, err error) {
	t := r.newTrial(contender, data)
	if w.Preloaded {
		if t, err = r.loadOnce(contender, data); err != nil {
			return result, fmt.Errorf("load: %w", err)
		}
	}
	t.Budget = r.budget
	if w.Preloaded && !w.Fresh {
		if err := t.Compact(); err != nil {
			return result, err
		}
	}
	if runsInFull(w.Name, t.Contender) {
		t.Budget = harness.Unlimited
	}
	if err := machine.FlushFileSystem(r.scratch); err != nil {
		return result, err
	}
	result, err = w.Measure(t)
	if err == nil && !w.Preloaded {
		err = os.RemoveAll(t.Dir)
	}
	return result, err
}

// loadOnce returns the trial that holds a contender's store of a dataset. It is always loaded in full.
func (r *runner) loadOnce(contender int, data *harness.Dataset) (*harness.Trial, error) {
	if r.loaded == nil {
		r.loaded = map[harness.Shape][]*harness.Trial{}
	}
	if r.loaded[data.Shape] == nil {
		r.loaded[data.Shape] = make([]*harness.Trial, len(r.contenders))
	}
	if t := r.loaded[data.Shape][contender]; t != nil {
		return t, nil
	}
	t := r.newTrial(contender, data)
	t.Dir = fmt.Sprintf("%s-%dx%d", t.Dir, data.Queues, data.Depth)
	t.Budget = r.budget
	r.loaded[data.Shape][contender] = t
	return t, t.LoadFresh()
}

func (r *runner) unload() (err error) {
	for _, trials := range r.loaded {
		for _, t := range trials {
			if t != nil {
				err = errors.Join(err, os.RemoveAll(t.Dir))
			}
		}
	}
	r.loaded = nil
	return err
}

// study runs a study, and returns a row for each of its figures.
func (r *runner) study(s studies.Study) ([]finding, error) {
	data := harness.NewDataset(s.Shape(r.messages), r.seed)
	var rows []finding
	for run := range r.runs {
		if err := machine.FlushFileSystem(r.scratch); err != nil {
			return nil, err
		}
		t := r.newTrial(0, data)
		figures, err := s.Measure(t)
		if err = errors.Join(err, os.RemoveAll(t.Dir)); err != nil {
			return nil, err
		}
		for i, f := range figures {
			if run == 0 {
				rows = append(rows, finding{name: s.Name, label: f.Label, shape: data.Shape})
			}
			if f.Known {
				rows[i].samples = append(rows[i].samples, f.Value)
				r.progress.Printf("%s %d/%d: %s: %s", s.Name, run+1, r.runs, f.Label, report.FormatValue(f.Value))
			}
		}
	}
	return rows, nil
}

// timeInbox runs the study of an inbox and of keyed state.
func (r *runner) timeInbox() ([]inbox.Row, error) {
	return inbox.Run(inbox.Orders{
		Messages: r.messages / 2 * inboxHalves, Runs: r.runs, Seed: r.seed, Only: r.only,
		SQLite:   slices.ContainsFunc(r.contenders, func(c harness.Contender) bool { return c.Name == stores.SQLiteName }),
		TextPath: r.text, QuietPeriod: r.quietPeriod, Dir: r.scratch, Keep: r.keep,
		Profiler: r.profiler, Progress: r.progress,
	})
}

// age runs the study of aged stores. It runs once, since each of its figures is already a median of turns.
func (r *runner) age() (aged.Result, error) {
	result, err := aged.Run(aged.Orders{
		Messages: r.messages / agedDivisor, Seed: r.seed, Only: r.only, Dir: r.scratch, Keep: r.keep,
		Profiler: r.profiler, Progress: r.progress,
	})
	if err != nil {
		return result, fmt.Errorf("%s: %w", aged.Name, err)
	}
	return result, nil
}
