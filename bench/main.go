// Bench runs Braid beside other embedded stores on the same work, and checks every store's answers.
//
//	cd bench && go run .
//	go run . -studies=false -check -markdown
//	go run . -only '^chat/' -text lines.jsonl.gz -chart comparison.svg
//	go run . -only '^chat/large$' -stores braid -keep loaded -rate 20000 -cpuprofile cpu.prof
//	go run . -only '^(follow/)?inbox' -keep loaded -text lines.jsonl.gz
//	go run . -only '^aged' -markdown
//	go run . -only '^aged/Queue.Info' -keep loaded -cpuprofile cpu.prof
//	go run . -stores pebble,bbolt -only '^read/'
//	go run . -only '^append/async$' -cpuprofile cpu.prof
//
// Build with CGO_CFLAGS="-O2 -g -DHAVE_FDATASYNC", or else SQLite calls fsync where the other stores call fdatasync.
// The large chat rows need a Linux control group, and are reported as not available if they may not make one.
//
// The first table compares the stores, which take turns within each row. Each chat row then has a table of its own, and
// the last ones hold what is measured of Braid alone. This package parses the flags, runs the rows and lays out their
// results. The rest is in internal/:
//
//	aged        every public call, in stores of two sizes that have lived for months
//	chat        a chat server's mix of calls, at fixed rates, with the checks of every answer
//	chatstores  Braid and each peer as a chat server's storage
//	harness     the dataset, the checks of every answer, and the rows that time one call each
//	inbox       a user's inbox beside SQLite's, and a page of keys, each in stores of two sizes
//	sqlite      a connection to SQLite, for chatstores and inbox
//	stores      Braid and each peer behind the interface of those rows
//	studies     the rows that measure Braid alone
//	machine     what the operating system reports or does for a measurement
//	report      medians, numbers and tables, shared with ./cluster
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/chatstores"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/stores"
	"github.com/braidlog/braid/bench/internal/studies"
)

const (
	// minMessages leaves the smallest row a message for each of its queues.
	minMessages = 2000
	// The targets are set for so many messages, and a median of so many runs.
	fullMessages, fullRuns = 2_000_000, 5
	// agedDivisor gives the aged stores 100,000 messages and a million, at the full size.
	agedDivisor = 20
	// inboxHalves of -messages give the inbox rows five million, at the full size.
	inboxHalves = 5
)

type config struct {
	messages    int
	runs        int
	seed        uint64
	only        *regexp.Regexp
	dir         string
	cpuProfile  string
	steady      time.Duration
	quietPeriod time.Duration
	idle        time.Duration
	sustain     time.Duration
	text        string
	cgroup      string
	keep        string
	rate        float64
	oldStore    string
	budget      harness.Budget
	contenders  []harness.Contender // Braid first
	studies     bool
	check       bool
	markdown    bool
	chart       string
}

func main() {
	log.SetFlags(0)
	runWriterIfAsked()
	c, err := parseFlags(os.Args[1:], os.Stderr)
	if err == nil {
		err = run(c, os.Stdout, log.Default())
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatalf("bench: %v", err)
	}
}

// runWriterIfAsked returns at once, unless a row has started this process as a child that is to be killed.
func runWriterIfAsked() {
	harness.ServeContenderWriter(stores.All)
	studies.ServeLapWriter()
	chat.ServeIfAsked(chatstores.All)
}

// define adds the flags that set a field directly.
func (c *config) define(flags *flag.FlagSet) {
	flags.IntVar(&c.messages, "messages", fullMessages, "messages in a full-sized row; the other rows scale with it")
	flags.IntVar(&c.runs, "runs", fullRuns, "runs of each row for each store, but for the chat and aged rows, which have one")
	flags.Uint64Var(&c.seed, "seed", 1, "seed of the keys, the bodies and the order of the work")
	flags.StringVar(&c.dir, "dir", os.TempDir(),
		"existing `directory` on the disk to measure; a sync on tmpfs costs nothing")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "",
		"write a CPU profile of Braid's timed parts to this `file`, and a peer's in a chat row to FILE.PEER")
	flags.DurationVar(&c.steady, "steady", time.Minute,
		"how long clean/steady appends; the background cleaner starts every 15 s")
	flags.DurationVar(&c.quietPeriod, "settle", 35*time.Second,
		"how long a store must stay unchanged to count as quiet; a checkpoint can take 30 s to come")
	flags.DurationVar(&c.idle, "idle", 10*time.Second,
		"how long the follow rows measure an idle store, and cold/10-gib one with no reader")
	flags.DurationVar((*time.Duration)(&c.budget), "budget", 1500*time.Millisecond,
		"how long a turn may be timed, unless the row's target names its store; 0 is no limit")
	flags.DurationVar(&c.sustain, "sustain", 30*time.Second,
		"how long a store has to keep up a rate in the chat rows; Braid's cleaner runs every 15 s")
	flags.StringVar(&c.text, "text", "",
		"`file` of the chat and inbox rows' text: gzipped JSON lines with a field \"text\"; by default Go's comments")
	flags.StringVar(&c.cgroup, "cgroup", "",
		"`directory` of a control group in which the large chat rows may make one; by default that of this process")
	flags.StringVar(&c.keep, "keep", "",
		"`directory` that keeps the chat, inbox and aged rows' stores for later runs; empty it when the format changes")
	flags.Float64Var(&c.rate, "rate", 0,
		"offer so many `calls` a second in the chat rows, and profile that run, in place of the search for the highest")
	flags.StringVar(&c.oldStore, "format1", "",
		"`directory` of a closed store of format 1 with no retention or compaction due, of which migrate/ takes a copy")
	flags.BoolVar(&c.studies, "studies", true, "run the rows that measure Braid alone and have no target too")
	flags.BoolVar(&c.check, "check", false, "hold the rows to their targets, and fail if any falls short or was not run")
	flags.BoolVar(&c.markdown, "markdown", false, "print the tables in Markdown")
	flags.StringVar(&c.chart, "chart", "", "draw the chat rows, or else those that were run, as SVG in this `file`")
}

