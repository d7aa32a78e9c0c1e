package main

import (
	"errors"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/braidlog/braid/cmd/store/internal/diskbench"
	"github.com/braidlog/braid/internal/limits"
)

const (
	defaultRowDuration = 2 * time.Second
	defaultBodyBytes   = 128
	// maxBodyBytes leaves a message room for its key.
	maxBodyBytes = limits.MessageBytes / 2
)

var (
	durationFlag = valueFlag[time.Duration]{"duration", "run each row for `D`, such as 500ms or 10s; without it, 2s", parseRowDuration}
	sizeFlag     = valueFlag[int]{"size", "bodies of `N` bytes, up to 8388608; without it, 128", parseBodyBytes}
)

var benchCommand = &command{
	name:    "bench",
	summary: "Measure this disk, in a scratch store",
	details: `Works in a new directory under DIR, which may grow to about 512 MiB, touches nothing else there, and
removes it. Messages have 16-byte keys and incompressible bodies, in 8 queues. Async rows include
the final sync. Reads are from memory, as those of recent messages are, and their answers are checked.`,
	examples: []string{`store bench --dir /mnt/disk`, `store bench --dir /mnt/disk --duration 10s --size 4096 --json`},
	flags:    []flag{durationFlag, sizeFlag},
	run:      runBench,
}

func parseRowDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("it must be a length of time, such as 500ms or 10s")
	}
	return d, nil
}

func parseBodyBytes(text string) (int, error) {
	n, err := parseCount(text)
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

var benchLayout = layout[benchRow]{
	header: []string{"WORK", "A SECOND", "MEDIAN CALL", "99TH PERCENTILE"},
	cells: func(r benchRow) []string {
		return []string{r.Work, humanize.Comma(r.PerSecond) + " " + r.Unit, latencyCell(r.Median), latencyCell(r.Percent99)}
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
	bar := c.startProgress("Measuring", countOfTotal)
	results, err := diskbench.Run(c.ctx, diskbench.Config{
		Dir: dir, Duration: durationFlag.or(c, defaultRowDuration), BodyBytes: sizeFlag.or(c, defaultBodyBytes), Progress: bar.update,
	})
	bar.finish()
	if err != nil && c.ctx.Err() != nil {
		err = c.ctx.Err() // what became of a write to the scratch store is of no interest
	}
	if len(results) == 0 {
		return err
	}
	rows := make([]benchRow, len(results))
	for i, r := range results {
		rows[i] = benchRow{r.Work, r.Unit, int64(math.Round(r.PerSecond)), r.Median, r.Percent99}
	}
	printErr := printAll(c, benchLayout, rows...)
	if err != nil {
		return err
	}
	return printErr
}
