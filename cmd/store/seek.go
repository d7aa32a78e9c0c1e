package main

import (
	"time"

	"github.com/braidlog/braid"
)

var timeFlag = valueFlag[time.Time]{"time", "the `TIME` to look for", parseTime}

var seekCommand = &command{
	name:     "seek",
	summary:  "Find a queue's offset at a time",
	synopsis: "--topic T --queue Q --time TIME",
	details: `Prints the lowest offset whose message's time is TIME or later, or null if no message is that
late. The store is opened read-only.

` + timeHelp,
	examples: []string{`store seek --dir data --topic chat --queue alice:bob --time "2026-08-01 12:00"`},
	flags:    []flag{topicFlag.described("the topic `T`"), queueFlag.described("the queue `Q`"), timeFlag},
	run:      runSeek,
}

type seekRow struct {
	Topic  string        `json:"topic"`
	Queue  string        `json:"queue"`
	Offset *braid.Offset `json:"offset"`
}

var seekLayout = layout[seekRow]{
	header: []string{"TOPIC", "QUEUE", "OFFSET"},
	cells: func(r seekRow) []string {
		if r.Offset == nil {
			return []string{r.Topic, r.Queue, "null"}
		}
		return []string{r.Topic, r.Queue, numberCell(*r.Offset)}
	},
}

func runSeek(c *call) error {
	if err := c.require(topicFlag, queueFlag, timeFlag); err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		row := seekRow{Topic: topicFlag.of(c), Queue: queueFlag.of(c)}
		offset, found, err := s.Queue(row.Topic, row.Queue).OffsetAt(c.ctx, timeFlag.of(c))
		if err != nil {
			return err
		}
		if found {
			row.Offset = &offset
		} else if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		return printAll(c, seekLayout, row)
	})
}
