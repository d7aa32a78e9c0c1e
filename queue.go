package braid

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/view/viewset"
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
	return &Queue{s.engine(), name, err}
}

// Append stores a message at the end of the queue, and returns once that is acknowledged: see the
// package's comment. It fails with [ErrInvalid] for a message past a limit, with [ErrConflict] for a
// failed condition such as [ExpectNext], and with [ErrNoSpace] on a full disk or store.
//
// After an error that matches [ErrOutcomeUnknown], as when ctx ends during the sync, the message may
// be stored; give a [DedupeKey], and it is safe to send again. After any other error it is not stored.
func (q *Queue) Append(ctx context.Context, m Message, options ...AppendOption) (Receipt, error) {
	if q.err != nil {
		return Receipt{}, q.err
	}
	cpu.PrefetchString(string(q.name)) // with many queues it is far away, and is first read under the lock
	c := command.Command{Records: make([]commitlog.Record, 1)}
	_, err := m.lend(&c.Records[0], q.name)
	if err != nil {
		return Receipt{}, err
	}
	var opts [1]command.WriteOptions
	if len(options) > 0 {
		opts[0], err = writeOptionsOf(&c.Records[0], options)
		if err != nil {
			return Receipt{}, err
		}
		c.Options = opts[:]
	}
	var buf [1]dedupe.Receipt
	placed, err := q.engine.Submit(ctx, &c, buf[:0])
	if err != nil {
		return Receipt{}, err
	}
	var receipt Receipt
	receipt.fill(&placed[0])
	return receipt, nil
}

// SkipTo raises the queue's next offset, unless it is that high already, for a queue that is brought in
// from elsewhere and ends in a gap: see [AtOffset]. A queue with a next offset above 0 is listed.
func (q *Queue) SkipTo(ctx context.Context, next Offset) error {
	if q.err != nil {
		return q.err
	}
	if err := next.checkExact(); err != nil {
		return err
	}
	stub := commitlog.Record{Kind: commitlog.KindStub, Queue: q.name, Offset: commitlog.Offset(next)}
	_, err := q.engine.Submit(ctx, &command.Command{Records: []commitlog.Record{stub}}, nil)
	return err
}

// Count returns how many messages the queue holds from an offset on, that one included. From a
// cursor's offset, that is what its group has not read. With a filter it reads the messages that it
// counts, so give [Limit] where "99+" will do.
func (q *Queue) Count(ctx context.Context, from Offset, filters ...Filter) (int64, error) {
	r, limit, err := q.plan(from, End, filters)
	if err != nil {
		return 0, err
	}
	r.Exact = false
	return q.engine.Count(ctx, &r, int64(limit))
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
	// LastTime is the Time of the last message. It is zero if there is none, or if that one is damaged,
	// which reading it reports.
	LastTime time.Time
	// Reserved counts the offsets just below Next that the source of an import had lost. Another import may fill
	// them, until the next append skips them.
	Reserved int64
}

func queueInfoOf(ctx context.Context, e *engine.Engine, from viewset.Info) (info QueueInfo, err error) {
	next, err := e.PastReserved(ctx, from.Queue, from.Next)
	if err != nil {
		return QueueInfo{}, err
	}
	info = QueueInfo{First: Offset(next), Next: Offset(next), Messages: from.Messages, Reserved: int64(next - from.Next)}
	info.Topic, info.Queue = from.Queue.Split()
	if info.Messages > 0 {
		info.First = Offset(from.First)
		info.LastTime, err = lastTimeOf(ctx, e, from.Queue, from.Next)
		if err != nil {
			return QueueInfo{}, err
		}
	}
	return info, nil
}

func lastTimeOf(
	ctx context.Context, e *engine.Engine, queue commitlog.QueueName, before commitlog.Offset,
) (time.Time, error) {
	t, err := e.LastTime(ctx, queue, before)
	if err != nil {
		return time.Time{}, err
	}
	if t == nil {
		return time.Time{}, nil
	}
	return t.Std(), nil
}

// Info describes the queue as it is now. One that has never had a message is empty, and no error.
func (q *Queue) Info(ctx context.Context) (QueueInfo, error) {
	if q.err != nil {
		return QueueInfo{}, q.err
	}
	info, err := q.engine.Info(ctx, q.name)
	if err != nil {
		return QueueInfo{}, err
	}
	return queueInfoOf(ctx, q.engine, info)
}
