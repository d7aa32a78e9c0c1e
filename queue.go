package braid

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/viewset"
)

// A Queue is a handle on one ordered sequence of messages. There is nothing to create or close: a
// queue that has had no message is empty.
type Queue struct {
	engine *engine.Engine
	name   commitlog.QueueName
	err    error // why the name is refused
}

// Queue returns the handle of a queue in a topic. Each name is 1 to 255 bytes of UTF-8 without
// control characters; if one is not, every method of the handle fails with [ErrInvalid].
func (s *Store) Queue(topic, queue string) *Queue {
	name, err := limits.Queue(topic, queue)
	return &Queue{s.engine, name, err}
}

// Append stores a message at the end of the queue.
func (q *Queue) Append(ctx context.Context, m Message) (Receipt, error) {
	if q.err != nil {
		return Receipt{}, q.err
	}
	command := [1]commitlog.Record{m.record(q.name)}
	if _, err := limits.Message(&command[0]); err != nil {
		return Receipt{}, err
	}
	var placed [1]engine.Receipt
	if err := q.engine.Write(ctx, command[:], placed[:]); err != nil {
		return Receipt{}, err
	}
	return receiptOf(q.name, placed[0]), nil
}

// OffsetAt returns the lowest offset whose message's Time is t or later, as Kafka does, or false if
// no message is that late. Times need not be in order: of times 100, 999 and 200, asking for 200
// finds the second.
func (q *Queue) OffsetAt(ctx context.Context, t time.Time) (offset Offset, found bool, err error) {
	if q.err != nil {
		return 0, false, q.err
	}
	at, found, err := q.engine.OffsetAt(ctx, q.name, commitlog.TimeOf(t))
	return Offset(at), found, err
}

// QueueInfo describes a queue.
type QueueInfo struct {
	Topic, Queue string
	First        Offset // of the first message, or equal to Next if there is none
	Next         Offset // what the next message will get
	Messages     int64
}

func queueInfoOf(info viewset.Info) QueueInfo {
	topic, queue := info.Queue.Split()
	return QueueInfo{Topic: topic, Queue: queue, First: Offset(info.First), Next: Offset(info.Next), Messages: info.Messages}
}

// Info describes the queue.
func (q *Queue) Info(ctx context.Context) (QueueInfo, error) {
	if q.err != nil {
		return QueueInfo{}, q.err
	}
	info, err := q.engine.Info(ctx, q.name)
	return queueInfoOf(info), err
}
