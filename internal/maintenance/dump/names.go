package dump

import (
	"log/slog"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/pending"
)

// Split takes a queue's name apart for showing. One of the store's own queues has a word for
// internal, such as "cursors", and no queue; it has a topic if it holds that topic's receipts.
func Split(name commitlog.QueueName) (internal, topic, queue string) {
	if !name.Internal() {
		topic, queue = name.Split()
		return "", topic, queue
	}
	internal, topic = name[len(commitlog.InternalPrefix):].Split()
	return internal, topic, ""
}

// impliedQueues are the queues of the views whose entries name none.
var impliedQueues = map[string]commitlog.QueueName{
	pending.ScheduleName:  pending.Scheduled,
	pending.DeadlinesName: pending.Transactions,
}

// readable returns a view's entry with an internal queue named as Split does, and an offset in it
// called a serial, which keeps it from being taken for a message's.
func readable(viewName string, fields []slog.Attr) []slog.Attr {
	name, rest := impliedQueues[viewName], fields
	if len(fields) >= 2 && fields[0].Key == "topic" && fields[1].Key == "queue" {
		name = commitlog.JoinName(fields[0].Value.String(), fields[1].Value.String())
		rest = fields[2:]
	}
	internal, topic, _ := Split(name)
	if internal == "" {
		return fields
	}
	place := []slog.Attr{slog.String("internal", internal)}
	if topic != "" {
		place = append(place, slog.String("topic", topic))
	}
	fields = slices.Concat(place, rest)
	for i := range fields {
		if fields[i].Key == "offset" {
			fields[i].Key = "serial"
		}
	}
	return fields
}
