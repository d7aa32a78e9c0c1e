package commands

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/input"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/dump"
)

var dumpCommand = &cmdline.Command{
	Name:     "dump",
	Summary:  "Show the records of the log, or the entries of any file of a store",
	Synopsis: "[FILE]",
	Details: `With no FILE, shows every record of the commit log. FILE is a segment, a view's file or a
checkpoint; it may lie anywhere under any name, and needs no --dir. A message, a cursor, a receipt
or a pending record is live, superseded or dead if its store is there to ask. Damaged bytes are a
row whose checksum is bad; the dump goes on after them, and the exit status is 3. It writes nothing.

--epochs lists only the terms of a cluster's leaders, and where in the log each starts.`,
	Examples: []string{
		`store dump --dir data`,
		`store dump data/commitlog/00000000000000000000 --json`,
		`store dump data/checkpoint`,
		`store dump --dir data --epochs`,
	},
	Flags:   []cmdline.Flag{epochsFlag},
	MaxArgs: 1,
	Run:     action(runDump),
}

func runDump(c *call) error {
	if epochsFlag.On(c) {
		return runDumpEpochs(c)
	}
	if len(c.Args) == 0 {
		dir, err := c.dir()
		if err != nil {
			return err
		}
		return printDump(c, dir, func(sink dump.Sink) error { return dump.Log(c.Ctx, engine.Defaults(dir), sink) })
	}
	path := c.Args[0]
	if err := input.CheckRegular(c.Ctx, path); err != nil {
		return err
	}
	return printDump(c, path, func(sink dump.Sink) error { return dump.File(c.Ctx, engine.Defaults(""), path, sink) })
}

// printDump prints what a walk finds, which is either records or entries, and fails if it met a flaw.
func printDump(c *call, name string, walk func(dump.Sink) error) error {
	var first *braid.DamageError
	var flaws int
	var rows rowMaker
	err := output.Printing(c.Console, recordLayout, func(records *output.Printer[*recordRow]) error {
		return output.Printing(c.Console, entryLayout, func(entries *output.Printer[entryRow]) error {
			return walk(dump.Sink{
				Record: func(r *commitlog.Record, state dump.State) error { return records.Emit(rows.of(r, state)) },
				Entry:  func(fields []slog.Attr) error { return entries.Emit(fields) },
				Flaw: func(f commitlog.Flaw) error {
					if flaws == 0 {
						first = f.Damage
					}
					flaws++
					return records.Emit(rowOfFlaw(f))
				},
			})
		})
	})
	switch {
	case err != nil && (flaws == 0 || !errors.Is(err, exit.ErrOutputClosed)):
		return fmt.Errorf("dump %s: %w", name, err)
	case flaws > 1:
		return fmt.Errorf("%w (and %d more)", first, flaws-1)
	case flaws == 1:
		return first
	}
	return nil
}
