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
scheduled messages, all as of one moment. "store import --format jsonl" takes that back. A warning
names what is left out, such as open transactions and dedupe keys. The store is opened read-only.`,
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
