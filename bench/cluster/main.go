// Cluster runs three Braid nodes beside a three-node NATS JetStream stream, and checks every replica of both.
//
//	cd bench && go run ./cluster -check
//	go run ./cluster -libraries
//	go run ./cluster -only '^Braid, 64 writers$' -runs 1 -cpuprofile cpu.prof
//
// Each turn starts a new cluster. Its three nodes and its writers share this process and one disk, and the
// nodes talk over loopback. The rows take turns, so that a change in the machine's load falls on all of them.
//
// Messages have keys of 16 bytes and bodies of 128. With -libraries it runs three nodes of each Raft library over plain
// TCP, with one entry for each write and no store behind them. Braid puts concurrent writes in one entry, so the row
// with one writer is the one that bears on its choice of library.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

type config struct {
	rows       []row
	conditions string
	runs       int
	duration   time.Duration
	dir        string
	cpuProfile string
	check      bool
}

func main() {
	log.SetFlags(0)
	c, err := parseFlags(os.Args[1:], os.Stderr)
	if err == nil {
		err = profile(c.cpuProfile, func() error { return run(c, os.Stdout, log.Default()) })
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatalf("cluster: %v", err)
	}
}

func parseFlags(args []string, usage io.Writer) (config, error) {
	c := config{rows: storeRows, conditions: storeConditions}
	flags := flag.NewFlagSet("cluster", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.IntVar(&c.runs, "runs", 5, "runs of each row")
	flags.DurationVar(&c.duration, "duration", 2*time.Second, "how long a run is timed, after a tenth as long to warm up")
	flags.StringVar(&c.dir, "dir", os.TempDir(),
		"existing `directory` on the disk to measure; a sync on tmpfs costs nothing")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile of the whole program to this `file`")
	flags.BoolVar(&c.check, "check", false, "fail if Braid's rate with 64 writers is under twice NATS's best")
	libraries := flags.Bool("libraries", false, "compare Raft libraries under a trivial state machine instead")
	only := flags.String("only", "", "run only the rows whose names match this `regexp`")

	err := flags.Parse(args)
	switch {
	case err != nil:
		return c, err
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q; choose rows with -only", flags.Arg(0))
	case c.runs < 1:
		return c, errors.New("-runs must be at least 1")
	case c.duration <= 0:
		return c, errors.New("-duration must be positive")
	case c.check && *libraries:
		return c, errors.New("-libraries has no target to -check")
	case *libraries:
		c.rows, c.conditions = libraryRows, libraryConditions
	}
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return c, fmt.Errorf("-only: %w", err)
	}
	c.rows = slices.DeleteFunc(slices.Clone(c.rows), func(r row) bool { return !chosen.MatchString(r.name) })
	if len(c.rows) == 0 {
		return c, fmt.Errorf("-only: no row matches %q", *only)
	}
	return c, nil
}

// run measures the chosen rows. If a turn fails, it still reports those before it.
func run(c config, out io.Writer, progress *log.Logger) error {
	results := resultSet{}
	err := measure(c, results, progress)
	err = errors.Join(err, results.write(out, c))
	if c.check {
		err = errors.Join(err, results.check())
	}
	return err
}

func measure(c config, results resultSet, progress *log.Logger) error {
	for run := range c.runs {
		for i := range c.rows {
			r := c.rows[(i+run)%len(c.rows)] // so that no row always comes first
			s, err := r.turn(c.dir, c.duration)
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			progress.Printf("run %d of %d: %s: %.0f a second", run+1, c.runs, r.name, s.perSecond)
			results[r.name] = append(results[r.name], s)
		}
	}
	return nil
}

func profile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	f, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("-cpuprofile: %w", err)
	}
	if err = pprof.StartCPUProfile(f); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, f.Close())
}
