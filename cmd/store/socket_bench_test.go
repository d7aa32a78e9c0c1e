//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
	goflag "flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var appendDir = goflag.String("append.dir", "", "for the benchmark's stores; the default may be in memory")

const appendedLines = 200_000

// BenchmarkAppendThroughTheSocket times whole processes of "store append --ack", which take turns on a new store of
// their own and on that of an application in another process:
//
//	go test ./cmd/store -run '^$' -bench ThroughTheSocket -benchtime 5x -append.dir /var/tmp
func BenchmarkAppendThroughTheSocket(b *testing.B) {
	var input []byte
	for i := range appendedLines {
		input = fmt.Appendf(input, `{"topic":"t","queue":"%d","key":"%016d","body":"%0128d"}`+"\n", i%8, i, i)
	}
	for _, mode := range []struct{ name, flag string }{{"durable", "--async=false"}, {"async", "--async"}} {
		b.Run(mode.name, func(b *testing.B) {
			var direct, served time.Duration
			for b.Loop() {
				direct += timeAppend(b, input, mode.flag, false)
				served += timeAppend(b, input, mode.flag, true)
			}
			lines := float64(b.N * appendedLines)
			b.ReportMetric(lines/direct.Seconds(), "direct-lines/s")
			b.ReportMetric(lines/served.Seconds(), "socket-lines/s")
			b.ReportMetric(direct.Seconds()/served.Seconds(), "socket/direct")
		})
	}
}

func timeAppend(b *testing.B, input []byte, flag string, served bool) time.Duration {
	scratch, err := os.MkdirTemp(*appendDir, "append") //nolint:usetesting // The flag chooses the disk.
	check(b, err)
	defer func() { check(b, os.RemoveAll(scratch)) }()
	dir := filepath.Join(scratch, "data")
	if served {
		app := exec.Command("application", dir)
		stdin, inErr := app.StdinPipe()
		stdout, outErr := app.StdoutPipe()
		check(b, errors.Join(inErr, outErr, app.Start()))
		defer func() { check(b, errors.Join(stdin.Close(), app.Wait())) }()
		_, err := bufio.NewReader(stdout).ReadString('\n')
		check(b, err)
	}
	cmd := exec.Command("store", "append", "--dir", dir, "--ack", flag)
	cmd.Stdin = bytes.NewReader(input)
	began := time.Now()
	acks, err := cmd.Output()
	elapsed := time.Since(began)
	if got := bytes.Count(acks, []byte("\n")); err != nil || got != appendedLines {
		b.Fatalf("%d lines are acknowledged: %v", got, err)
	}
	return elapsed
}
