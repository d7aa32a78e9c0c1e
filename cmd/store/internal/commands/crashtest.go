package commands

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/crashtest"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

const (
	defaultRounds = 50

	durableMode = "durable"
	asyncMode   = "async"
)

var (
	roundsFlag = cmdline.Value("rounds",
		fmt.Sprintf("kill the writer `N` times in each mode; without it, %d", defaultRounds), parseRounds)
	seedFlag = cmdline.Value("seed",
		"the number `N` that chooses the messages and the kills; without it, a random one", parseSeed)
	modeFlag = cmdline.Value("mode", "only the mode `M`, durable or async; without it, both", parseMode)
)

const powerLossCaveat = "A kill leaves the system's cache intact, so this does not test power loss, or whether the disk honours a sync."

var crashtestCommand = &cmdline.Command{
	Name:    "crashtest",
	Summary: "Kill a writer over and over, and check every acknowledgement",
	Details: `Starts a writer, kills it, and checks the store against every acknowledgement, round after round. It
works in a new directory under DIR, which may grow to a few hundred MiB, and touches nothing else
there.

If the store broke a promise, the exit status is 3, the directory is kept, and the error gives its
path and the seed. A seed does not fix how the processes are scheduled, so a failure may not recur.

A kill leaves the system's cache intact, so this does not test power loss, or whether the disk
honours a sync.`,
	JSON: `One object for each mode, with these fields:
  "mode", "ok", "seed", "rounds"  what ran, and whether it passed
  "during_open", "during_close"   kills while the writer was opening or closing the store
  "acknowledged"                  messages found as and where they were acknowledged
  "in_flight"                     messages found whole, although the kill came first
  "bytes"                         the size of the bodies that were checked`,
	Examples: []string{
		`store crashtest --dir /mnt/disk`,
		`store crashtest --dir /mnt/disk --rounds 1000 --mode async --seed 7`,
	},
	Flags: []cmdline.Flag{roundsFlag, seedFlag, modeFlag},
	Run:   action(runCrashtest),
}

func parseRounds(text string) (int, error) {
	n, err := cmdline.ParseCount(text)
	if err != nil || n == 0 {
		return 0, errors.New("it must be a whole number, 1 or more")
	}
	return n, nil
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, cmdline.ErrNotCount
	}
	return seed, nil
}

func parseMode(text string) (string, error) {
	if text != durableMode && text != asyncMode {
		return "", errors.New("it must be durable or async")
	}
	return text, nil
}

type crashRow struct {
	Mode         string `json:"mode"`
	OK           bool   `json:"ok"`
	Seed         uint64 `json:"seed"`
	Rounds       int    `json:"rounds"`
	DuringOpen   int    `json:"during_open"`
	DuringClose  int    `json:"during_close"`
	Acknowledged int64  `json:"acknowledged"`
	InFlight     int64  `json:"in_flight"`
	Bytes        int64  `json:"bytes"`
}

var crashLayout = output.Layout[crashRow]{
	Header: []string{
		"MODE", "RESULT", "SEED", "ROUNDS", "DURING OPEN", "DURING CLOSE", "ACKNOWLEDGED", "IN FLIGHT", "CHECKED",
	},
	Cells: func(r crashRow) []string {
		result := "ok"
		if !r.OK {
			result = "FAILED"
		}
		return []string{
			r.Mode, result, strconv.FormatUint(r.Seed, 10), output.NumberCell(r.Rounds), output.NumberCell(r.DuringOpen),
			output.NumberCell(r.DuringClose), output.NumberCell(r.Acknowledged), output.NumberCell(r.InFlight), output.SizeCell(r.Bytes),
		}
	},
}

func runCrashtest(c *call) error {
	dir, err := c.requireDir("no directory is named; give --dir DIR, on the disk to test")
	if err != nil {
		return err
	}
	// A seed of 32 bits is easy to type again, and exact in every reader of JSON.
	config := crashtest.Config{
		Dir: dir, Rounds: roundsFlag.Or(c, defaultRounds), Seed: seedFlag.Or(c, uint64(rand.Uint32())),
	}
	modes := []string{durableMode, asyncMode}
	if c.Has(modeFlag) {
		modes = []string{modeFlag.Of(c)}
	}
	var rows []crashRow
	for _, mode := range modes {
		row, err := crashInMode(c, config, mode)
		if err == nil || errors.Is(err, crashtest.ErrViolation) {
			rows = append(rows, row)
		}
		if err != nil {
			_ = output.PrintAll(c.Console, crashLayout, rows...) // the test's failure is the one to report
			return err
		}
	}
	if err := output.PrintAll(c.Console, crashLayout, rows...); err != nil {
		return err
	}
	c.Notef("Every acknowledged message survived %s.", output.Counted(len(modes)*config.Rounds, "round"))
	c.Notef(powerLossCaveat)
	return nil
}

func crashInMode(c *call, config crashtest.Config, mode string) (crashRow, error) {
	bar := c.StartProgress("Killing the "+mode+" writer", output.CountOfTotal)
	defer bar.Finish()
	config.Async = mode == asyncMode
	config.Progress = func(r crashtest.Result) { bar.Update(int64(r.Rounds), int64(config.Rounds)) }
	r, err := crashtest.Run(c.Ctx, config)
	if err != nil {
		err = fmt.Errorf("%s mode: %w", mode, err)
	}
	return crashRow{mode, err == nil, config.Seed, r.Rounds, r.DuringOpen, r.DuringClose, r.Acknowledged, r.InFlight, r.Bytes}, err
}
