package commands

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exporter"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/engine"
)

var exportCommand = &cmdline.Command{
	Name:    "export",
	Summary: "Print the whole store as JSON Lines",
	Details: `Prints the messages in the order in which they were stored, and the queues, cursors, settings and
scheduled messages, all as of one moment. "store import --format jsonl" reads the output. A warning
names what is left out, such as open transactions and dedupe keys. The store is opened read-only,
and every segment is held open until the command ends.`,
	JSON: `The output is always JSON Lines. A message is as "store read" prints it. Each other line has a
"kind", and the fields of that kind:
  export     the first line: "version", which is 1, a digest for the "store", "exported_at"
  setting    "name", "value", and "topic" unless the setting is the store's
  retired    the "next_offsets" of deleted queues by the digests of their names, and the "key"
             of those digests
  join       where a cursor was made: "group", "topic", "queue", "offset"
  queue      "topic", "queue", "start_offset", "next_offset", "deleted"; 0 and false are left out
  reserved   offsets that appends skip: "next_offset", and the queue's digest as "name"
  cursor     "group", "topic", "queue", "offset"; after a failure also "attempts", "retry_at",
             and "last_error" or "last_error_base64"
  scheduled  "deliver_at" and a message's fields, without "offset"
  warning    a "text" that says what is left out
  end        the last line; an export without it was cut short`,
	Examples: []string{
		`store export --dir data | gzip > data.jsonl.gz`,
		`store export --dir old | store import --dir new --format jsonl -`,
	},
	Run: action(runExport),
}

func runExport(c *call) error {
	dir, err := c.existingDir()
	if err != nil {
		return err
	}
	bar := c.StartProgress("Exporting", output.BytesOfTotal)
	opts := exporter.Options{Progress: bar.Update, Warn: func(text string) { c.Warnf("%s", text) }}
	config := engine.Options[braid.Transaction]{Logger: c.Logger()}.Config(dir)
	done, err := exporter.Run(c.Ctx, config, c.JSONLines(), opts)
	bar.Finish()
	if err != nil {
		return err
	}
	if err := c.Out.Flush(); err != nil {
		return err
	}
	if err := c.SyncOutput(); err != nil {
		return err
	}
	c.Notef("Exported %s in %s, %s, %s and %s.",
		output.Counted(done.Messages, "message"), output.Counted(done.Queues, "queue"),
		output.Counted(done.Cursors, "cursor"), output.Counted(done.Scheduled, "scheduled message"),
		output.Counted(done.Settings, "setting"))
	return nil
}
