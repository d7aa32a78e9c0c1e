package main

import (
	"github.com/braidlog/braid/internal/admin/ops"
)

var groupsDeleteCommand = &command{
	name:     "delete",
	summary:  "Delete a group's cursors",
	synopsis: "--group G [--topic T] [--queue Q]",
	details: `Deletes the group's cursors all together, in every topic unless the flags narrow it, and prints the
offsets that they had. The group then reads those queues from their first messages. No message is
deleted.

` + changingHelp,
	examples: []string{`store groups delete --dir data --group billing --topic orders`},
	flags:    []flag{groupFlag.described("the group `G`"), topicFlag, queueFlag, dryRunFlag},
	run:      runGroupsDelete,
}

func runGroupsDelete(c *call) error {
	if err := c.require(groupFlag); err != nil {
		return err
	}
	return c.changingCursors(func(t target) error {
		changes, err := perform(c, t, ops.DeleteCursors{Cursors: c.cursors(), DryRun: dryRunFlag.on(c)})
		if err == nil && len(changes) == 0 {
			err = c.warnOfNoCursor(t)
		}
		return c.printChanges("Deleted", changes, err)
	})
}
