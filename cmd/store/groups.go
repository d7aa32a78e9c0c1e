package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

var groupsCommand = &command{
	name:     "groups",
	summary:  "List the cursors of groups with their lag, and reset or delete them",
	synopsis: "[reset | delete]",
	details: `Prints each cursor: the offset that its group reads next, and the lag, which is how many messages
the queue holds from there on. A queue in which a group has never committed has no cursor, and is
not listed. The store is opened read-only.`,
	examples: []string{
		`store groups --dir data --group billing`,
		`store groups --dir data --topic chat --queue alice:bob --json`,
	},
	flags:       []flag{groupFlag, topicFlag, queueFlag},
	subcommands: []*command{groupsResetCommand, groupsDeleteCommand},
	run:         runGroups,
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
		LastTime: optionalTime(i.LastTime), CommittedAt: timetext.Format(i.CommittedAt), Attempts: i.Attempts,
	}
}

var cursorLayout = layout[cursorRow]{
	header: []string{"GROUP", "TOPIC", "QUEUE", "OFFSET", "LAG", "ATTEMPTS", "LAST TIME", "COMMITTED AT"},
	cells: func(r cursorRow) []string {
		attempts := absentCell
		if r.Attempts > 0 {
			attempts = numberCell(r.Attempts)
		}
		return []string{r.Group, r.Topic, r.Queue, numberCell(r.Offset), numberCell(r.Lag), attempts, textCell(r.LastTime), r.CommittedAt}
	},
}

func runGroups(c *call) error {
	return c.reading(func(s *braid.Store) error {
		return printing(c, cursorLayout, func(p *printer[cursorRow]) error {
			found := false
			for i, err := range c.cursors().In(c.ctx, s) {
				if err != nil {
					return err
				}
				found = true
				if err := p.emit(cursorRowOf(i)); err != nil {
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
