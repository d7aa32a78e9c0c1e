package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/chatstores"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
)

// hasChat reports whether a contender takes part in the chat rows.
func hasChat(name string) bool {
	return slices.ContainsFunc(chatstores.All, func(c chat.Contender) bool { return c.Name == name })
}

// compareChat runs a chat row once, since a rate is already of many runs and a size does not vary.
func (r *runner) compareChat(w chat.Workload) (row comparison, err error) {
	size := w.Size.Times(float64(r.messages) / fullMessages)
	row = comparison{name: w.Name, unit: chat.Unit, entries: make([]entry, len(r.contenders))}
	if w.Compacted {
		row.unit = harness.DiskUnit
	}
	row.shape = harness.Shape{Queues: size.Conversations, Depth: size.Messages / size.Conversations}
	cgroup, whyNot := r.limitMemory(size.MemoryBytes)
	if cgroup != "" {
		defer func() { err = errors.Join(err, cgroup.Remove()) }()
	}
	turns := map[int]chat.Orders{} // by contender
	for i, c := range r.contenders {
		switch {
		case !hasChat(c.Name):
			row.entries[i].omitted = true
		case whyNot != nil:
			row.entries[i].absent = whyNot.Error()
		default:
			turns[i] = chat.Orders{
				Contender: c.Name, Workload: w, Size: size, Seed: r.seed, Dir: filepath.Join(r.scratch, c.Name),
				TextPath: r.text, Duration: r.sustain, QuietPeriod: r.quietPeriod, Rate: r.rate, Cgroup: cgroup,
			}
		}
	}
	diskBytes, err := r.loadChat(turns)
	if err != nil {
		return row, err
	}
	for _, i := range slices.Sorted(maps.Keys(turns)) {
		if w.Compacted {
			row.entries[i].samples = report.Samples{diskBytes[i]}
			err = errors.Join(err, os.RemoveAll(turns[i].Dir))
			continue
		}
		result, err := r.takeChatTurn(turns[i])
		if err != nil {
			return row, fmt.Errorf("%s: %w", turns[i].Contender, err)
		}
		result.DiskBytes = diskBytes[i]
		row.entries[i] = entry{samples: report.Samples{result.HighestRate}, chat: &result}
	}
	return row, err
}

// limitMemory makes a control group with a limit, unless that is zero.
func (r *runner) limitMemory(bytes int64) (_ machine.Cgroup, err error) {
	if bytes == 0 {
		return "", nil
	}
	if bytes < chat.MinMemoryBytes {
		return "", errors.New("-messages is too small for a limit on memory")
	}
	parent := machine.Cgroup(r.cgroup)
	if parent == "" {
		parent, err = machine.OwnCgroup()
		if err != nil {
			return "", fmt.Errorf("memory cannot be limited: %w", err)
		}
	}
	child, err := parent.NewChild(bytes)
	if err != nil {
		return "", fmt.Errorf("memory cannot be limited, so give -cgroup: %w", err)
	}
	return child, nil
}

// loadChat loads the stores side by side, one on each processor. It returns each one's bytes of disk for a message.
func (r *runner) loadChat(turns map[int]chat.Orders) ([]float64, error) {
	diskBytes := make([]float64, len(r.contenders))
	failures := make([]error, len(r.contenders))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var running sync.WaitGroup
	for i, o := range turns {
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			start := time.Now()
			loaded, err := r.loadOrCopy(o)
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", o.Contender, err)
				return
			}
			diskBytes[i] = loaded.DiskBytes
			r.progress.Printf("%s: %s is loaded, with %.1f %s (that took %.1f s)",
				o.Workload.Name, o.Contender, loaded.DiskBytes, harness.DiskUnit, time.Since(start).Seconds())
		})
	}
	running.Wait()
	return diskBytes, errors.Join(failures...)
}

// loadOrCopy puts a loaded store in its directory. With -keep, that is a copy of one that is loaded only once.
func (r *runner) loadOrCopy(o chat.Orders) (loaded chat.Loaded, _ error) {
	if r.keep == "" || o.Workload.Compacted {
		return chat.Load(o)
	}
	name := fmt.Sprintf("%s-%s-%d-%d-%08x",
		path.Base(o.Workload.Name), o.Contender, o.Size.Messages, o.Seed, crc32.ChecksumIEEE([]byte(o.TextPath)))
	kept := o
	kept.Dir = filepath.Join(r.keep, name)
	summaryPath := kept.Dir + ".json" // It is written last, so a store without one is not whole.
	summary, err := os.ReadFile(summaryPath)
	if errors.Is(err, fs.ErrNotExist) {
		summary, err = loadAnew(kept, summaryPath)
	}
	if err != nil {
		return loaded, fmt.Errorf("-keep: %w", err)
	}
	if err := json.Unmarshal(summary, &loaded); err != nil {
		return loaded, fmt.Errorf("-keep: %s: %w", summaryPath, err)
	}
	return loaded, os.CopyFS(o.Dir, os.DirFS(kept.Dir))
}

