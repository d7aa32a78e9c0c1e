package braid

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/errs"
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
// failed [ExpectNext], and with [ErrNoSpace] on a full disk or store.
//
// After an error that matches [ErrOutcomeUnknown], as when ctx ends during the sync, the message may
// be stored; give a [DedupeKey], and it is safe to send again. After any other error it is not stored.
func (q *Queue) Append(ctx context.Context, m Message, options ...AppendOption) (Receipt, error) {
	if q.err != nil {
		return Receipt{}, q.err
	}
	cpu.PrefetchString(string(q.name)) // with many queues it is far away, and is first read under the lock
	c := command.Command{Records: make([]commitlog.Record, 1)}
	m.lend(&c.Records[0], q.name)
	_, err := limits.Message(&c.Records[0])
	if err != nil {
		return Receipt{}, err
	}
	var opts [1]command.WriteOptions
	if len(options) > 0 {
		opts[0], err = writeOptionsOf(q.name, options)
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
}

func queueInfoOf(ctx context.Context, e *engine.Engine, from viewset.Info) (info QueueInfo, err error) {
	info = QueueInfo{First: Offset(from.First), Next: Offset(from.Next), Messages: from.Messages}
	info.Topic, info.Queue = from.Queue.Split()
	if info.Messages > 0 {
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

// An AppendOption says how a message is to be stored. Of two of a kind, the later counts. The zero
// AppendOption changes nothing.
type AppendOption struct {
	_ [0]func() // not comparable, so that any kind of field can be added

	kind   optionKind
	key    string
	offset Offset
	time   time.Time
}

type optionKind uint8

const (
	dedupeOption optionKind = iota + 1
	expectOption
	offsetOption
	deliverOption
)

// DedupeKey makes an append idempotent. If the queue has had this key within its topic's
// dedupe.window.ms, 24 hours by default, the append writes nothing and returns the first receipt,
// marked as a duplicate, even if that message has been deleted or cancelled. Only [Store.DeleteTopic]
// forgets keys early. The messages are not compared. A key is at most 32 KiB, and an empty one is none.
//
// A dedupe key that equals the message's Key is the cheapest, since the message then stands for its own
// receipt. Any other adds a small record to the log.
func DedupeKey(key string) AppendOption { return AppendOption{kind: dedupeOption, key: key} }

// ExpectNext makes an append fail with [ErrConflict] unless the message gets this offset. A
// [DedupeKey] is checked first, so a retry does not conflict with itself.
func ExpectNext(offset Offset) AppendOption { return AppendOption{kind: expectOption, offset: offset} }

// AtOffset gives a message an offset of the caller's choice, for bringing a queue in from elsewhere. It
// is [ExpectNext] that also takes any higher offset than the queue's next, and leaves a gap before it.
func AtOffset(offset Offset) AppendOption { return AppendOption{kind: offsetOption, offset: offset} }

// DeliverAt schedules a message: it joins its queue once, at t or soon after, and no query finds it
// before. Its receipt has [NoOffset], and an ID for [Store.CancelScheduled]. If the store is closed at t, the
// next Open for writing releases the message before it returns. Messages are released in the order of
// their times, and of their appends where those are equal. A time that has passed schedules it too,
// for release at once; only the zero time schedules nothing.
func DeliverAt(t time.Time) AppendOption { return AppendOption{kind: deliverOption, time: t} }

// writeOptionsOf gathers and checks the options of an append to a queue.
func writeOptionsOf(queue commitlog.QueueName, options []AppendOption) (command.WriteOptions, error) {
	var w command.WriteOptions
	for i := range options {
		if err := options[i].applyTo(&w, queue); err != nil {
			return command.WriteOptions{}, err
		}
	}
	if w.Expects && w.Scheduled {
		return command.WriteOptions{}, errs.Invalidf("a scheduled message has no offset yet, so it cannot expect one")
	}
	return w, nil
}

// applyTo sets the option in w, in place of any earlier one of its kind, and checks its value.
func (o *AppendOption) applyTo(w *command.WriteOptions, queue commitlog.QueueName) error {
	switch o.kind {
	case dedupeOption:
		w.SetKey(queue, o.key)
		return limits.DedupeKey(o.key)
	case expectOption, offsetOption:
		w.Expect = commitlog.Offset(o.offset)
		w.Expects = true
		w.Skips = o.kind == offsetOption
		return o.offset.checkExact()
	case deliverOption:
		w.Due = commitlog.Time{}
		w.Scheduled = !o.time.IsZero()
		if w.Scheduled {
			w.Due = commitlog.TimeOf(o.time)
			return limits.Time(w.Due)
		}
	}
	return nil
}
