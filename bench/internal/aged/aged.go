// Package aged ages two stores by three months of simulated chat, one with ten times as much of everything as the
// other, and times every public call on both.
//
// The stores have default settings but for two topics' policies, and only the background's own steps keep them up. A
// call does like work in both, and its answer is checked against a model of the history, outside the timed part. The
// stores are opened with Options.Async, since a sync costs the same at any size and would hide what does not.
//
// A room has the same size in both stores, while the lobby, the compacted queue and the journal are ten times as long
// in the larger. For each call, both stores are reopened and given the same warm-up, and then take short turns. The
// rate that a call keeps is the median, over the pairs of turns, of the larger store's rate over the smaller's.
package aged

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

const (
	// Name is the study's. Each call's name starts with it.
	Name = "aged"
	// FootprintName is that of the part which measures heap and descriptors.
	FootprintName = Name + "/footprint"

	// growth is how many times as large the second store is.
	growth = 10
	// minUnits leaves every deletion something to delete.
	minUnits = 60
)

// ctx is the context of every call. Nothing cancels the study but the end of the process.
var ctx = context.Background()

// Orders say how to run the study.
type Orders struct {
	Messages int // in the history of the smaller store, roughly
	Seed     uint64
	Only     *regexp.Regexp // chooses the calls by their names
	Dir      string         // for the stores; the caller removes it
	Keep     string         // if not empty, a directory in which aged stores are kept for later runs
	Profiler *harness.Profiler
	Progress *log.Logger
}

// Chosen reports whether a pattern matches any part of the study.
func Chosen(only *regexp.Regexp) bool {
	return only.MatchString(FootprintName) || len(chosenCalls(only)) > 0
}

// Run ages the two stores and measures them.
func Run(o Orders) (Result, error) {
	m, err := measure(o)
	if err != nil {
		return Result{}, err
	}
	return Result{Tables: m.tables(), Rates: m.judgeRates(), Footprint: m.judgeFootprint()}, nil
}

func measure(o Orders) (_ *measurements, err error) {
	var pair [2]*store
	m := new(measurements)
	units := max(o.Messages/messagesPerUnit, minUnits)
	for i, n := range []int{units, growth * units} {
		start := time.Now()
		pair[i], err = agedStore(o, n)
		if err != nil {
			return nil, fmt.Errorf("age a store: %w", err)
		}
		m.messages[i] = pair[i].Appended
		o.Progress.Printf("%s: %d messages have been through a store (that took %.1f s)",
			Name, pair[i].Appended, time.Since(start).Seconds())
	}
	defer func() { err = errors.Join(err, pair[0].close(), pair[1].close()) }()
	if err := machine.FlushFileSystem(o.Dir); err != nil {
		return nil, err
	}
	if o.Only.MatchString(FootprintName) {
		m.footprint, err = measureFootprint(pair)
		if err != nil {
			return nil, fmt.Errorf("footprint: %w", err)
		}
	}
	_, err = o.Profiler.Time(func() error { return m.timeCalls(o, pair) })
	if err != nil {
		return nil, err
	}
	for _, s := range pair {
		if err := s.while(s.audit); err != nil {
			return nil, fmt.Errorf("after the calls: %w", err)
		}
	}
	return m, nil
}

func (m *measurements) timeCalls(o Orders, pair [2]*store) error {
	for _, c := range chosenCalls(o.Only) {
		start := time.Now()
		t, err := timeCall(c, pair)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name(), err)
		}
		m.timings = append(m.timings, t)
		o.Progress.Printf("%s: %s and %s (the turns took %.1f s)",
			c.name(), formatSeconds(t.steady[0]), formatSeconds(t.steady[1]), time.Since(start).Seconds())
	}
	return nil
}

// allCalls lists the calls in the order in which they run. Those that change the stores most come last.
func allCalls() []call {
	return slices.Concat(readCalls(), lifeCycleCalls(), writeCalls(), deleteCalls(), maintenanceCalls())
}

func chosenCalls(only *regexp.Regexp) []call {
	return slices.DeleteFunc(allCalls(), func(c call) bool { return !only.MatchString(c.name()) })
}

// agedStore returns a closed store that has lived through a history. With Keep, it is a copy of one that is aged once.
func agedStore(o Orders, units int) (*store, error) {
	name := fmt.Sprintf("%s-%d-%d", Name, units, o.Seed)
	dir := filepath.Join(o.Dir, name)
	if o.Keep == "" {
		m, err := age(dir, units, o.Seed)
		if err != nil {
			return nil, err
		}
		return newStore(dir, m), nil
	}
	kept := filepath.Join(o.Keep, name)
	modelPath := kept + ".gob" // It is written last, so a store without one is not whole.
	m, err := loadModel(modelPath)
	if errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.RemoveAll(kept), os.MkdirAll(o.Keep, 0o777)); err != nil {
			return nil, err
		}
		m, err = age(kept, units, o.Seed)
		if err != nil {
			return nil, err
		}
		err = saveModel(modelPath, m)
	}
	if err != nil {
		return nil, fmt.Errorf("-keep: %s: %w", modelPath, err)
	}
	return newStore(dir, m), os.CopyFS(dir, os.DirFS(kept))
}

func loadModel(path string) (*model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	m := new(model)
	err = gob.NewDecoder(f).Decode(m)
	return m, errors.Join(err, f.Close())
}

func saveModel(path string, m *model) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	err = gob.NewEncoder(f).Encode(m)
	return errors.Join(err, f.Close())
}
