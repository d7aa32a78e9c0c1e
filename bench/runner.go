package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// A runner takes rows through their runs.
type runner struct {
	config
	contenders []contender
	scratch    string    // holds a folder for each contender, and is the runner's to delete
	profiler   *profiler // nil without -cpuprofile
	progress   *log.Logger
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
	for _, s := range studies {
		if names = append(names, s.name); r.only.MatchString(s.name) {
			rows, err := r.study(s)
			if err != nil {
				return results, fmt.Errorf("%s: %w", s.name, err)
			}
			results.findings = append(results.findings, rows...)
		}
	}
	if results.empty() {
		return results, fmt.Errorf("-only matches none of %s", strings.Join(names, ", "))
	}
	return results, nil
}

// compare runs a workload. The contenders take turns, and a different one starts each run, so that
// a machine whose speed drifts treats them alike.
func (r *runner) compare(w workload) (comparison, error) {
	data := newDataset(w.shape(r.messages), r.seed)
	row := comparison{name: w.name, unit: w.unit, shape: data.shape, samples: make([]samples, len(r.contenders))}
	trials := make([]*trial, len(r.contenders))
	for i := range trials {
		trials[i] = r.newTrial(i, data)
		if w.preloaded {
			if err := trials[i].load(); err != nil {
				return row, fmt.Errorf("%s: load: %w", r.contenders[i].name, err)
			}
		}
	}
	for run := range r.runs {
		for turn := range trials {
			i := (run + turn) % len(trials)
			value, err := r.takeTurn(w, trials[i])
			if err != nil {
				return row, fmt.Errorf("%s: %w", r.contenders[i].name, err)
			}
			row.samples[i] = append(row.samples[i], value)
			r.progress.Printf("%s %d/%d: %s %s %s", w.name, run+1, r.runs, r.contenders[i].name, formatValue(value), w.unit)
		}
	}
	var err error
	for _, t := range trials {
		err = errors.Join(err, os.RemoveAll(t.dir))
	}
	return row, err
}

func (r *runner) newTrial(contender int, data *dataset) *trial {
	c := r.contenders[contender]
	t := &trial{contender: c, dir: filepath.Join(r.scratch, c.name), data: data, steady: r.steady, settle: r.settle, idle: r.idle}
	if contender == 0 {
		t.profiler = r.profiler
	}
	return t
}

func (r *runner) takeTurn(w workload, t *trial) (float64, error) {
	if err := flushFileSystem(r.scratch); err != nil {
		return 0, err
	}
	value, err := w.measure(t)
	if err == nil && !w.preloaded {
		err = os.RemoveAll(t.dir)
	}
	return value, err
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
			}
		}
		r.progress.Printf("%s %d/%d", s.name, run+1, r.runs)
	}
	return rows, nil
}
