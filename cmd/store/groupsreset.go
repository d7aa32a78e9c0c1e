package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/limits"
)

var (
	toStartFlag  = switchFlag{"to-start", "to the queue's first message"}
	toEndFlag    = switchFlag{"to-end", "past the queue's last message"}
	toOffsetFlag = valueFlag[braid.Offset]{"to-offset", "to the offset `N`", parseOffset}
	toTimeFlag   = valueFlag[time.Time]{"to-time", "to the first message whose time is `TIME` or later, or else to the end", parseTime}

	toEarliestFlag = switchFlag{"to-earliest", "Kafka's name for --to-start"}
	toLatestFlag   = switchFlag{"to-latest", "Kafka's name for --to-end"}
	toDatetimeFlag = valueFlag[time.Time]{"to-datetime", "Kafka's name for --to-time `TIME`", parseTime}

	destinations = []flag{toStartFlag, toEndFlag, toOffsetFlag, toTimeFlag, toEarliestFlag, toLatestFlag, toDatetimeFlag}
)

var groupsResetCommand = &command{
	name:     "reset",
	summary:  "Move a group's cursors to the start, the end, an offset or a time",
	synopsis: "--group G --topic T [--queue Q] (--to-start | --to-end | --to-offset N | --to-time TIME)",
	details: `Moves the group's cursor in every queue of the topic, or in one, all together, and prints the old
and the new offsets. It makes the cursors that do not exist, and clears failed attempts. Unlike
Kafka's tool it acts at once, unless --dry-run is given. It needs the writer's lock for that.

` + timeHelp,
	examples: []string{
		`store groups reset --dir data --group billing --topic orders --to-time 2h --dry-run`,
		`store groups reset --dir data --group billing --topic orders --queue 3 --to-offset 1042`,
	},
	flags: slices.Concat(
		[]flag{groupFlag.described("the group `G`"), topicFlag.described("the topic `T`"), queueFlag}, destinations, []flag{dryRunFlag}),
	run: runGroupsReset,
}

// A cursorReset asks for a group's cursors in a topic, or in one of its queues, to be moved.
type cursorReset struct {
	cursorSelection
	Offset braid.Offset // or braid.Start or braid.End
	Time   *time.Time   // if it is set, it counts in place of Offset
	DryRun bool
}

func runGroupsReset(c *call) error {
	req, err := resetOf(c)
	if err != nil {
		return err
	}
	return c.changingCursors(braid.Options{}, func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		changes, err := resetCursors(c.ctx, s, req)
		if c.has(toOffsetFlag) {
			c.warnOfClamping(changes, req.Offset)
		}
		return c.printChanges("Reset", changes, err)
	})
}

func resetOf(c *call) (cursorReset, error) {
	req := cursorReset{cursorSelection: c.cursorSelection(), DryRun: dryRunFlag.on(c)}
	if err := c.require(groupFlag, topicFlag); err != nil {
		return req, err
	}
	for i, f := range destinations {
		if err := c.exclude(f, "says where the cursors go", destinations[i+1:]...); err != nil {
			return req, err
		}
	}
	switch {
	case toStartFlag.on(c) || toEarliestFlag.on(c):
		req.Offset = braid.Start
	case toEndFlag.on(c) || toLatestFlag.on(c):
		req.Offset = braid.End
	case c.has(toOffsetFlag):
		req.Offset = toOffsetFlag.of(c)
	case c.has(toTimeFlag) || c.has(toDatetimeFlag):
		req.Time = new(toTimeFlag.or(c, toDatetimeFlag.of(c)))
	default:
		return req, c.usagef("nothing says where the cursors go; give --to-start, --to-end, --to-offset N or --to-time TIME")
	}
	return req, nil
}

func (c *call) warnOfClamping(changes []cursorChange, asked braid.Offset) {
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

// resetCursors carries out a reset, and returns the changes that it has made or, in a dry run, would
// make. They are atomic as far as one batch holds them; past that, a failure returns those that stand.
func resetCursors(ctx context.Context, s *braid.Store, req cursorReset) ([]cursorChange, error) {
	var changes []cursorChange
	if err := limits.Name("topic", req.Topic); err != nil { // an empty one would select all
		return nil, err
	}
	for info, err := range listedQueues(ctx, s, req.Topic, req.Queue) {
		if err != nil {
			return nil, err
		}
		change, err := req.plan(ctx, s.Queue(info.Topic, info.Queue), info)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	if req.DryRun {
		return changes, nil
	}
	done := 0
	for part := range slices.Chunk(changes, limits.BatchMessages) {
		if err := commitChanges(ctx, s, part); err != nil {
			return changes[:done], fmt.Errorf("reset the cursors: %w", err)
		}
		done += len(part)
	}
	return changes, nil
}

func (req cursorReset) plan(ctx context.Context, q *braid.Queue, info braid.QueueInfo) (cursorChange, error) {
	old, err := q.Cursor(req.Group).Info(ctx)
	if err != nil {
		return cursorChange{}, err
	}
	to, err := req.offsetIn(ctx, q, info)
	if err != nil {
		return cursorChange{}, err
	}
	lag, err := q.Count(ctx, to)
	change := changeOf(old)
	change.New, change.Lag = &to, &lag
	return change, err
}

// offsetIn returns where the cursor of a queue goes. Queues differ in length, so an offset past the
// end is a mistake only if the request names the queue.
func (req cursorReset) offsetIn(ctx context.Context, q *braid.Queue, info braid.QueueInfo) (braid.Offset, error) {
	switch {
	case req.Time != nil:
		offset, found, err := q.OffsetAt(ctx, *req.Time)
		if !found {
			offset = info.Next
		}
		return offset, err
	case req.Queue != "" && req.Offset > info.Next && req.Offset != braid.End:
		return 0, errs.Invalidf("the offset %d lies past the end of %s; give at most %d, or --to-end",
			req.Offset, placeName(info.Topic, info.Queue), info.Next)
	}
	return min(max(req.Offset, info.First), info.Next), nil
}

func commitChanges(ctx context.Context, s *braid.Store, changes []cursorChange) error {
	var batch braid.Batch
	for _, change := range changes {
		if err := batch.Commit(change.cursor(s), *change.New); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// From here an interrupt lets the write finish, so that its outcome is known.
	_, err := s.Write(context.WithoutCancel(ctx), &batch)
	return err
}
