package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/suggest"
	"github.com/braidlog/braid/internal/timetext"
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

// A cursorSelection picks cursors by their names. An empty name picks all.
type cursorSelection struct{ Group, Topic, Queue string }

func (c *call) cursorSelection() cursorSelection {
	return cursorSelection{groupFlag.of(c), topicFlag.of(c), queueFlag.of(c)}
}

// in yields the selected cursors of a store, by topic, queue and group.
func (sel cursorSelection) in(ctx context.Context, s *braid.Store) iter.Seq2[braid.CursorInfo, error] {
	candidates := s.Cursors(ctx, sel.Group, sel.Topic)
	if sel.Topic != "" && sel.Queue != "" {
		candidates = s.Queue(sel.Topic, sel.Queue).Cursors(ctx, braid.Prefix(sel.Group))
	}
	return func(yield func(braid.CursorInfo, error) bool) {
		for info, err := range candidates {
			selected := (sel.Group == "" || info.Group == sel.Group) && (sel.Queue == "" || info.Queue == sel.Queue)
			if (selected || err != nil) && !yield(info, err) {
				return
			}
		}
	}
}

func runGroups(c *call) error {
	return c.reading(func(s *braid.Store) error {
		return printing(c, cursorLayout, func(p *printer[cursorRow]) error {
			found := false
			for i, err := range c.cursorSelection().in(c.ctx, s) {
				if found = true; err == nil {
					err = p.emit(cursorRow{i.Group, i.Topic, i.Queue, i.Offset, i.Lag, optionalTime(i.LastTime), timetext.Format(i.CommittedAt), i.Attempts})
				}
				if err != nil {
					return err
				}
			}
			if found {
				return nil
			}
			return c.warnOfNoCursor(s)
		})
	})
}

// warnOfNoCursor tells which of --group, --topic and --queue the store does not know.
func (c *call) warnOfNoCursor(s *braid.Store) error {
	if err := c.warnIfUnknown(s); err != nil || !c.has(groupFlag) {
		return err
	}
	group := groupFlag.of(c)
	for _, err := range s.Cursors(c.ctx, group, "") {
		if err == nil {
			c.warnf("group %q has cursors, but none there", group)
		}
		return err
	}
	groups := func(yield func(string) bool) {
		for info, err := range s.Cursors(c.ctx, "", "", braid.Limit(suggestionCandidates)) {
			if err != nil || !yield(info.Group) {
				return
			}
		}
	}
	hint := ""
	if nearest, ok := suggest.Nearest(group, groups); ok {
		hint = fmt.Sprintf("; did you mean %q?", nearest)
	}
	c.warnf("there is no group %q%s", group, hint)
	return nil
}
