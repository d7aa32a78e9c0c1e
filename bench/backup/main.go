// Backup measures what a continuous backup costs a store's appends, what it uploads, and how fast a restore fetches
// beside rclone. It needs rclone, and a server in AWS_ENDPOINT_URL, from which it removes nothing.
//
//	cd bench && ../.ci/with-s3 go run ./backup -check
//	../.ci/with-s3 go run ./backup -only async -cpuprofile cpu.prof
//
// The backup runs in the appending process. Turns with it and without it alternate, so that a change in the machine's
// load falls on both. A server on the same machine takes its share of the processors and of the disk from the appends.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"time"

	"github.com/braidlog/braid/bench/internal/report"
)

// The targets.
const (
	minAppendRatio = 0.9
	minFetchRatio  = 0.7
)

type config struct {
	bucket       string
	dir          string
	runs         int
	duration     time.Duration
	restoreBytes int64
	only         *regexp.Regexp
	check        bool
	markdown     bool
}

func main() {
	log.SetFlags(0)
	if err := start(); err != nil {
		log.Fatalf("backup: %v", err)
	}
}

func start() (err error) {
	var c config
	flag.StringVar(&c.bucket, "bucket", "braid-test", "`name` of an existing bucket")
	flag.StringVar(&c.dir, "dir", os.TempDir(), "existing `directory` on the disk to measure")
	flag.IntVar(&c.runs, "runs", 3, "turns of each kind in each row")
	flag.DurationVar(&c.duration, "duration", 4*time.Second, "how long a turn appends")
	flag.Int64Var(&c.restoreBytes, "restore-bytes", 1<<30, "size of the log that is restored")
	flag.BoolVar(&c.check, "check", false, "fail if a row falls short of its target")
	flag.BoolVar(&c.markdown, "markdown", false, "print the tables in Markdown")
	only := flag.String("only", "", "run only the rows whose names match this `regexp`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if c.only, err = regexp.Compile(*only); err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if c.runs < 1 || c.duration <= 0 || c.restoreBytes <= 0 {
		return errors.New("-runs, -duration and -restore-bytes must be positive")
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // pprof reports a profile that is cut short
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run(context.Background(), c, os.Stdout)
}

func run(ctx context.Context, c config, out io.Writer) (err error) {
	if os.Getenv("AWS_ENDPOINT_URL") == "" {
		return errors.New("AWS_ENDPOINT_URL is not set; run this under .ci/with-s3")
	}
	if c.dir, err = os.MkdirTemp(c.dir, "braid-backup"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.dir)) }()
	format := report.PlainTable
	if c.markdown {
		format = report.MarkdownTable
	}
	met := true
	for _, measure := range []func(context.Context) ([][]string, bool, error){c.appendTable, c.restoreTable} {
		table, tableMet, err := measure(ctx)
		if err != nil {
			return err
		}
		met = met && tableMet
		if len(table) < 2 {
			continue
		}
		if _, err := fmt.Fprintln(out, format(table)); err != nil {
			return err
		}
	}
	if c.check && !met {
		return report.ErrShort
	}
	return nil
}

func (c *config) newAddress() string { return "s3://" + c.bucket + "/bench/" + rand.Text() }

func formatRatio(ratio float64) string { return fmt.Sprintf("%.2f", report.RoundDown(ratio)) }
