package commands

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/internal/admin/ops"
)

var groupsCommand = &cmdline.Command{
	Name:     "groups",
	Summary:  "List the cursors of groups with their lag, and reset or delete them",
	Synopsis: "[reset | delete]",
	Details: `Prints each cursor: the offset that its group reads next, and the lag, which is how many messages
the queue holds from there on. A queue in which a group has never committed has no cursor, and is
not listed. The store is opened read-only.`,
	JSON: `{"group","topic","queue","offset","lag","last_time","committed_at"} for each cursor. "last_time" is
the time of the queue's last message, or null. "attempts" is added once a handler has failed on the
message at the offset, and "store pending" has the error.`,
	Examples: []string{
		`store groups --dir data --group billing`,
		`store groups --dir data --topic chat --queue alice:bob --json`,
	},
	Flags:       []cmdline.Flag{groupFlag, topicFlag, queueFlag},
	Subcommands: []*cmdline.Command{groupsResetCommand, groupsDeleteCommand},
	Run:         action(runGroups),
}

type cursorRow struct {
	Group       string       `json:"group"`
	Topic       string       `json:"topic"`
	Queue       string       `json:"queue"`
	Offset      braid.Offset `json:"offset"`
	Lag         int64        `json:"lag"`
	LastTime    *string      `json:"last_time"`
	CommittedAt string       `json:"committed_at"`
	Attempts    int          `json:"attempts,omitempty"`
}

func cursorRowOf(i braid.CursorInfo) cursorRow {
	return cursorRow{
		Group: i.Group, Topic: i.Topic, Queue: i.Queue, Offset: i.Offset, Lag: i.Lag,
		LastTime: output.OptionalTime(i.LastTime), CommittedAt: timetext.Format(i.CommittedAt), Attempts: i.Attempts,
	}
}

var cursorLayout = output.Layout[cursorRow]{
	Header: []string{"GROUP", "TOPIC", "QUEUE", "OFFSET", "LAG", "ATTEMPTS", "LAST TIME", "COMMITTED AT"},
	Cells: func(r cursorRow) []string {
		attempts := output.AbsentCell
		if r.Attempts > 0 {
			attempts = output.NumberCell(r.Attempts)
		}
		return []string{
			r.Group, r.Topic, r.Queue, output.NumberCell(r.Offset), output.NumberCell(r.Lag), attempts,
			output.TextCell(r.LastTime), r.CommittedAt,
		}
	},
}

func runGroups(c *call) error {
	return c.reading(func(s *braid.Store) error {
		return output.Printing(c.Console, cursorLayout, func(p *output.Printer[cursorRow]) error {
			found := false
			for i, err := range c.cursors().In(c.Ctx, s) {
				if err != nil {
					return err
				}
				found = true
				if err := p.Emit(cursorRowOf(i)); err != nil {
					return err
				}
			}
			if found {
				return nil
			}
			return c.warnOfNoCursor(target{store: s})
		})
	})
}

var (
	toStartFlag  = cmdline.Switch("to-start", "to the queue's first message")
	toEndFlag    = cmdline.Switch("to-end", "past the queue's last message")
	toOffsetFlag = cmdline.Value("to-offset", "to the offset `N`", parseOffset)
	toTimeFlag   = cmdline.Value("to-time",
		"to the first message whose time is `TIME` or later, or else to the end", parseTime)

	toEarliestFlag = cmdline.Switch("to-earliest", "Kafka's name for --to-start")
	toLatestFlag   = cmdline.Switch("to-latest", "Kafka's name for --to-end")
	toDatetimeFlag = cmdline.Value("to-datetime", "Kafka's name for --to-time `TIME`", parseTime)

	existingFlag = cmdline.Switch("existing", "move only the cursors that the group has")
	createFlag   = cmdline.Switch("create", "also make a cursor in each queue where the group has none")

	destinations = []cmdline.Flag{
		toStartFlag, toEndFlag, toOffsetFlag, toTimeFlag, toEarliestFlag, toLatestFlag, toDatetimeFlag,
	}
)

var groupsResetCommand = &cmdline.Command{
	Name:     "reset",
	Summary:  "Move a group's cursors to the start, the end, an offset or a time",
	Synopsis: "--group G --topic T [--queue Q] (--to-start | --to-end | --to-offset N | --to-time TIME)",
	Details: `Moves the group's cursor in every queue of the topic, or in one queue, and prints the old and the
new offsets. It clears failed attempts. Up to 1,048,576 cursors move in one atomic batch. Unlike
Kafka's tool it acts at once, unless --dry-run is given.

A group that has no cursor in the topic gets one in each queue. A group that has cursors in only
some of the queues is refused, until --existing or --create says which queues are meant.

In a queue that does not have the offset N, --to-offset moves to the nearer end, with a warning.
With --queue, an offset past the end is refused.

` + changingHelp + "\n\n" + timeHelp,
	JSON: `{"group","topic","queue","old_offset","new_offset","lag"} for each cursor. "old_offset" is null for
a new cursor.`,
	Examples: []string{
		`store groups reset --dir data --group billing --topic orders --to-time 2h --dry-run`,
		`store groups reset --dir data --group billing --topic orders --queue 3 --to-offset 1042`,
		`store groups reset --dir data --group bob --topic chat --to-end --existing`,
	},
	Flags: slices.Concat(
		[]cmdline.Flag{groupFlag.Described("the group `G`"), topicFlag.Described("the topic `T`"), queueFlag}, destinations, []cmdline.Flag{existingFlag, createFlag, dryRunFlag}),
	Run: action(runGroupsReset),
}

