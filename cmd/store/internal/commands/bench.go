package commands

import (
	"errors"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/diskbench"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/limits"
)

const (
	defaultRowDuration = 2 * time.Second
	defaultBodyBytes   = 128
	// maxBodyBytes leaves a message room for its key.
	maxBodyBytes = limits.MessageBytes / 2
)

var (
	durationFlag = cmdline.Value("duration", "run each row for `D`, such as 500ms or 10s; without it, 2s",
		parseRowDuration)
	sizeFlag = cmdline.Value("size", "bodies of `N` bytes, up to 8388608; without it, 128", parseBodyBytes)
)

var benchCommand = &cmdline.Command{
	Name:    "bench",
	Summary: "Measure this disk, in a scratch store",
	Details: `Measures durable and async appends, reads in order, pages, key lookups and time seeks. DIR has to
exist. The command works in a new directory there, which may grow to about 512 MiB, and removes it.

Messages have 16-byte keys and incompressible bodies, in 8 queues. Async rows include the final
sync. Reads are from memory, as reads of recent messages are, and their answers are checked.`,
	JSON: `{"work","unit","per_second","median_ns","p99_ns"} for each row. The last two are the time of one
call: an append, a batch, a read of 10,000 messages in order, or a query.`,
	Examples: []string{`store bench --dir /mnt/disk`, `store bench --dir /mnt/disk --duration 10s --size 4096 --json`},
	Flags:    []cmdline.Flag{durationFlag, sizeFlag},
	Run:      action(runBench),
}

func parseRowDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("it must be a length of time, such as 500ms or 10s")
	}
	return d, nil
}

func parseBodyBytes(text string) (int, error) {
	n, err := cmdline.ParseCount(text)
	if err != nil || n > maxBodyBytes {
		return 0, errors.New("it must be a whole number from 0 to 8388608")
	}
	return n, nil
}

type benchRow struct {
	Work      string        `json:"work"`
	Unit      string        `json:"unit"`
	PerSecond int64         `json:"per_second"`
	Median    time.Duration `json:"median_ns"`
	Percent99 time.Duration `json:"p99_ns"`
}

var benchLayout = output.Layout[benchRow]{
	Header: []string{"WORK", "A SECOND", "MEDIAN CALL", "99TH PERCENTILE"},
	Cells: func(r benchRow) []string {
		return []string{
			r.Work, humanize.Comma(r.PerSecond) + " " + r.Unit, latencyCell(r.Median), latencyCell(r.Percent99),
		}
	},
}

// latencyCell keeps three digits.
func latencyCell(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func runBench(c *call) error {
	dir, err := c.requireDir("no directory is named; give --dir DIR, on the disk to measure")
	if err != nil {
		return err
	}
	bar := c.StartProgress("Measuring", output.CountOfTotal)
	results, err := diskbench.Run(c.Ctx, diskbench.Config{
		Dir: dir, Duration: durationFlag.Or(c, defaultRowDuration), BodyBytes: sizeFlag.Or(c, defaultBodyBytes), Progress: bar.Update,
	})
	bar.Finish()
	if err != nil && c.Ctx.Err() != nil {
		err = c.Ctx.Err() // what became of a write to the scratch store is of no interest
	}
	if len(results) == 0 {
		return err
	}
	rows := make([]benchRow, len(results))
	for i, r := range results {
		rows[i] = benchRow{r.Work, r.Unit, int64(math.Round(r.PerSecond)), r.Median, r.Percent99}
	}
	printErr := output.PrintAll(c.Console, benchLayout, rows...)
	if err != nil {
		return err
	}
	return printErr
}
