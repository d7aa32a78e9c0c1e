package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"
)

// A profiler times parts of the work, and gathers one CPU profile of them all. A nil one only times.
type profiler struct {
	parts []*profile.Profile // the runtime cannot pause a profile, so each part has its own
}

// time returns how long fn takes, not counting the collection of garbage that was left before it.
func (p *profiler) time(fn func() error) (time.Duration, error) {
	runtime.GC()
	if p == nil {
		return stopwatch(fn)
	}
	var encoded bytes.Buffer
	if err := pprof.StartCPUProfile(&encoded); err != nil {
		return 0, fmt.Errorf("start the profile: %w", err)
	}
	elapsed, err := stopwatch(fn)
	pprof.StopCPUProfile()
	if err != nil {
		return 0, err
	}
	part, err := profile.Parse(&encoded)
	if err != nil {
		return 0, fmt.Errorf("parse the profile: %w", err)
	}
	p.parts = append(p.parts, part)
	return elapsed, nil
}

func stopwatch(fn func() error) (time.Duration, error) {
	start := time.Now()
	err := fn()
	return time.Since(start), err
}

func (p *profiler) save(path string) error {
	if p == nil {
		return nil
	}
	if len(p.parts) == 0 {
		return fmt.Errorf("%s is not written: nothing was timed", path)
	}
	merged, err := profile.Merge(p.parts)
	if err != nil {
		return fmt.Errorf("merge the profiles: %w", err)
	}
	var encoded bytes.Buffer
	if err := merged.Write(&encoded); err != nil {
		return fmt.Errorf("encode the profile: %w", err)
	}
	return os.WriteFile(path, encoded.Bytes(), 0o666)
}