func runGroupsReset(c *call) error {
	req, err := resetOf(c)
	if err != nil {
		return err
	}
	// A running consume could not tell a reset to the offset that it has stored from no reset, and would undo it.
	if !req.DryRun {
		dir, err := c.existingDir()
		if err != nil {
			return err
		}
		if err := consumelock.CheckCursors(dir, groupFlag.Of(c), topicFlag.Of(c), queueFlag.Of(c)); err != nil {
			return err
		}
	}
	return c.changingCursors(func(t target) error {
		if err := c.checkExists(t); err != nil {
			return err
		}
		changes, err := perform(c, t, req)
		if err == nil && len(changes) == 0 && existingFlag.On(c) {
			err = c.warnOf(t, ops.CheckGroup{Group: req.Group})
		}
		if c.Has(toOffsetFlag) {
			c.warnOfClamping(changes, req.Offset)
		}
		return c.printChanges("Reset", changes, err)
	})
}

func resetOf(c *call) (ops.ResetCursors, error) {
	req := ops.ResetCursors{Cursors: c.cursors(), DryRun: dryRunFlag.On(c)}
	if err := c.Require(groupFlag, topicFlag); err != nil {
		return req, err
	}
	for i, f := range destinations {
		if err := c.Exclude(f, "says where the cursors go", destinations[i+1:]...); err != nil {
			return req, err
		}
	}
	if err := c.Exclude(existingFlag, "makes no cursor", createFlag); err != nil {
		return req, err
	}
	switch {
	case existingFlag.On(c):
		req.Missing = ops.SkipMissing
	case createFlag.On(c):
		req.Missing = ops.CreateMissing
	}
	switch {
	case toStartFlag.On(c) || toEarliestFlag.On(c):
		req.Offset = braid.Start
	case toEndFlag.On(c) || toLatestFlag.On(c):
		req.Offset = braid.End
	case c.Has(toOffsetFlag):
		req.Offset = toOffsetFlag.Of(c)
	case c.Has(toTimeFlag) || c.Has(toDatetimeFlag):
		req.Time = new(toTimeFlag.Or(c, toDatetimeFlag.Of(c)).UTC())
	default:
		return req, c.Usagef("nothing says where the cursors go; give --to-start, --to-end, --to-offset N or --to-time TIME")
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
		c.Warnf("the offset %d lies outside %s, where the nearer end takes its place", asked,
			output.Counted(clamped, "queue"))
	}
}

var groupsDeleteCommand = &cmdline.Command{
	Name:     "delete",
	Summary:  "Delete a group's cursors",
	Synopsis: "--group G [--topic T] [--queue Q]",
	Details: `Deletes the group's cursors, in every topic unless the flags narrow it, and prints the offsets that
they had. The group then reads those queues from their first messages. No message is deleted. Up to
1,048,576 cursors are deleted in one atomic batch.

` + changingHelp,
	JSON:     `{"group","topic","queue","old_offset","new_offset","lag"} for each cursor. The last two are null.`,
	Examples: []string{`store groups delete --dir data --group billing --topic orders`},
	Flags:    []cmdline.Flag{groupFlag.Described("the group `G`"), topicFlag, queueFlag, dryRunFlag},
	Run:      action(runGroupsDelete),
}

func runGroupsDelete(c *call) error {
	if err := c.Require(groupFlag); err != nil {
		return err
	}
	return c.changingCursors(func(t target) error {
		changes, err := perform(c, t, ops.DeleteCursors{Cursors: c.cursors(), DryRun: dryRunFlag.On(c)})
		if err == nil && len(changes) == 0 {
			err = c.warnOfNoCursor(t)
		}
		return c.printChanges("Deleted", changes, err)
	})
}

var dryRunFlag = cmdline.Switch("dry-run", "print what would change, with the store opened read-only")

var changeLayout = output.Layout[ops.CursorChange]{
	Header: []string{"GROUP", "TOPIC", "QUEUE", "OLD OFFSET", "NEW OFFSET", "LAG"},
	Cells: func(r ops.CursorChange) []string {
		return []string{
			r.Group, r.Topic, r.Queue, output.OptionalCell(r.Old), output.OptionalCell(r.New),
			output.OptionalCell(r.Lag),
		}
	},
}

// changingCursors is changing, except that a dry run opens the store read-only.
func (c *call) changingCursors(work func(target) error) error {
	if dryRunFlag.On(c) {
		return c.reach(c.reading, work)
	}
	return c.changing(work)
}

// printChanges prints the changes of work that ended with workErr, and sums them up after a verb.
func (c *call) printChanges(verb string, changes []ops.CursorChange, workErr error) error {
	printErr := output.PrintAll(c.Console, changeLayout, changes...)
	cursors := output.Counted(len(changes), "cursor")
	switch dry := dryRunFlag.On(c); {
	case workErr != nil && (dry || len(changes) == 0 && !errors.Is(workErr, braid.ErrOutcomeUnknown)):
		return exit.WithOutcome(workErr, "Nothing was changed.")
	case workErr != nil:
		return exit.WithOutcome(workErr,
			fmt.Sprintf("%s %s before that; run the command again for the rest.", verb, cursors))
	case dry:
		c.Notef("Nothing was changed. Without --dry-run, %s would be %s.", cursors, strings.ToLower(verb))
	default:
		c.Notef("%s %s.", verb, cursors)
	}
	return printErr
}
