package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/braidlog/braid"
)

var (
	fromFlag   = valueFlag[braid.Offset]{"from", "start each queue at the offset `N`", parseOffset}
	lastFlag   = valueFlag[int]{"last", "only the last `N` matching messages of each queue", parseCount}
	followFlag = switchFlag{"follow", "go on with new messages and new queues until interrupted"}
)

var readCommand = &command{
	name:    "read",
	summary: "Print messages, each queue's in offset order",
	details: `Prints one queue after another, in the order of their names. --from and --last apply to each
queue, and --limit to the whole output. A --from that has been trimmed off a queue is an error.
The store is opened read-only.

` + timeHelp,
	examples: []string{
		`store read --dir data --topic chat --queue alice:bob --last 20`,
		`store read --dir data --topic orders --since 15m --tag failed --json`,
		`store read --dir data --last 0 --follow`,
	},
	flags: []flag{topicFlag, queueFlag, fromFlag, sinceFlag, untilFlag, lastFlag, limitFlag, tagFlag, followFlag, wideFlag},
	run:   runRead,
}

// backwardPage is small since each message of it may have 16 MiB.
const backwardPage = 8

// errLimitReached ends a reading that has printed all that --limit allows.
var errLimitReached = errors.New("the limit is reached")

// A reader prints the messages that a call selects.
type reader struct {
	*call
	store   *braid.Store
	printer *printer[*braid.Record]
	filters []braid.Filter
	left    int                        // of --limit
	next    map[queueName]braid.Offset // where each queue goes on; kept only with --follow

	following bool // what was there at first has been printed
}

type queueName struct{ topic, queue string }

func runRead(c *call) error {
	filters, err := c.filters()
	if err != nil {
		return err
	}
	return c.reading(func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		err := printing(c, c.messageLayout(), func(p *printer[*braid.Record]) error {
			r := &reader{call: c, store: s, printer: p, filters: filters, left: limitFlag.or(c, math.MaxInt)}
			if err := r.run(); !errors.Is(err, errLimitReached) {
				return err
			}
			return nil
		})
		if followFlag.on(c) && errors.Is(err, context.Canceled) {
			return nil // that is how following ends
		}
		return err
	})
}

func (r *reader) run() error {
	switch {
	case r.left == 0:
		return nil
	case !followFlag.on(r.call):
		return r.printQueues()
	}
	r.next = map[queueName]braid.Offset{}
	if r.has(topicFlag) && r.has(queueFlag) {
		return r.followOne(queueName{topicFlag.of(r.call), queueFlag.of(r.call)})
	}
	return r.followMany()
}

// queues yields the queues that --topic and --queue select.
func (r *reader) queues() iter.Seq2[braid.QueueInfo, error] {
	topic, queue := topicFlag.of(r.call), queueFlag.of(r.call)
	return func(yield func(braid.QueueInfo, error) bool) {
		if topic != "" && queue != "" {
			yield(r.store.Queue(topic, queue).Info(r.ctx))
			return
		}
		for info, err := range r.store.Queues(r.ctx, topic) {
			if (err != nil || queue == "" || info.Queue == queue) && !yield(info, err) {
				return
			}
		}
	}
}

// printQueues prints each selected queue, from its start up to the end that it had then.
func (r *reader) printQueues() error {
	for info, err := range r.queues() {
		if err != nil {
			return err
		}
		from, err := r.start(info)
		if err != nil {
			return err
		}
		if from < info.Next {
			q := r.store.Queue(info.Topic, info.Queue)
			err := r.pastTrims(q, from, func(from braid.Offset) error { return r.printRange(q, from, info.Next) })
			if err != nil {
				return err
			}
		}
		if r.next != nil {
			r.next[queueName{info.Topic, info.Queue}] = max(from, info.Next)
		}
	}
	return nil
}

// pastTrims runs a reading of a queue, and deals with its finding that the offset it has come to is
// trimmed. That is an error, except for a follower: it warns, and goes on with what is left.
func (r *reader) pastTrims(q *braid.Queue, from braid.Offset, read func(from braid.Offset) error) error {
	err := read(from)
	for r.following && errors.Is(err, braid.ErrTrimmed) {
		r.warnOfTrim(err)
		err = read(braid.Start) // which now lies past all that was printed
	}
	if !errors.Is(err, braid.ErrTrimmed) {
		return err
	}
	switch info, infoErr := q.Info(r.ctx); {
	case infoErr != nil:
		return errors.Join(err, infoErr)
	case info.Messages == 0:
		return &failure{exitFailed, err, fmt.Sprintf("No message is left, and the next will have the offset %d.", info.Next)}
	default:
		return &failure{exitFailed, err, fmt.Sprintf("The first offset left is %d. Give --from %[1]d, or leave --from out.", info.First)}
	}
}

func (r *reader) printRange(q *braid.Queue, from, end braid.Offset) error {
	for record, err := range q.Read(r.ctx, from, r.filters...) {
		if err != nil {
			return err
		}
		if record.Offset >= end {
			return nil
		}
		if err := r.emit(&record); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) emit(record *braid.Record) error {
	if err := r.printer.emit(record); err != nil {
		return err
	}
	r.left--
	if r.left == 0 {
		return errLimitReached
	}
	return nil
}

// start returns where --from and --last have a queue begin. It finds that by walking back and lets
// the messages be read again, so that memory does not grow with --last.
func (r *reader) start(info braid.QueueInfo) (braid.Offset, error) {
	from, want := fromFlag.or(r.call, braid.Start), lastFlag.of(r.call)
	if !r.has(lastFlag) || int64(want) >= info.Messages {
		return from, nil
	}
	if dense := info.Messages == int64(info.Next-info.First); dense && len(r.filters) == 0 {
		return max(from, info.Next-braid.Offset(want)), nil
	}
	q, first := r.store.Queue(info.Topic, info.Queue), info.Next
	for want > 0 && first > from {
		size := min(want, backwardPage)
		page, err := q.Before(r.ctx, first, size, r.filters...)
		if err != nil {
			return from, err
		}
		if len(page) < size {
			return from, nil // there are fewer than --last asks for
		}
		first = page[0].Offset
		want -= size
	}
	return max(from, first), nil
}
