package main

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
)

var consumeCommand = &command{
	name:     "consume",
	summary:  "Print what a group has not had, and commit its cursors",
	synopsis: "--group G --topic T",
	details: `Prints one queue after another from the group's cursor, or from its first message if there is
none, and ends when it has caught up. With --limit, the oldest messages of all queues go first.
A cursor moves only past messages that have been written out and, from a pipe, read. So after a
failure some may come again, but none is skipped. To take a few messages, give --limit: what
"| head" has shown comes again. It takes the writer's lock only to commit, so its reader may
write to the same store. It never makes a store.`,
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

// A consumer prints a group's messages. Each message is first printed, which may leave it in a buffer, then
// delivered to the disk or the pipe's reader, and only then committed.
type consumer struct {
	*call
	store   *braid.Store // opened read-only
	writer  *sharedWriter
	printer *printer[*braid.Record]
	drainer *drainer // nil unless the output is a pipe
	left    int      // of --limit

	undelivered      map[*queueBacklog]bool // those whose next is past their delivered
	undeliveredBytes int
	uncommitted      map[*queueBacklog]bool // those whose delivered is past their stored

	printed, delivered, committed int // counts of messages

	outputErr error // the first failure to write, after which nothing more is delivered
}

// A queueBacklog is a queue whose cursor is behind its end. Its offsets keep stored <= delivered <= next.
type queueBacklog struct {
	info  braid.QueueInfo
	queue *braid.Queue

	next      braid.Offset // all below this has been printed
	delivered braid.Offset // all below this has been delivered
	stored    braid.Offset // where the cursor stands, unless another command has moved it
	abandoned bool         // another command has moved or deleted the cursor

	oldest time.Time // the sortTime of the next message, where the queues are merged
}

func runConsume(c *call) error {
	if err := c.require(groupFlag, topicFlag); err != nil {
		return err
	}
	return c.withSharedWriter(func(w *sharedWriter) error {
		return c.reading(func(s *braid.Store) error {
			k := &consumer{
				call:        c,
				store:       s,
				writer:      w,
				drainer:     c.drainOutput(c.ctx),
				left:        limitFlag.or(c, math.MaxInt),
				undelivered: map[*queueBacklog]bool{},
				uncommitted: map[*queueBacklog]bool{},
			}
			return k.explain(printing(c, c.messageLayout(), k.run))
		})
	})
}

// run prints the messages. It delivers and commits even those that came before damage or an interrupt.
func (k *consumer) run(p *printer[*braid.Record]) error {
	k.printer = p
	readErr := k.printQueues()
	if errors.Is(readErr, braid.ErrOutcomeUnknown) {
		return readErr
	}
	outputErr := k.deliver()
	if outputErr == nil && k.drainer != nil {
		outputErr = k.drainer.close() // a reader that holds the writer's lock may keep it until its input ends
	}
	if err := consumelock.Retry(k.ctx, k.commit); err != nil {
		return err
	}
	if outputErr != nil {
		return outputErr
	}
	return readErr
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
			b := &queueBacklog{info: info, queue: q, next: at.Offset, delivered: at.Offset, stored: at.Offset}
			if at.Offset < info.Next && !yield(b, nil) {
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
	if err != nil {
		return err
	}
	if k.left == 0 {
		return nil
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
		if record.Offset >= b.info.Next { // appended since, perhaps by the reader of the output
			return nil
		}
		if isNext != nil && !isNext(&record) {
			return errNotNext
		}
		if err := k.printer.emit(&record); err != nil {
			k.outputErr = err
			return err
		}
		k.left--
		k.printed++
		k.undeliveredBytes += len(record.Body)
		if err := k.pass(b, record.Offset+1); err != nil {
			return err
		}
	}
	return nil
}

// pass notes that all of a queue below an offset has been printed, and commits if it is time to.
func (k *consumer) pass(b *queueBacklog, next braid.Offset) error {
	b.next = max(b.next, next)
	k.undelivered[b] = true
	if max(k.printed-k.delivered, len(k.undelivered)) < commitMessages && k.undeliveredBytes < commitBytes {
		return nil
	}
	if err := k.deliver(); err != nil {
		return err
	}
	err := k.commit()
	if errors.Is(err, braid.ErrLocked) { // the holder may be waiting for more output, so a later commit makes up for this one
		return nil
	}
	return err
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

// deliver writes out what has been printed, and so makes it ready to be committed.
func (k *consumer) deliver() error {
	if k.outputErr != nil || len(k.undelivered) == 0 {
		return k.outputErr
	}
	if err := k.writeOut(); err != nil {
		k.outputErr = err
		return err
	}
	for b := range k.undelivered {
		b.delivered = b.next
		k.uncommitted[b] = true
	}
	clear(k.undelivered)
	k.undeliveredBytes = 0
	k.delivered = k.printed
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
	if errors.Is(err, errOutputClosed) && !k.has(limitFlag) {
		outcome += " To take only some messages, give --limit."
	}
	return withOutcome(err, outcome)
}
