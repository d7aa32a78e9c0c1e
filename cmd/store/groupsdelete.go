package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/limits"
)

var groupsDeleteCommand = &command{
	name:     "delete",
	summary:  "Delete a group's cursors",
	synopsis: "--group G [--topic T] [--queue Q]",
	details: `Deletes the group's cursors, in every topic unless the flags narrow it, and prints the offsets
that they had. The group then reads those queues from their first messages. No message is deleted.
Unless --dry-run is given, it needs the writer's lock.`,
	examples: []string{`store groups delete --dir data --group billing --topic orders`},
	flags:    []flag{groupFlag.described("the group `G`"), topicFlag, queueFlag, dryRunFlag},
	run:      runGroupsDelete,
}

// A cursorDeletion asks for some or all of one group's cursors to be deleted.
type cursorDeletion struct {
	cursorSelection
	DryRun bool
}

func runGroupsDelete(c *call) error {
	if err := c.require(groupFlag); err != nil {
		return err
	}
	// Each deletion is a write of its own, and Async lets them all share one sync.
	return c.changingCursors(braid.Options{Async: true}, func(s *braid.Store) error {
		changes, err := deleteCursors(c.ctx, s, cursorDeletion{c.cursorSelection(), dryRunFlag.on(c)})
		if err == nil && len(changes) == 0 {
			err = c.warnOfNoCursor(s)
		}
		return c.printChanges("Deleted", changes, err)
	})
}

// deleteCursors carries out a deletion, one cursor at a time, and returns the changes that it has
// made, even after a failure, or in a dry run would make.
func deleteCursors(ctx context.Context, s *braid.Store, req cursorDeletion) (changes []cursorChange, err error) {
	if err := limits.Name("group", req.Group); err != nil { // an empty one would select all
		return nil, err
	}
	finishing := context.WithoutCancel(ctx) // so that the outcome of each write is known
	for info, listErr := range req.in(ctx, s) {
		change := changeOf(info)
		if err = cmp.Or(listErr, ctx.Err()); err == nil && !req.DryRun {
			err = change.cursor(s).Delete(finishing)
		}
		if err != nil {
			break
		}
		changes = append(changes, change)
	}
	if req.DryRun || len(changes) == 0 {
		return changes, err
	}
	return changes, errors.Join(err, s.Sync(finishing))
}
