// Command store appends to, queries and looks after a Braid store. docs/cli.md introduces it, and each
// command's help is its reference.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/braidlog/braid/cmd/store/internal/commands"
	"github.com/braidlog/braid/cmd/store/internal/crashtest"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/base/format"
)

func main() {
	crashtest.RunChildIfAsked()
	// A closed pipe must fail the write and not kill the process, or the store would not be closed.
	signal.Ignore(syscall.SIGPIPE)
	std := output.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(int(commands.Run(untilSignal(), version(), os.Args[1:], std)))
}

// untilSignal returns a context that ends on Ctrl-C, SIGTERM or SIGHUP. After that, either of the
// first two ends the process at once.
func untilSignal() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // to listen for it would undo nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		signal.Ignore(syscall.SIGHUP) // a terminal that closes sends it twice: from the shell, and from the kernel
		restoreSignals()
	})
	return ctx
}

// release is set by .ci/release. Without it, the version is what the go command has recorded.
var release string

func version() string {
	name := release
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s, format %d", cmp.Or(name, "(devel)"), format.Version)
}
