package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

var consumeCommand = &command{
	name:     "consume",
	summary:  "Print what a group has not had, and commit its cursors",
	synopsis: "--group G --topic T",
	details: `Prints one queue after another from the group's cursor, or from its first message if there is
none, and ends when it has caught up. With --limit, the oldest messages of all queues go first.
A cursor moves only past messages that have been written out and, from a pipe, read. So after a
failure some may come again, but none is skipped. To take a few messages, give --limit: what
"| head" has shown comes again. It needs the writer's lock, and never makes a store.`,
	examples: []string{
		`store consume --dir data --group billing --topic orders --json >> orders.jsonl`,
		`store consume --dir data --group bob --topic chat --queue alice:bob --limit 10`,
	},
	flags: []flag{groupFlag.described("the group `G` to read as"), topicFlag.described("the topic `T`"), queueFlag, limitFlag, wideFlag},
	run:   runConsume,
}

// Messages share a commit, and so a sync, up to these bounds. They bound what a failure repeats.
const (
	commitMessages = 1000
	commitBytes    = 1 << 20
)

// A consumer prints a group's messages. The cursors trail the output, and never lead it.
type consumer struct {
	*call
	store   *braid.Store
	printer *printer[*braid.Record]
	drainer *drainer // nil unless the output is a pipe
	left    int      // of --limit

	// What has been printed since the last commit, and may still be in a buffer.
	moved           []*queueBacklog
	messages, bytes int

	committed int64 // messages
	err       error // the first failure to write out or to commit, after which nothing is committed
}

// A queueBacklog is a queue whose cursor is behind its end.
type queueBacklog struct {
	info   braid.QueueInfo
	queue  *braid.Queue
	next   braid.Offset // all below this has been printed
	moved  bool         // it is among consumer.moved
	oldest time.Time    // the sortTime of the next message, where the queues are merged
}

func runConsume(c *call) error {
	if err := c.require(groupFlag, topicFlag); err != nil {
		return err
	}
	return c.writing(braid.Options{}, func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		k := &consumer{call: c, store: s, drainer: c.drainOutput(c.ctx), left: limitFlag.or(c, math.MaxInt)}
		return k.explain(printing(c, c.messageLayout(), func(p *printer[*braid.Record]) error {
			k.printer = p
			readErr := k.printQueues()
			// What came before damage or an interrupt counts.
			if err := k.commit(); err != nil {
				return err
			}
			return readErr
		}))
	})
}

func (k *consumer) printQueues() error {
	if k.left < math.MaxInt {
		return k.printOldestFirst()
	}
	for b, err := range k.backlogs() {
		if err != nil {
			return err
		}
		if err := k.printBacklog(b, nil); err != nil {
			return err
		}
	}
	return nil
}

// backlogs yields the queues that the group has not come to the end of, in the order of their names.
func (k *consumer) backlogs() iter.Seq2[*queueBacklog, error] {
	return func(yield func(*queueBacklog, error) bool) {
		for info, err := range k.place().Queues(k.ctx, k.store) {
			if err != nil {
				yield(nil, err)
				return
			}
			if k.left == 0 {
				return
			}
			q := k.store.Queue(info.Topic, info.Queue)
			at, err := q.Cursor(groupFlag.of(k.call)).Info(k.ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			if at.Offset < info.Next && !yield(&queueBacklog{info: info, queue: q, next: at.Offset}, nil) {
				return
			}
		}
	}
}

// errNotNext ends the printing of a queue at a message that has to wait for another queue's.
var errNotNext = errors.New("another queue comes first")

// printBacklog prints a queue up to its end or the limit. If isNext is not nil, it fails with errNotNext
// at the first message that isNext refuses.
func (k *consumer) printBacklog(b *queueBacklog, isNext func(*braid.Record) bool) error {
	err := k.printFrom(b, b.next, isNext)
	for errors.Is(err, braid.ErrTrimmed) {
		k.warnf("group %q has been overtaken: %s; going on with what is left", groupFlag.of(k.call),
			strings.TrimPrefix(describe(err), braid.ErrTrimmed.Error()+": "))
		err = k.printFrom(b, braid.Start, isNext) // which now lies past all that was printed
	}
	if err != nil || k.left == 0 {
		return err
	}
	return k.pass(b, b.info.Next) // the queue's last offsets may have no messages
}

func (k *consumer) printFrom(b *queueBacklog, from braid.Offset, isNext func(*braid.Record) bool) error {
	for record, err := range b.queue.Read(k.ctx, from, braid.Limit(k.left)) {
		if err != nil {
			return err
		}
		if err := k.ctx.Err(); err != nil {
			return err
		}
		if isNext != nil && !isNext(&record) {
			return errNotNext
		}
		if k.err = k.printer.emit(&record); k.err != nil {
			return k.err
		}
		k.left--
		k.messages++
		k.bytes += len(record.Body)
		if err := k.pass(b, record.Offset+1); err != nil {
			return err
		}
	}
	return nil
}

// pass notes that all of a queue below an offset has been printed, and commits if it is time to.
func (k *consumer) pass(b *queueBacklog, next braid.Offset) error {
	b.next = max(b.next, next)
	if !b.moved {
		b.moved = true
		k.moved = append(k.moved, b)
	}
	if max(k.messages, len(k.moved)) < commitMessages && k.bytes < commitBytes {
		return nil
	}
	return k.commit()
}

// writeOut returns once what has been printed is on the disk, or has been read from the pipe.
func (k *consumer) writeOut() error {
	if err := k.printer.flush(); err != nil {
		return err
	}
	if k.drainer != nil {
		return k.drainer.drain()
	}
	return k.syncOutput()
}

// commit writes out what has been printed, and only then moves the cursors past it.
func (k *consumer) commit() error {
	if k.err != nil || len(k.moved) == 0 {
		return k.err
	}
	if k.err = k.writeOut(); k.err != nil {
		return k.err
	}
	var batch braid.Batch
	for _, b := range k.moved {
		b.moved = false
		if k.err = batch.AdvanceCursor(b.queue.Cursor(groupFlag.of(k.call)), b.next); k.err != nil {
			return k.err
		}
	}
	// An interrupt lets the commit finish, so that what has been written out does not come again.
	if _, err := k.store.Write(context.WithoutCancel(k.ctx), &batch); err != nil {
		k.err = fmt.Errorf("commit the cursors: %w", err)
		return k.err
	}
	k.committed += int64(k.messages)
	k.moved = k.moved[:0]
	k.messages = 0
	k.bytes = 0
	return nil
}

// explain adds to an error how far the group has come. That makes a closed pipe a failure too, since
// what its reader has been given will come again.
func (k *consumer) explain(err error) error {
	if err == nil {
		return nil
	}
	outcome := "No message was committed."
	switch {
	case errors.Is(err, braid.ErrOutcomeUnknown):
		outcome = fmt.Sprintf(`Committed %s before that, and perhaps all that were printed; see "store groups".`, counted(k.committed, "message"))
	case k.committed > 0:
		outcome = fmt.Sprintf("Committed %s before that; the next run goes on from there.", counted(k.committed, "message"))
	}
	if errors.Is(err, errOutputClosed) {
		outcome += " To take only some messages, give --limit."
	}
	return withOutcome(err, outcome)
}
