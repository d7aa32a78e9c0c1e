package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

var dryRunFlag = switchFlag{"dry-run", "print what would change, with the store opened read-only"}

var changeLayout = layout[ops.CursorChange]{
	header: []string{"GROUP", "TOPIC", "QUEUE", "OLD OFFSET", "NEW OFFSET", "LAG"},
	cells: func(r ops.CursorChange) []string {
		return []string{r.Group, r.Topic, r.Queue, optionalCell(r.Old), optionalCell(r.New), optionalCell(r.Lag)}
	},
}

// changingCursors is changing, except that a dry run opens the store read-only.
func (c *call) changingCursors(work func(target) error) error {
	if dryRunFlag.on(c) {
		return c.reach(c.reading, work)
	}
	return c.changing(work)
}

// printChanges prints the changes of work that ended with workErr, and sums them up after a verb.
func (c *call) printChanges(verb string, changes []ops.CursorChange, workErr error) error {
	printErr := printAll(c, changeLayout, changes...)
	cursors := counted(len(changes), "cursor")
	switch dry := dryRunFlag.on(c); {
	case workErr != nil && (dry || len(changes) == 0 && !errors.Is(workErr, braid.ErrOutcomeUnknown)):
		return withOutcome(workErr, "Nothing was changed.")
	case workErr != nil:
		return withOutcome(workErr, fmt.Sprintf("%s %s before that; run the command again for the rest.", verb, cursors))
	case dry:
		c.notef("Nothing was changed. Without --dry-run, %s would be %s.", cursors, strings.ToLower(verb))
	default:
		c.notef("%s %s.", verb, cursors)
	}
	return printErr
}
