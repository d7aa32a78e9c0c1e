package commands

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var timeFlag = cmdline.Value("time", "the `TIME` to look for", parseTime)

var seekCommand = &cmdline.Command{
	Name:     "seek",
	Summary:  "Find a queue's offset at a time",
	Synopsis: "--topic T --queue Q --time TIME",
	Details: `Prints the lowest offset whose message's time is TIME or later, or null if no message is that
late. The store is opened read-only.

` + timeHelp,
	JSON:     `{"topic","queue","offset"}`,
	Examples: []string{`store seek --dir data --topic chat --queue alice:bob --time "2026-08-01 12:00"`},
	Flags:    []cmdline.Flag{topicFlag.Described("the topic `T`"), queueFlag.Described("the queue `Q`"), timeFlag},
	Run:      action(runSeek),
}

type seekRow struct {
	Topic  string        `json:"topic"`
	Queue  string        `json:"queue"`
	Offset *braid.Offset `json:"offset"`
}

var seekLayout = output.Layout[seekRow]{
	Header: []string{"TOPIC", "QUEUE", "OFFSET"},
	Cells: func(r seekRow) []string {
		if r.Offset == nil {
			return []string{r.Topic, r.Queue, "null"}
		}
		return []string{r.Topic, r.Queue, output.NumberCell(*r.Offset)}
	},
}

func runSeek(c *call) error {
	if err := c.Require(topicFlag, queueFlag, timeFlag); err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		row := seekRow{Topic: topicFlag.Of(c), Queue: queueFlag.Of(c)}
		offset, found, err := s.Queue(row.Topic, row.Queue).OffsetAt(c.Ctx, timeFlag.Of(c))
		if err != nil {
			return err
		}
		if found {
			row.Offset = &offset
		} else if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		return output.PrintAll(c.Console, seekLayout, row)
	})
}
