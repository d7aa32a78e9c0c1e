// Command store appends to, queries and looks after a Braid store. docs/cli.md is its manual.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/braidlog/braid/internal/base/format"

	"github.com/urfave/cli/v2"

	"github.com/braidlog/braid/cmd/store/internal/crashtest"
)

// commands are listed in the help in this order.
var commands = []*command{
	appendCommand,
	readCommand,
	getCommand,
	seekCommand,
	queuesCommand,
	consumeCommand,
	groupsCommand,
	pendingCommand,
	statsCommand,
	configCommand,
	compactCommand,
	deleteCommand,
	importCommand,
	backupCommand,
	restoreCommand,
	verifyCommand,
	rebuildCommand,
	repairCommand,
	dumpCommand,
	clusterCommand,
	crashtestCommand,
	benchCommand,
	completionCommand,
}

const programDescription = `Every command takes --dir DIR, or else the directory in BRAID_DIR, and --json for JSON Lines in
place of a table. "store COMMAND --help" gives its flags and examples.

Exit status: 0 done, 1 nothing found, 2 bad usage or input, 3 damaged store, 4 any other failure.`

func main() {
	crashtest.RunChildIfAsked()
	// A closed pipe must fail the write and not kill the process, or the store would not be closed.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(int(run(untilSignal(), os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr})))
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

// streams are a process's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// run carries out a command line. It winds up early if ctx ends.
func run(ctx context.Context, args []string, std streams) exitStatus {
	con := newConsole(ctx, std)
	err := dispatch(ctx, con, args)
	// What was printed before a failure is still good.
	flushErr := con.out.Flush()
	if err == nil {
		err = flushErr
	}
	return con.report(err)
}

func dispatch(ctx context.Context, con *console, args []string) error {
	if len(args) > 0 && args[0] == completeWord {
		return printCompletions(ctx, con, args[1:])
	}
	args, err := arrange(commands, args)
	if err != nil {
		return err
	}
	return newApp(con).RunContext(ctx, append([]string{"store"}, args...))
}

func newApp(con *console) *cli.App {
	app := &cli.App{
		Name:            "store",
		HelpName:        "store",
		Usage:           "append to, query and look after a Braid message store",
		UsageText:       "store COMMAND [FLAGS] [ARGUMENTS]",
		Description:     programDescription,
		Version:         version(),
		HideHelpCommand: true, // arrange turns "help" into --help
		Writer:          con.out,
		ErrWriter:       io.Discard,
		ExitErrHandler:  func(*cli.Context, error) {}, // run reports errors, and main exits
	}
	for _, c := range commands {
		app.Commands = append(app.Commands, c.build(con, "store"))
	}
	return app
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
