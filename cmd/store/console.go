package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid/internal/table"
)

const (
	outputBufferBytes = 64 << 10
	// outputPatience is how long a write may still take once the command has been interrupted.
	outputPatience = 2 * time.Second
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
// Some file systems only tell of a full disk then.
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
	_, _ = fmt.Fprintln(con.stderr, table.Escape(fmt.Sprintf(format, args...))) // there is nowhere else to tell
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
		case <-time.After(outputPatience):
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

// logger returns where a store sends its warnings.
func (con *console) logger() *slog.Logger { return slog.New(warnings{con: con}) }

// warnings is a slog.Handler that prints the store's warnings and errors as plain lines.
type warnings struct {
	con   *console
	attrs string
}

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	r.Attrs(func(a slog.Attr) bool {
		w.attrs += phrase(a)
		return true
	})
	w.con.warnf("%s%s", r.Message, w.attrs)
	return nil
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		w.attrs += phrase(a)
	}
	return w
}

func (w warnings) WithGroup(string) slog.Handler { return w }

// phrase words an attribute, to follow a message.
func phrase(a slog.Attr) string {
	text := a.Value.Resolve().String()
	if err, ok := a.Value.Any().(error); ok {
		text = describe(err)
	}
	return fmt.Sprintf("; %s: %s", a.Key, text)
}
