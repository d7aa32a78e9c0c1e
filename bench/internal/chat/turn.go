package chat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
	"github.com/braidlog/braid/internal/base/childproc"
)

// ordersVariable holds the Orders of a child process.
const ordersVariable = "BRAID_BENCH_CHAT"

// Orders describe one store's turn in a row.
type Orders struct {
	Contender string
	Workload  Workload
	Size      Size // that of the workload, scaled
	Seed      uint64
	Dir       string
	TextPath  string        // see harness.ReadText
	Duration  time.Duration // for which a rate has to be sustained
	// QuietPeriod is for how long a loaded store must stay unchanged, if it cannot tell that it has settled.
	QuietPeriod time.Duration
	// Rate, if set, is offered in place of SharedRate, for the whole Duration, and no other is tried.
	Rate float64
	// Cgroup limits the memory of the processes that are measured. It is empty if the row has no limit.
	Cgroup machine.Cgroup
	// Profile is the file for a CPU profile of the run at Rate, or else of the one in which no client waits.
	Profile string

	Part part
	Last lastWrite // for the recovery
}

// A part is what one process of a turn does.
type part string

const (
	loading    part = "load"
	serving    part = "serve"
	recovering part = "recover"
)

// A lastWrite is the last that a store has acknowledged before it is killed.
type lastWrite struct {
	Rank   rank
	Offset Offset
}

// A Result is what a turn has measured. A cost is negative if this system cannot tell it.
type Result struct {
	// HighestRate is the row's figure. MostRate is what the store makes when no client waits, whatever the latency.
	HighestRate, MostRate float64

	Shared Run // at SharedRate, or at the rate that was ordered
	// These are of that run, and for each call.
	CPUMicros, DeviceReads, DeviceReadBytes, DeviceWriteBytes float64

	DiskBytes     float64 // for each message; it is left to the caller, who has it from Load
	OwedBytes     int64   // when the last run has ended
	PeakHeapBytes int64   // all memory that is not the page cache, the benchmark's own included
	// StolenPercent is how much of the runs' time a hypervisor has kept the processors waiting, which delays calls.
	StolenPercent float64

	// These count from the start of opening the store after a kill.
	FirstRead, FirstWrite time.Duration
}

// An event is the one report of a child.
type event struct {
	Result Result
	Last   lastWrite
	Loaded Loaded
	Error  string
}

// Load fills a new store with the history. It is not timed and has no memory limit, so several may run at once.
func Load(o Orders) (Loaded, error) {
	o.Part = loading
	e, err := runChild(o)
	if err != nil {
		return Loaded{}, err
	}
	usage, err := machine.MeasureDirectory(o.Dir)
	e.Loaded.DiskBytes = float64(usage.Bytes-e.Loaded.FreeBytes) / float64(o.Size.Messages)
	return e.Loaded, err
}

// Measure takes the rest of a turn, on a store that has been loaded. Nothing else should run meanwhile.
func Measure(o Orders) (Result, error) {
	if err := machine.FlushFileSystem(o.Dir); err != nil {
		return Result{}, err
	}
	// A page counts against the limit only if the limited process has read it itself.
	preparePages := machine.DropPages
	if o.Cgroup == "" {
		preparePages = machine.ReadPages
	}
	if err := preparePages(o.Dir); err != nil {
		return Result{}, err
	}
	o.Part = serving
	served, err := runChild(o)
	if err != nil {
		return Result{}, err
	}
	o.Part = recovering
	o.Last = served.Last
	recovered, err := runChild(o)
	served.Result.FirstRead = recovered.Result.FirstRead
	served.Result.FirstWrite = recovered.Result.FirstWrite
	return served.Result, err
}

