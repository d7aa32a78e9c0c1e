package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A runner takes rows through their runs.
type runner struct {
	config
	scratch  string    // holds a directory for each contender, and is the runner's to delete
	profiler *profiler // nil without -cpuprofile
	progress *log.Logger
	loaded   map[shape][]*trial // by contender; nil for one whose store is not loaded yet
}

// runAll returns the rows that were completed, even with an error.
func (r *runner) runAll() (*report, error) {
	results := &report{config: r.config, contenders: r.contenders}
	var names []string
	for _, w := range workloads {
		if names = append(names, w.name); r.only.MatchString(w.name) {
			row, err := r.compare(w)
			if err != nil {
				return results, fmt.Errorf("%s: %w", w.name, err)
			}
			results.comparisons = append(results.comparisons, row)
		}
	}
	if err := r.unload(); err != nil {
		return results, err
	}
	var failures error // of studies, which do not stop the others
	for _, s := range studies {
		if names = append(names, s.name); r.studies && r.only.MatchString(s.name) {
			rows, err := r.study(s)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
			}
			results.findings = append(results.findings, rows...)
		}
	}
	if results.empty() && failures == nil {
		return results, fmt.Errorf("-only matches none of %s", strings.Join(names, ", "))
	}
	return results, failures
}

// compare runs a workload. The contenders take turns, and a different one starts each run, so that
// a machine whose speed drifts treats them alike.
func (r *runner) compare(w workload) (comparison, error) {
	data := newDataset(w.shape(r.messages), r.seed)
	row := comparison{name: w.name, unit: w.unit, shape: data.shape, entries: make([]entry, len(r.contenders))}
	for i, c := range r.contenders {
		row.entries[i].absent = whyAbsent(c, w)
	}
	for run := range r.runs {
		for turn := range r.contenders {
			i := (run + turn) % len(r.contenders)
			e, name := &row.entries[i], r.contenders[i].name
			if e.absent != "" {
				continue
			}
			start := time.Now()
			result, err := r.takeTurn(w, i, data)
			if err != nil {
				return row, fmt.Errorf("%s: %w", name, err)
			}
			e.samples, e.partial = append(e.samples, result.value), e.partial || result.partial
			r.progress.Printf("%s %d/%d: %s %s%s %s (the turn took %.1f s)",
				w.name, run+1, r.runs, name, formatValue(result.value), e.mark(), w.unit, time.Since(start).Seconds())
		}
	}
	return row, nil
}

// whyAbsent gives the reason why a contender sits a row out, or "".
func whyAbsent(c contender, w workload) string {
	switch {
	case w.cold && !canDropPages:
		return "this system cannot drop pages"
	case c.cannot != nil:
		return c.cannot(w)
	}
	return ""
}

func (r *runner) newTrial(contender int, data *dataset) *trial {
	c := r.contenders[contender]
	t := &trial{contender: c, dir: filepath.Join(r.scratch, c.name), data: data, steady: r.steady, settle: r.settle, idle: r.idle}
	if c.name == braidName {
		t.profiler = r.profiler
	}
	return t
}

func (r *runner) takeTurn(w workload, contender int, data *dataset) (result outcome, err error) {
	t := r.newTrial(contender, data)
	if w.preloaded {
		if t, err = r.loadOnce(contender, data); err != nil {
			return result, fmt.Errorf("load: %w", err)
		}
	}
	if t.budget = r.budget; runsInFull(w.name, t.contender) {
		t.budget = unlimited
	}
	if err := flushFileSystem(r.scratch); err != nil {
		return result, err
	}
	result, err = w.measure(t)
	if err == nil && !w.preloaded {
		err = os.RemoveAll(t.dir)
	}
	return result, err
}

// loadOnce returns the trial that holds a contender's store of a dataset. It is always loaded in full.
func (r *runner) loadOnce(contender int, data *dataset) (*trial, error) {
	if r.loaded == nil {
		r.loaded = map[shape][]*trial{}
	}
	if r.loaded[data.shape] == nil {
		r.loaded[data.shape] = make([]*trial, len(r.contenders))
	}
	if t := r.loaded[data.shape][contender]; t != nil {
		return t, nil
	}
	t := r.newTrial(contender, data)
	t.dir, t.budget = fmt.Sprintf("%s-%dx%d", t.dir, data.queues, data.depth), r.budget
	r.loaded[data.shape][contender] = t
	return t, t.load()
}

func (r *runner) unload() (err error) {
	for _, trials := range r.loaded {
		for _, t := range trials {
			if t != nil {
				err = errors.Join(err, os.RemoveAll(t.dir))
			}
		}
	}
	r.loaded = nil
	return err
}

// study runs a study, and returns a row for each of its figures.
func (r *runner) study(s study) ([]finding, error) {
	data := newDataset(s.shape(r.messages), r.seed)
	var rows []finding
	for run := range r.runs {
		if err := flushFileSystem(r.scratch); err != nil {
			return nil, err
		}
		t := r.newTrial(0, data)
		figures, err := s.measure(t)
		if err = errors.Join(err, os.RemoveAll(t.dir)); err != nil {
			return nil, err
		}
		for i, f := range figures {
			if run == 0 {
				rows = append(rows, finding{name: s.name, label: f.label, shape: data.shape})
			}
			if f.known {
				rows[i].samples = append(rows[i].samples, f.value)
				r.progress.Printf("%s %d/%d: %s: %s", s.name, run+1, r.runs, f.label, formatValue(f.value))
			}
		}
	}
	return rows, nil
}
