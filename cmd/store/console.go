package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid/cmd/store/internal/table"
)

const (
	outputBufferBytes = 64 << 10
	// outputTimeout is how long a write may still take once the command has been interrupted.
	outputTimeout = 2 * time.Second
)

// A console is the standard streams: data goes to out, and all else through notef.
type console struct {
	in  io.Reader
	out *bufio.Writer
	dst io.Writer // what out writes to in the end

	columns int // of standard error, or zero if that is no terminal

	mu     sync.Mutex // the store warns from goroutines of its own
	stderr io.Writer
	status string // on the terminal's last line
}

func newConsole(ctx context.Context, std streams) *console {
	out := bufio.NewWriterSize(output{ctx, std.out}, outputBufferBytes)
	return &console{in: std.in, out: out, dst: std.out, columns: columnsOf(std.err), stderr: std.err}
}

// sayf prints one line of a report on standard output, with control characters escaped.
func (con *console) sayf(format string, args ...any) error {
	_, err := fmt.Fprintln(con.out, table.Escape(fmt.Sprintf(format, args...)))
	return err
}

// syncOutput makes what has been flushed survive a power cut, if standard output is a plain file.
// Some file systems only report a full disk then.
func (con *console) syncOutput() error {
	f, ok := con.dst.(*os.File)
	if !ok {
		return nil
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil // a pipe or a terminal has nothing to sync
	}
	return f.Sync()
}

// notef prints one line on standard error, with control characters escaped.
func (con *console) notef(format string, args ...any) {
	con.mu.Lock()
	defer con.mu.Unlock()
	con.drawStatus("")
	_, _ = fmt.Fprintln(con.stderr, table.Escape(fmt.Sprintf(format, args...))) // there is nowhere else to report it
}

func (con *console) warnf(format string, args ...any) { con.notef("store: warning: "+format, args...) }

// report prints why a command failed, if it did, and returns its exit status.
func (con *console) report(err error) exitStatus {
	var f *failure
	if err == nil || errors.Is(err, errOutputClosed) && !errors.As(err, &f) {
		return exitDone
	}
	status, hint := judge(err)
	con.notef("store: %s", describe(err))
	if hint != "" {
		con.notef("%s", hint)
	}
	return status
}

// output is standard output, made so that a reader who has stalled cannot keep an interrupted
// command from closing the store. It must not be written to again after an error, which a
// bufio.Writer sees to.
type output struct {
	ctx context.Context
	dst io.Writer
}

func (o output) Write(p []byte) (int, error) {
	done := make(chan error, 1)
	go func(p []byte) {
		_, err := o.dst.Write(p)
		done <- err
	}(slices.Clone(p)) // the write may outlast this call
	var err error
	select {
	case err = <-done:
	case <-o.ctx.Done():
		select {
		case err = <-done:
		case <-time.After(outputTimeout):
			return 0, o.ctx.Err()
		}
	}
	switch {
	case err == nil:
		return len(p), nil
	case isClosedPipe(err):
		return 0, errOutputClosed
	}
	return 0, err
}
