package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/dump"
)

var dumpCommand = &command{
	name:     "dump",
	summary:  "Show the records of the log, or the entries of any file of a store",
	synopsis: "[FILE]",
	details: `With no FILE, shows every record of the commit log. FILE is a segment, a view's file or a
checkpoint; it may lie anywhere under any name, and needs no --dir. A message, a cursor, a receipt
or a pending record is live, superseded or dead if its store is there to ask. Damaged bytes are a
row whose checksum is bad; the dump goes on after them, and the exit status is 3. It writes nothing.

--epochs lists only the terms of a cluster's leaders, and where in the log each starts.`,
	examples: []string{
		`store dump --dir data`,
		`store dump data/commitlog/00000000000000000000 --json`,
		`store dump data/checkpoint`,
		`store dump --dir data --epochs`,
	},
	flags:   []flag{epochsFlag},
	maxArgs: 1,
	run:     runDump,
}

func runDump(c *call) error {
	if epochsFlag.on(c) {
		return runDumpEpochs(c)
	}
	if len(c.args) == 0 {
		dir, err := c.dir()
		if err != nil {
			return err
		}
		return printDump(c, dir, func(sink dump.Sink) error { return dump.Log(c.ctx, engine.Defaults(dir), sink) })
	}
	path := c.args[0]
	if err := checkRegular(c.ctx, path); err != nil {
		return err
	}
	return printDump(c, path, func(sink dump.Sink) error { return dump.File(c.ctx, engine.Defaults(""), path, sink) })
}

// printDump prints what a walk finds, which is either records or entries, and fails if it met a flaw.
func printDump(c *call, name string, walk func(dump.Sink) error) error {
	var first *braid.DamageError
	var flaws int
	var rows rowMaker
	err := printing(c, recordLayout, func(records *printer[*recordRow]) error {
		return printing(c, entryLayout, func(entries *printer[entryRow]) error {
			return walk(dump.Sink{
				Record: func(r *commitlog.Record, state dump.State) error { return records.emit(rows.of(r, state)) },
				Entry:  func(fields []slog.Attr) error { return entries.emit(fields) },
				Flaw: func(f commitlog.Flaw) error {
					if flaws == 0 {
						first = f.Damage
					}
					flaws++
					return records.emit(rowOfFlaw(f))
				},
			})
		})
	})
	switch {
	case err != nil && (flaws == 0 || !errors.Is(err, errOutputClosed)):
		return fmt.Errorf("dump %s: %w", name, err)
	case flaws > 1:
		return fmt.Errorf("%w (and %d more)", first, flaws-1)
	case flaws == 1:
		return first
	}
	return nil
}
