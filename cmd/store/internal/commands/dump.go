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
	Details: `With no FILE, shows every record of the commit log, without the bodies. FILE is a segment, a view's
file or a checkpoint. It may lie anywhere under any name, and needs no --dir. The command writes
nothing. docs/formats describes the records and the entries.

If the record's store is there to ask, its state is live, dead, or superseded: still found, but
awaiting compaction. Damaged bytes are a row of the kind flaw, whose checksum is bad. The dump goes
on after them, and the exit status is 3. In a segment given as FILE, the torn end that a crash
leaves is a flaw too.

--epochs lists only the terms of a cluster's leaders, and where in the log each term starts.`,
	JSON: `A record has "position", "size", "kind" and "checksum". As far as they apply, it also has "state",
"topic", "queue", "offset", "key" or "key_base64", "time", "stored_at", "expires_at", "tombstone"
and "compressed". The kinds add these fields:
  message           "released_from": its serial while it was scheduled
  settings          "settings": values by name, where null resets a setting
  dead, compacted   "offsets": {"first","last"} for each run of deleted messages or kept tombstones
  timeline          "timeline": the identity under which a writer appends
  flaw              "damage": {"file","byte","reason"}
The other kinds are trim, drop, droplist, deadkey, retire, restamp, erase, erased, seal and witness.

The store's own records lie in internal queues. "internal" names the queue, and "serial" is the
record's number in it. A mark on such a queue lists serials as its offsets.
  cursor            "group", "join_position", "join_offset", "attempts", "retry_at", "last_error"
  receipt           the dedupe key's "digest", and "receipts": {"topic","queue","first","last"}
                    for each run of messages, which are serials if it has "scheduled":true
  scheduled         "deliver_at"
  begin             "transaction", "messages", "deadline"
  prepared          "transaction", and the fields of a message or a cursor, with "move_to"
  commit, abort     "transaction", and a commit's "receipts"
  epoch             "term", "leader"
  stub              in the queue raft, "raft_index" and "commands": how much of the Raft log
                    the store holds; in the queues schedules and leaves, a "digest" of names

--epochs prints {"term","leader","position","stored_at"} for each term.`,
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