func parseFlags(args []string, usage io.Writer) (config, error) {
	var c config
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	c.define(flags)
	names := flags.String("stores", "", "run only these `names` beside Braid, separated by commas: "+contenderNames())
	only := flags.String("only", "", "run only the rows whose names match this `regexp`")

	err := flags.Parse(args)
	switch {
	case err != nil:
		return c, err
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q; choose rows with -only", flags.Arg(0))
	case c.messages < minMessages || c.messages > math.MaxInt32:
		return c, fmt.Errorf("-messages must be from %d to %d", minMessages, math.MaxInt32)
	case c.runs < 1:
		return c, errors.New("-runs must be at least 1")
	case min(c.steady, c.quietPeriod, c.idle, c.sustain) <= 0:
		return c, errors.New("-steady, -settle, -idle and -sustain must be positive")
	case c.budget < 0:
		return c, errors.New("-budget must not be negative")
	case c.rate != 0 && !(c.rate >= 1):
		return c, errors.New("-rate must be at least 1")
	case c.rate != 0 && c.check:
		return c, errors.New("-check needs the highest rates, which -rate does not look for")
	}
	if c.contenders, err = chooseContenders(*names); err != nil {
		return c, fmt.Errorf("-stores: %w", err)
	}
	if c.only, err = regexp.Compile(*only); err != nil {
		return c, fmt.Errorf("-only: %w", err)
	}
	return c, nil
}

func contenderNames() string {
	var names []string
	for _, c := range stores.All {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}

// chooseContenders returns Braid and those in a list, whatever its case. An empty list means all.
func chooseContenders(list string) ([]harness.Contender, error) {
	if list == "" {
		return stores.All, nil
	}
	chosen := map[string]bool{stores.BraidName: true}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(stores.All, func(c harness.Contender) bool {
			return strings.EqualFold(c.Name, strings.TrimSpace(name))
		})
		if i < 0 {
			return nil, fmt.Errorf("%q is none of %s", name, contenderNames())
		}
		chosen[stores.All[i].Name] = true
	}
	return slices.DeleteFunc(slices.Clone(stores.All), func(c harness.Contender) bool { return !chosen[c.Name] }), nil
}

// run measures the chosen rows. If one fails, it still reports those before it.
func run(c config, out io.Writer, progress *log.Logger) error {
	scratch, err := os.MkdirTemp(c.dir, "braid-bench-")
	if err != nil {
		return fmt.Errorf("-dir: %w", err)
	}
	defer removeOnInterrupt(scratch)()
	r := &runner{config: c, scratch: scratch, progress: progress}
	if c.cpuProfile != "" {
		r.profiler = new(harness.Profiler)
	}
	results, err := r.runAll()
	if c.chart != "" {
		err = errors.Join(err, results.saveChart(c.chart))
	}
	if c.check {
		err = errors.Join(err, results.check())
	}
	return errors.Join(err, results.write(out), r.profiler.Save(c.cpuProfile), os.RemoveAll(scratch))
}

// removeOnInterrupt keeps Ctrl-C from leaving gigabytes behind. The figures so far are in the progress log.
func removeOnInterrupt(dir string) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if _, interrupted := <-signals; interrupted {
			gone := dir + ".interrupted" // so that a store cannot add files meanwhile
			log.Fatalf("bench: %v", errors.Join(errors.New("interrupted"), os.Rename(dir, gone), os.RemoveAll(gone)))
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
