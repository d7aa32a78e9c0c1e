package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
)

var dryRunFlag = switchFlag{"dry-run", "print what would change, with the store opened read-only"}

// A cursorChange is what "groups reset" or "groups delete" does to one cursor. An offset is nil
// where the cursor does not exist.
type cursorChange struct {
	Group string        `json:"group"`
	Topic string        `json:"topic"`
	Queue string        `json:"queue"`
	Old   *braid.Offset `json:"old_offset"`
	New   *braid.Offset `json:"new_offset"`
	Lag   *int64        `json:"lag"` // from New
}

var changeLayout = layout[cursorChange]{
	header: []string{"GROUP", "TOPIC", "QUEUE", "OLD OFFSET", "NEW OFFSET", "LAG"},
	cells: func(r cursorChange) []string {
		return []string{r.Group, r.Topic, r.Queue, optionalCell(r.Old), optionalCell(r.New), optionalCell(r.Lag)}
	},
}

// changeOf returns the change that leaves no cursor.
func changeOf(old braid.CursorInfo) cursorChange {
	change := cursorChange{Group: old.Group, Topic: old.Topic, Queue: old.Queue}
	if old.Offset != braid.Start {
		change.Old = new(old.Offset)
	}
	return change
}

func (r cursorChange) cursor(s *braid.Store) *braid.Cursor {
	return s.Queue(r.Topic, r.Queue).Cursor(r.Group)
}

// changingCursors runs work on the store, opened for writing unless this is a dry run.
func (c *call) changingCursors(opts braid.Options, work func(*braid.Store) error) error {
	if dryRunFlag.on(c) {
		return c.reading(work)
	}
	return c.writing(opts, work)
}

// printChanges prints the changes of work that ended with workErr, and sums them up after a verb.
func (c *call) printChanges(verb string, changes []cursorChange, workErr error) error {
	printErr := printAll(c, changeLayout, changes...)
	cursors := counted(len(changes), "cursor")
	switch dry := dryRunFlag.on(c); {
	case workErr != nil && (dry || len(changes) == 0 && !errors.Is(workErr, braid.ErrOutcomeUnknown)):
		status, hint := judge(workErr)
		return &failure{status, workErr, strings.TrimSpace("Nothing was changed. " + hint)}
	case workErr != nil:
		status, hint := judge(workErr)
		outcome := fmt.Sprintf("%s %s before that; run the command again for the rest. %s", verb, cursors, hint)
		return &failure{status, workErr, strings.TrimSpace(outcome)}
	case dry:
		c.notef("Nothing was changed. Without --dry-run, %s would be %s.", cursors, strings.ToLower(verb))
	default:
		c.notef("%s %s.", verb, cursors)
	}
	return printErr
}
