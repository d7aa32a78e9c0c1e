package commands

import (
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

var compactCommand = &cmdline.Command{
	Name:    "compact",
	Summary: "Compact, apply retention and reclaim the space now",
	Details: `Does now, whatever the thresholds, what the background cleaner does in time: it rolls the segment,
applies each topic's cleanup.policy, and reclaims the space of every dead message in the store.
min.compaction.lag.ms and delete.retention.ms still hold, so a tombstone outlives the first run that
meets it. --erase also finishes an erasure that was cut short. It never makes a store.

` + changingHelp,
	JSON:     `{"bytes_before","bytes_after","messages_before","messages_after"} of the whole commit log.`,
	Examples: []string{`store compact --dir data`, `store compact --dir data --topic profiles --json`},
	Flags:    []cmdline.Flag{topicFlag.Described("apply only the policy of the topic `T`"), eraseFlag},
	Run:      action(runCompact),
}

func runCompact(c *call) error {
	var r ops.Compaction
	err := c.changing(func(t target) (err error) {
		if err := c.checkExists(t); err != nil {
			return err
		}
		r, err = perform(c, t, ops.Compact{Topic: topicFlag.Of(c), Erase: eraseFlag.On(c)})
		return err
	})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return c.JSONLines().Encode(r)
	}
	return output.PrintAll(c.Console, output.PlainLayout("", "BEFORE", "AFTER"),
		[]string{"Commit log", output.SizeCell(r.BytesBefore), output.SizeCell(r.BytesAfter)},
		[]string{"Messages", output.NumberCell(r.MessagesBefore), output.NumberCell(r.MessagesAfter)})
}
