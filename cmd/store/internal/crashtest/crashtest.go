// Package crashtest kills a real writer on a real disk, over and over, and checks that the store
// kept what it promised. It uses the public API alone.
//
// The writer is the calling program run again, so main or TestMain has to begin with
// [RunChildIfAsked]. One run of the writer is a session. It appends a workload that is a function
// of the seed, and reports each acknowledgement over a pipe, which outlives it. A round is:
//
//  1. Run a session up to a seeded point, kill it, and keep its reports as a journal.
//  2. Audit: compare what is new in the store with the journal and the workload, byte for byte,
//     and add it to the reference model of package refmodel.
//  3. Verify: compare the answers to every kind of query with the model.
//
// In most rounds one more writer, the churner, updates, deletes, compacts and erases in topics of its
// own, while the background cleaner runs without rest, so that crashes land inside rewrites. Those
// topics have an audit of their own, and at times a watcher reads them from the parent process.
//
// A seed fixes the messages and where each kill is aimed, but not the schedule of the processes,
// so a failure may not recur. That is why it leaves the store behind.
//
// The package's tests also cut the power under the writer, and fill its disk. Both need root on
// Linux. The counts are for each of the two modes:
//
//	go test ./cmd/store/internal/crashtest -kills=1000 -cuts=100 -timeout 0
package crashtest

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/braidlog/braid"
)

// ErrViolation is a store that broke a promise, as opposed to a test that could not be run.
var ErrViolation = errors.New("the store broke a promise")

func violationf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrViolation, fmt.Errorf(format, args...))
}

// Config says what to run.
type Config struct {
	// Dir is a directory on the disk to test. Run works in a new directory inside it, which grows to a
	// few hundred MiB.
	Dir string
	// Rounds is how many times to crash the writer.
	Rounds int
	// Seed chooses the workload and the points of the crashes.
	Seed uint64
	// Async is the writer's [braid.Options.Async].
	Async bool
	// Progress, unless nil, is given the totals after each round, on the caller's goroutine.
	Progress func(Result)
}

// Result counts what was done and found right.
type Result struct {
	Rounds      int
	DuringOpen  int // rounds that ended before the writer had opened the store
	DuringClose int // rounds that ended while it was closing the store

	Stores      int // each lives through many rounds
	Checkpoints int // rounds that found a newer checkpoint than the round before

	Acknowledged int64 // messages that were found as and where they had been acknowledged
	InFlight     int64 // messages that were found whole, although no acknowledgement was reported
	Vanished     int64 // messages that a power cut took after an async acknowledgement, as it may
	Bytes        int64 // in the bodies of the messages found
}

// Run kills a writer Config.Rounds times, and checks the store after each. It removes its files
// unless it fails, and then the error gives their place and the seed. If ctx ends first, it removes
// them and returns the context's error. The result is valid in every case.
func Run(ctx context.Context, config Config) (Result, error) {
	if config.Dir == "" || config.Rounds < 1 {
		return Result{}, fmt.Errorf("%w: a crash test needs a directory and at least one round", braid.ErrInvalid)
	}
	return newCampaign(config, nil).runInScratch(ctx)
}

func (c *campaign) runInScratch(ctx context.Context) (Result, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return Result{}, fmt.Errorf("make a scratch directory: %w", err)
	}
	scratch, err := os.MkdirTemp(c.Dir, "braid-crashtest-")
	if err != nil {
		return Result{}, fmt.Errorf("make a scratch directory: %w", err)
	}
	c.Dir = scratch
	result, err := c.run(ctx)
	if err != nil && !errors.Is(err, ctx.Err()) {
		return result, err
	}
	return result, errors.Join(err, os.RemoveAll(scratch))
}
