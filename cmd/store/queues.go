package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/limits"
)

var prefixFlag = valueFlag[string]{
	"prefix", "only the queues whose names start with `TEXT` or, without --topic, whose topics' names do",
	func(text string) (string, error) { return text, limits.Prefix(text) },
}

var queuesCommand = &command{
	name:    "queues",
	summary: "List queues with their offsets",
	details: `Prints each queue's first offset, the offset that its next message will get, how many
messages it has and the time of the last, in the order of the names. An emptied queue is listed,
with its first offset equal to its next; a deleted one is not. The store is opened read-only.`,
	examples: []string{`store queues --dir data --topic chat`, `store queues --dir data --topic chat --prefix alice:`},
	flags:    []flag{topicFlag, prefixFlag},
	run:      runQueues,
}

type queueRow struct {
	Topic    string       `json:"topic"`
	Queue    string       `json:"queue"`
	First    braid.Offset `json:"first_offset"`
	Next     braid.Offset `json:"next_offset"`
	Messages int64        `json:"messages"`
	LastTime *string      `json:"last_time"`
}

var queueLayout = layout[queueRow]{
	header: []string{"TOPIC", "QUEUE", "FIRST", "NEXT", "MESSAGES", "LAST TIME"},
	cells: func(r queueRow) []string {
		return []string{r.Topic, r.Queue, numberCell(r.First), numberCell(r.Next), numberCell(r.Messages), textCell(r.LastTime)}
	},
}

func runQueues(c *call) error {
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		return printing(c, queueLayout, func(p *printer[queueRow]) error {
			for q, err := range s.Queues(c.ctx, topicFlag.of(c), braid.Prefix(prefixFlag.of(c))) {
				if err != nil {
					return err
				}
				if err := p.emit(queueRow{q.Topic, q.Queue, q.First, q.Next, q.Messages, optionalTime(q.LastTime)}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
