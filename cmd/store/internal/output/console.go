// Package output writes the command's standard output and standard error: tables and JSON Lines, notes, warnings and
// progress.
//
// Data goes to standard output and everything else to standard error. Text for people has its control characters
// escaped. A reader that has stalled cannot keep an interrupted command from ending.
package output

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/table"
)

const (
	// BufferBytes is how much of standard output is held back until a flush.
	BufferBytes = 64 << 10
	// outputTimeout is how long a write may still take once the command has been interrupted.
	outputTimeout = 2 * time.Second
)

// A Console is the standard streams: data goes to Out, and all else through Notef.
type Console struct {
	In  io.Reader
	Out *bufio.Writer
	dst io.Writer // what out writes to in the end

	JSON bool // rows are printed as JSON Lines, and not as a table

	columns int // of standard error, or zero if that is no terminal

	mu     sync.Mutex // the store warns from goroutines of its own
	Stderr io.Writer
	status string // on the terminal's last line
}

// NewConsole returns a console whose writes to standard output give up soon after ctx ends.
func NewConsole(ctx context.Context, std Streams) *Console {
	out := bufio.NewWriterSize(stdout{ctx, std.Out}, BufferBytes)
	return &Console{In: std.In, Out: out, dst: std.Out, columns: columnsOf(std.Err), Stderr: std.Err}
}

// Sayf prints one line of a report on standard output, with control characters escaped.
func (con *Console) Sayf(format string, args ...any) error {
	_, err := fmt.Fprintln(con.Out, table.Escape(fmt.Sprintf(format, args...)))
	return err
}

// SyncOutput makes what has been flushed survive a power cut, if standard output is a plain file.
// Some file systems only report a full disk then.
func (con *Console) SyncOutput() error {
	f, ok := con.dst.(*os.File)
	if !ok {
		return nil
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil // a pipe or a terminal has nothing to sync
	}
	return f.Sync()
}

// Notef prints one line on standard error, with control characters escaped.
func (con *Console) Notef(format string, args ...any) {
	con.mu.Lock()
	defer con.mu.Unlock()
	con.drawStatus("")
	_, _ = fmt.Fprintln(con.Stderr, table.Escape(fmt.Sprintf(format, args...))) // there is nowhere else to report it
}

// Warnf prints a warning on standard error.
func (con *Console) Warnf(format string, args ...any) { con.Notef("store: warning: "+format, args...) }

// Report prints why a command failed, if it did, and returns its exit status.
func (con *Console) Report(err error) exit.Status {
	if exit.IsSuccess(err) {
		return exit.Done
	}
	status, hint := exit.Classify(err)
	con.Notef("store: %s", exit.Describe(err))
	if hint != "" {
		con.Notef("%s", hint)
	}
	return status
}

// stdout is standard output, made so that a reader who has stalled cannot keep an interrupted
// command from closing the store. It must not be written to again after an error, which a
// bufio.Writer sees to.
type stdout struct {
	ctx context.Context
	dst io.Writer
}

func (o stdout) Write(p []byte) (int, error) {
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
		return 0, exit.ErrOutputClosed
	}
	return 0, err
}

// Streams are a process's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// usualColumns is the width of a terminal that does not report its own.
const usualColumns = 80

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// columnsOf returns a terminal's width, or zero for any other stream.
func columnsOf(stream io.Writer) int {
	if !IsTerminal(stream) {
		return 0
	}
	if columns, _, err := term.GetSize(int(stream.(*os.File).Fd())); err == nil && columns > 0 {
		return columns
	}
	return usualColumns
}

// setStatus replaces the terminal's last line by an ASCII text. An empty one clears it.
func (con *Console) setStatus(text string) {
	con.mu.Lock()
	defer con.mu.Unlock()
	con.drawStatus(text)
}

// drawStatus uses no escape sequence, which not every console has. The caller holds mu.
func (con *Console) drawStatus(text string) {
	if text == con.status {
		return
	}
	text = text[:min(len(text), con.columns-1)]                       // a line that has wrapped cannot be redrawn
	_, _ = fmt.Fprintf(con.Stderr, "\r%-*s\r", len(con.status), text) // there is nowhere else to report it
	con.status = text
}

// Prompt prints a question on standard error, and leaves its line open for the answer.
func (con *Console) Prompt(question string) error {
	con.mu.Lock()
	defer con.mu.Unlock()
	_, err := fmt.Fprint(con.Stderr, table.Escape(question))
	return err
}
