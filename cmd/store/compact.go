package main

import (
	"github.com/braidlog/braid/internal/admin/ops"
)

var compactCommand = &command{
	name:    "compact",
	summary: "Compact, apply retention and reclaim the space now",
	details: `Does now, whatever the thresholds, what the background cleaner does in time: it rolls the
segment, applies each topic's cleanup.policy, and reclaims the space of every dead message in the
store. min.compaction.lag.ms and delete.retention.ms still hold, so a tombstone outlives the first
run that meets it. It never makes a store.

` + changingHelp,
	examples: []string{`store compact --dir data`, `store compact --dir data --topic profiles --json`},
	flags:    []flag{topicFlag.described("apply only the policy of the topic `T`"), eraseFlag},
	run:      runCompact,
}

func runCompact(c *call) error {
	var r ops.Compaction
	err := c.changing(func(t target) (err error) {
		if err := c.checkPlace(t); err != nil {
			return err
		}
		r, err = perform(c, t, ops.Compact{Topic: topicFlag.of(c), Erase: eraseFlag.on(c)})
		return err
	})
	switch {
	case err != nil:
		return err
	case jsonFlag.on(c):
		return c.jsonLines().Encode(r)
	}
	return printAll(c, plainLayout("", "BEFORE", "AFTER"),
		[]string{"Commit log", sizeCell(r.BytesBefore), sizeCell(r.BytesAfter)},
		[]string{"Messages", numberCell(r.MessagesBefore), numberCell(r.MessagesAfter)})
}
