package commands

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/limits"
)

var prefixFlag = cmdline.Value(
	"prefix", "only the queues whose names start with `TEXT` or, without --topic, whose topics' names do",
	func(text string) (string, error) { return text, limits.Prefix(text) },
)

var queuesCommand = &cmdline.Command{
	Name:    "queues",
	Summary: "List queues with their offsets",
	Details: `Prints each queue's first offset, the offset that its next message will get, its number of messages
and the time of its last message, in the order of the names. Compaction and deletion leave gaps, so
a queue may have fewer messages than offsets. An emptied queue is listed, with its first offset
equal to its next. A deleted queue is not listed. The store is opened read-only.`,
	JSON: `{"topic","queue","first_offset","next_offset","messages","last_time"} for each queue. "last_time" is
null if the queue is empty.`,
	Examples: []string{`store queues --dir data --topic chat`, `store queues --dir data --topic chat --prefix alice:`},
	Flags:    []cmdline.Flag{topicFlag, prefixFlag},
	Run:      action(runQueues),
}

type queueRow struct {
	Topic    string       `json:"topic"`
	Queue    string       `json:"queue"`
	First    braid.Offset `json:"first_offset"`
	Next     braid.Offset `json:"next_offset"`
	Messages int64        `json:"messages"`
	LastTime *string      `json:"last_time"`
}

var queueLayout = output.Layout[queueRow]{
	Header: []string{"TOPIC", "QUEUE", "FIRST", "NEXT", "MESSAGES", "LAST TIME"},
	Cells: func(r queueRow) []string {
		return []string{
			r.Topic, r.Queue, output.NumberCell(r.First), output.NumberCell(r.Next), output.NumberCell(r.Messages),
			output.TextCell(r.LastTime),
		}
	},
}

func runQueues(c *call) error {
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		return output.Printing(c.Console, queueLayout, func(p *output.Printer[queueRow]) error {
			for q, err := range s.Queues(c.Ctx, topicFlag.Of(c), braid.Prefix(prefixFlag.Of(c))) {
				if err != nil {
					return err
				}
				if err := p.Emit(queueRow{q.Topic, q.Queue, q.First, q.Next, q.Messages, output.OptionalTime(q.LastTime)}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
