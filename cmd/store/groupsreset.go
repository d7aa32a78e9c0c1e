package main

import (
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

var (
	toStartFlag  = switchFlag{"to-start", "to the queue's first message"}
	toEndFlag    = switchFlag{"to-end", "past the queue's last message"}
	toOffsetFlag = valueFlag[braid.Offset]{"to-offset", "to the offset `N`", parseOffset}
	toTimeFlag   = valueFlag[time.Time]{"to-time", "to the first message whose time is `TIME` or later, or else to the end", parseTime}

	toEarliestFlag = switchFlag{"to-earliest", "Kafka's name for --to-start"}
	toLatestFlag   = switchFlag{"to-latest", "Kafka's name for --to-end"}
	toDatetimeFlag = valueFlag[time.Time]{"to-datetime", "Kafka's name for --to-time `TIME`", parseTime}

	existingFlag = switchFlag{"existing", "move only the cursors that the group has"}
	createFlag   = switchFlag{"create", "also make a cursor in each queue where the group has none"}

	destinations = []flag{toStartFlag, toEndFlag, toOffsetFlag, toTimeFlag, toEarliestFlag, toLatestFlag, toDatetimeFlag}
)

var groupsResetCommand = &command{
	name:     "reset",
	summary:  "Move a group's cursors to the start, the end, an offset or a time",
	synopsis: "--group G --topic T [--queue Q] (--to-start | --to-end | --to-offset N | --to-time TIME)",
	details: `Moves the group's cursor in every queue of the topic, or in one, all together, and prints the old
and the new offsets. It clears failed attempts. Unlike Kafka's tool it acts at once, unless
--dry-run is given.

A group that has no cursor there gets one in each queue. One that has cursors in only some of the
queues is refused, until --existing or --create says which is meant.

` + changingHelp + "\n\n" + timeHelp,
	examples: []string{
		`store groups reset --dir data --group billing --topic orders --to-time 2h --dry-run`,
		`store groups reset --dir data --group billing --topic orders --queue 3 --to-offset 1042`,
		`store groups reset --dir data --group bob --topic chat --to-end --existing`,
	},
	flags: slices.Concat(
		[]flag{groupFlag.described("the group `G`"), topicFlag.described("the topic `T`"), queueFlag}, destinations, []flag{existingFlag, createFlag, dryRunFlag}),
	run: runGroupsReset,
}

func runGroupsReset(c *call) error {
	req, err := resetOf(c)
	if err != nil {
		return err
	}
	return c.changingCursors(func(t target) error {
		if err := c.checkPlace(t); err != nil {
			return err
		}
		changes, err := perform(c, t, req)
		if err == nil && len(changes) == 0 && existingFlag.on(c) {
			err = c.warnOf(t, ops.CheckGroup{Group: req.Group})
		}
		if c.has(toOffsetFlag) {
			c.warnOfClamping(changes, req.Offset)
		}
		return c.printChanges("Reset", changes, err)
	})
}

func resetOf(c *call) (ops.ResetCursors, error) {
	req := ops.ResetCursors{Cursors: c.cursors(), DryRun: dryRunFlag.on(c)}
	if err := c.require(groupFlag, topicFlag); err != nil {
		return req, err
	}
	for i, f := range destinations {
		if err := c.exclude(f, "says where the cursors go", destinations[i+1:]...); err != nil {
			return req, err
		}
	}
	if err := c.exclude(existingFlag, "makes no cursor", createFlag); err != nil {
		return req, err
	}
	switch {
	case existingFlag.on(c):
		req.Missing = ops.SkipMissing
	case createFlag.on(c):
		req.Missing = ops.CreateMissing
	}
	switch {
	case toStartFlag.on(c) || toEarliestFlag.on(c):
		req.Offset = braid.Start
	case toEndFlag.on(c) || toLatestFlag.on(c):
		req.Offset = braid.End
	case c.has(toOffsetFlag):
		req.Offset = toOffsetFlag.of(c)
	case c.has(toTimeFlag) || c.has(toDatetimeFlag):
		req.Time = new(toTimeFlag.or(c, toDatetimeFlag.of(c)).UTC())
	default:
		return req, c.usagef("nothing says where the cursors go; give --to-start, --to-end, --to-offset N or --to-time TIME")
	}
	return req, nil
}

func (c *call) warnOfClamping(changes []ops.CursorChange, asked braid.Offset) {
	clamped := 0
	for _, change := range changes {
		if *change.New != asked {
			clamped++
		}
	}
	if clamped > 0 {
		c.warnf("the offset %d lies outside %s, where the nearer end takes its place", asked, counted(clamped, "queue"))
	}
}
