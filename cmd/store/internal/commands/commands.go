// Package commands holds the commands of the store program. Each top-level command has one file, with its help, its
// flags and its subcommands, and a line in All.
//
// Three files serve them all: open.go opens the store or reaches the application that has it, flags.go has the flags
// that several commands take, and messages.go prints messages and receipts. A command checks its command line before
// it opens a store, and closes the store whatever happens.
package commands

import (
	"context"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

// All holds the commands, in the order of the help.
var All = []*cmdline.Command{
	appendCommand,
	readCommand,
	getCommand,
	keysCommand,
	seekCommand,
	queuesCommand,
	inboxCommand,
	changesCommand,
	consumeCommand,
	groupsCommand,
	pendingCommand,
	statsCommand,
	configCommand,
	compactCommand,
	deleteCommand,
	importCommand,
	exportCommand,
	backupCommand,
	backupsCommand,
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
place of a table. "store COMMAND --help" gives its flags, JSON fields and examples.

Exit status: 0 done, 1 nothing found, 2 bad usage or input, 3 damaged store, 4 any other failure.`

// Run carries out a command line, reports any failure on standard error, and returns the exit status. It ends
// the command early if ctx ends.
func Run(ctx context.Context, version string, args []string, std output.Streams) exit.Status {
	con := output.NewConsole(ctx, std)
	err := dispatch(ctx, con, version, args)
	flushErr := con.Out.Flush() // what was printed before a failure is still good
	if err != nil {
		return con.Report(err)
	}
	return con.Report(flushErr)
}

func dispatch(ctx context.Context, con *output.Console, version string, args []string) error {
	if len(args) > 0 && args[0] == completeWord {
		return printCompletions(ctx, con, args[1:])
	}
	program := cmdline.Program{
		Summary:  "append to, query and look after a Braid message store",
		Details:  programDescription,
		Version:  version,
		Commands: All,
	}
	return program.Run(ctx, con, args)
}

// A call is one run of a command. Its methods open the store, and read the flags that several commands share.
type call struct{ *cmdline.Call }

// action makes a command's function from one that takes a call.
func action(run func(*call) error) func(*cmdline.Call) error {
	return func(c *cmdline.Call) error { return run(&call{c}) }
}
