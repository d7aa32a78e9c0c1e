//go:build linux

package soak

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

const (
	sampleEvery = time.Second
	// warmUp is how long the store takes to reach its size: the dedupe window, and a little more.
	warmUp = dedupeWindow + 20*time.Second
	// startUp is how long a process takes to open and map what it uses.
	startUp = 15 * time.Second
	// fewestSamples make a life worth checking, and a run of growthCheckedFrom has such a life.
	fewestSamples     = 60
	growthCheckedFrom = 4 * time.Minute

	// A gauge is stable if its median in the last third of the samples is at most that in the first
	// third, plus this share of it, plus the gauge's slack.
	tolerance = 0.15
)

// The slack is about the swing of a gauge between one Compact and the next, as segments and index files
// pile up and merge.
var gauges = [...]struct {
	name  string
	slack int64
}{{"heap KiB", 512}, {"descriptors", 8}, {"mappings", 16}, {"disk KiB", 3072}}

// A sample is a reading of each gauge.
type sample struct {
	Values [len(gauges)]int64

	life    int
	at, age time.Duration // since the run began, and the life
}

// takeSample measures this process and a store's directory.
func takeSample(dir string) (*sample, error) {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, fdErr := os.ReadDir("/proc/self/fd")
	mappings, mapsErr := os.ReadFile("/proc/self/maps")
	var disk int64
	walkErr := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // the cleaner was quicker
			return nil
		}
		if err == nil {
			disk += info.Size()
		}
		return err
	})
	values := [...]int64{
		int64(memory.HeapAlloc >> 10), int64(len(descriptors)), int64(bytes.Count(mappings, []byte("\n"))), disk >> 10,
	}
	return &sample{Values: values}, errors.Join(fdErr, mapsErr, walkErr)
}

// checkGrowth checks each long life, where a process would leak, and the whole run, where the store would.
// It returns a table of the medians.
func checkGrowth(samples []sample) (table string, err error) {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.at < warmUp || s.age < startUp })
	table = fmt.Sprintf("%-8s %7s", "", "samples")
	for _, g := range gauges {
		table += fmt.Sprintf(" %16s", g.name)
	}
	checked := 0
	checkPart := func(name string, part []sample) {
		if len(part) < fewestSamples {
			return
		}
		checked++
		table += fmt.Sprintf("\n%-8s %7d", name, len(part))
		for i, g := range gauges {
			early, late := median(part[:len(part)/3], i), median(part[len(part)-len(part)/3:], i)
			table += fmt.Sprintf(" %16s", fmt.Sprintf("%d -> %d", early, late))
			if limit := early + int64(tolerance*float64(early)) + g.slack; late > limit {
				err = errors.Join(err, fmt.Errorf("%s: %s rose from %d to %d, past %d", name, g.name, early, late, limit))
			}
		}
	}
	for rest := samples; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].life == rest[0].life {
			n++
		}
		checkPart(fmt.Sprint("life ", rest[0].life), rest[:n])
		rest = rest[n:]
	}
	if checked == 0 {
		return table, errors.New("no life was long enough to check")
	}
	checkPart("the run", samples)
	return table, err
}

func median(samples []sample, gauge int) int64 {
	values := make([]int64, len(samples))
	for i, s := range samples {
		values[i] = s.Values[gauge]
	}
	slices.Sort(values)
	return values[len(values)/2]
}
