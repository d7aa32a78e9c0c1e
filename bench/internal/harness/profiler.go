package harness

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/google/pprof/profile"
)

// A Profiler times parts of the work, and gathers one CPU profile of them all. A nil one only times.
type Profiler struct {
	parts []*profile.Profile // the runtime cannot pause a profile, so each part has its own
}

// Time returns how long fn takes, not counting the collection of garbage that was left before it.
func (p *Profiler) Time(fn func() error) (time.Duration, error) {
	runtime.GC()
	if p == nil {
		return Stopwatch(fn)
	}
	var encoded bytes.Buffer
	if err := pprof.StartCPUProfile(&encoded); err != nil {
		return 0, fmt.Errorf("start the profile: %w", err)
	}
	elapsed, err := Stopwatch(fn)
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

// Stopwatch returns how long fn takes.
func Stopwatch(fn func() error) (time.Duration, error) {
	start := time.Now()
	err := fn()
	return time.Since(start), err
}

// AddFile adds a profile that another process has saved.
func (p *Profiler) AddFile(path string) error {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	part, err := profile.ParseData(encoded)
	if err != nil {
		return fmt.Errorf("read the profile %s: %w", path, err)
	}
	p.parts = append(p.parts, part)
	return nil
}

// Save merges the profiles of all timed parts into one file. A nil profiler writes nothing.
func (p *Profiler) Save(path string) error {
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