// loadAnew loads a store in place of any that an interrupted run has left, and saves and returns its summary.
func loadAnew(o chat.Orders, summaryPath string) (summary []byte, _ error) {
	if err := errors.Join(os.RemoveAll(o.Dir), os.MkdirAll(filepath.Dir(o.Dir), 0o777)); err != nil {
		return nil, err
	}
	loaded, err := chat.Load(o)
	if err != nil {
		return nil, err
	}
	summary, err = json.Marshal(loaded)
	if err != nil {
		return nil, err
	}
	return summary, os.WriteFile(summaryPath, summary, 0o666)
}

func (r *runner) takeChatTurn(o chat.Orders) (chat.Result, error) {
	joinsProfile := r.profiler != nil && o.Contender == stores.BraidName
	if joinsProfile {
		o.Profile = filepath.Join(r.scratch, "chat.prof")
	} else if r.profiler != nil {
		o.Profile = r.cpuProfile + "." + o.Contender
	}
	start := time.Now()
	result, err := chat.Measure(o)
	if err != nil {
		return result, err
	}
	r.progress.Printf("%s: %s %s %s, and %s unpaced (the turn took %.1f s)", o.Workload.Name, o.Contender,
		report.FormatValue(result.HighestRate), chat.Unit, report.Abbreviate(result.MostRate), time.Since(start).Seconds())
	if joinsProfile {
		if err := r.profiler.AddFile(o.Profile); err != nil {
			return result, err
		}
	}
	return result, os.RemoveAll(o.Dir)
}

// A chatFigure is one line of a chat row's own table.
type chatFigure struct {
	label  string
	format func(*chat.Result) string
}

// chatFigures lists the lines, most of which are of the run at one rate.
func chatFigures(rate float64) []chatFigure {
	const mib = 1 << 20
	number := func(label string, of func(*chat.Result) float64) chatFigure {
		return chatFigure{label, func(r *chat.Result) string {
			if of(r) < 0 {
				return "not available"
			}
			return report.Abbreviate(of(r))
		}}
	}
	shared := fmt.Sprintf("At %s a second: ", report.FormatValue(rate))
	figures := []chatFigure{
		number(fmt.Sprintf("Calls a second with 99%% under %d ms", chat.LatencyLimit.Milliseconds()),
			func(r *chat.Result) float64 { return r.HighestRate }),
		number("Calls a second if no client waits", func(r *chat.Result) float64 { return r.MostRate }),
		number("% of the time that a hypervisor took", func(r *chat.Result) float64 { return r.StolenPercent }),
		{shared + "ms for a call (median, 99%, 99.9%)", func(r *chat.Result) string { return formatLatency(r.Shared.All) }},
	}
	for i, kind := range chat.Kinds {
		format := func(r *chat.Result) string { return formatLatency(r.Shared.ByKind[i]) }
		figures = append(figures, chatFigure{"… " + kind.Name, format})
	}
	return append(figures,
		number(shared+"µs of processor a call", func(r *chat.Result) float64 { return r.CPUMicros }),
		number("… reads of the device", func(r *chat.Result) float64 { return r.DeviceReads }),
		number("… bytes read", func(r *chat.Result) float64 { return r.DeviceReadBytes }),
		number("… bytes written", func(r *chat.Result) float64 { return r.DeviceWriteBytes }),
		number("Bytes of disk a message, as loaded", func(r *chat.Result) float64 { return r.DiskBytes }),
		number("MiB of background work owed", func(r *chat.Result) float64 { return float64(r.OwedBytes) / mib }),
		number("MiB of heap, at most", func(r *chat.Result) float64 { return float64(r.PeakHeapBytes) / mib }),
		number("ms to open and read, after a kill", func(r *chat.Result) float64 { return milliseconds(r.FirstRead) }),
		number("… and to write", func(r *chat.Result) float64 { return milliseconds(r.FirstWrite) }))
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func formatLatency(l chat.Latency) string {
	if l.Calls == 0 {
		return "no call"
	}
	var parts []string
	for _, d := range []time.Duration{l.Median, l.P99, l.P999} {
		parts = append(parts, report.Abbreviate(math.Round(milliseconds(d)*10)/10))
	}
	return strings.Join(parts, ", ")
}

// chatTable has all that was measured in a chat row, with a column for each store. It is nil for any other row.
func (r *runResults) chatTable(row comparison) [][]string {
	figures := chatFigures(cmp.Or(r.config.rate, chat.SharedRate))
	table := [][]string{{row.name}}
	for _, f := range figures {
		table = append(table, []string{f.label})
	}
	for i, e := range row.entries {
		if e.chat == nil {
			continue
		}
		table[0] = append(table[0], r.contenders[i].Name)
		for j, f := range figures {
			table[j+1] = append(table[j+1], f.format(e.chat))
		}
	}
	if len(table[0]) == 1 {
		return nil
	}
	return table
}