// runChild has a process do one part, and kills it once it has reported.
func runChild(o Orders) (event, error) {
	// With an arena for each thread, glibc's malloc lets Pebble's cache take so much more than its size that the
	// memory limit kills the process.
	if err := os.Setenv("MALLOC_ARENA_MAX", "2"); err != nil {
		return event{}, err
	}
	events := make(chan event, 1)
	child, err := childproc.Start(ordersVariable, o, func(e event) { events <- e })
	if err != nil {
		return event{}, fmt.Errorf("%s: %w", o.Part, err)
	}
	var e event
	select {
	case e = <-events:
	case <-child.Broken():
		e.Error = "the process has ended early, perhaps for lack of memory"
	}
	err = child.Kill()
	if e.Error != "" {
		return e, errors.Join(fmt.Errorf("%s: %s", o.Part, e.Error), err)
	}
	return e, err
}

// ServeIfAsked returns at once, unless this process has been started for a part of a turn.
func ServeIfAsked(known []Contender) {
	obey := func(o Orders, report func(event)) error {
		i := slices.IndexFunc(known, func(c Contender) bool { return c.Name == o.Contender })
		if i < 0 {
			return fmt.Errorf("no store is named %q", o.Contender)
		}
		e, store, err := o.obey(known[i])
		if err != nil {
			return err
		}
		defer runtime.KeepAlive(store) // No finalizer may close it before the kill.
		report(e)
		select {}
	}
	childproc.ServeIfAsked(ordersVariable, obey, func(err error) event { return event{Error: err.Error()} })
}

// obey does the part that has been ordered. It returns the store if it leaves that open, to be killed.
func (o *Orders) obey(c Contender) (event, Store, error) {
	if o.Part != loading && o.Cgroup != "" {
		if err := o.Cgroup.Join(); err != nil {
			return event{}, nil, err
		}
		debug.SetMemoryLimit(o.Size.MemoryBytes * 2 / 3) // or the collector would let the heap pass the limit
	}
	w, err := newWorld(o)
	if err != nil {
		return event{}, nil, err
	}
	config := Config{Dir: o.Dir, MemoryBytes: o.Size.MemoryBytes}
	switch o.Part {
	case loading:
		loaded, err := w.fill(o, c, config)
		return event{Loaded: loaded}, nil, err
	case serving:
		return w.serve(o, c, config)
	}
	return w.recover(o.Last, c, config)
}

// serve opens a store that holds the history, and measures it.
func (w *world) serve(o *Orders, c Contender, config Config) (e event, _ Store, err error) {
	if err := w.replayHistory(func(arrival, Offset) error { return nil }); err != nil {
		return e, nil, err
	}
	debug.FreeOSMemory()
	s := session{world: w}
	s.store, err = c.Open(config)
	if err != nil {
		return e, nil, err
	}
	s.follower, err = w.follow(context.Background(), s.store)
	if err != nil {
		return e, nil, err
	}
	e.Result, err = s.measure(o)
	if err != nil {
		return e, nil, err
	}
	last := call{arrival: w.arrive(), choice: 1}
	e.Last = lastWrite{last.rank, w.next(last.rank)}
	_, err = (&client{world: w, store: s.store}).do(&last)
	return e, s.store, err
}

// recover times the opening of a store that has been killed, and checks that it has its last write.
func (w *world) recover(last lastWrite, c Contender, config Config) (e event, _ Store, _ error) {
	in := w.conversation(last.Rank)
	start := time.Now()
	s, err := c.Open(config)
	if err != nil {
		return e, nil, err
	}
	page, err := s.Page(in.name, End, new(Page))
	e.Result.FirstRead = time.Since(start)
	if err != nil {
		return e, nil, err
	}
	if len(page) == 0 {
		return e, nil, harness.Wrongf("%s is empty after the kill", in.name)
	}
	if _, err := w.check(nil, &page[len(page)-1], &in, last.Offset, last.Offset); err != nil {
		return e, nil, err
	}
	next := last.Offset + 1
	m, _ := w.message(nil, &in, next, next, page[len(page)-1].UnixNanos)
	got, _, err := s.Send(m)
	e.Result.FirstWrite = time.Since(start)
	if err != nil {
		return e, nil, err
	}
	if got != next {
		return e, nil, harness.Wrongf("after the kill a message gets offset %d, want %d", got, next)
	}
	return e, s, nil
}
