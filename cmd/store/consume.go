package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/braidlog/braid"
)

var consumeCommand = &command{
	name:     "consume",
	summary:  "Print what a group has not had, and commit its cursors",
	synopsis: "--group G --topic T",
	details: `Prints one queue after another from the group's cursor, or from its first message if there is
none, and ends when it has caught up. A cursor moves only past messages that have been written out,
so after a failure some may come again, but none is skipped. What a pipe has taken counts as
written, whether or not its reader uses it: to take a few messages, give --limit and not "| head".
It needs the writer's lock, and never makes a store.`,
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
	left    int // of --limit

	// What has been printed since the last commit, and may still be in a buffer.
	moves           []cursorMove
	messages, bytes int

	committed int64 // messages
	err       error // the first failure to write out or to commit, after which nothing is committed
}

type cursorMove struct {
	cursor *braid.Cursor
	next   braid.Offset
}

func runConsume(c *call) error {
	if err := c.require(groupFlag, topicFlag); err != nil {
		return err
	}
	return c.writing(braid.Options{}, func(s *braid.Store) error {
		if err := c.warnIfUnknown(s); err != nil {
			return err
		}
		k := &consumer{call: c, store: s, left: limitFlag.or(c, math.MaxInt)}
		return k.explain(printing(c, c.messageLayout(), func(p *printer[*braid.Record]) error {
			k.printer = p
			readErr := k.printQueues()
			return cmp.Or(k.commit(), readErr) // what came before damage or an interrupt counts
		}))
	})
}

func (k *consumer) printQueues() error {
	for info, err := range k.place().Queues(k.ctx, k.store) {
		if err != nil || k.left == 0 {
			return err
		}
		if err := k.printQueue(info); err != nil {
			return err
		}
	}
	return nil
}

func (k *consumer) printQueue(info braid.QueueInfo) error {
	q := k.store.Queue(info.Topic, info.Queue)
	cursor := q.Cursor(groupFlag.of(k.call))
	at, err := cursor.Info(k.ctx)
	if err != nil || at.Offset >= info.Next {
		return err
	}
	err = k.printFrom(q, cursor, at.Offset)
	for errors.Is(err, braid.ErrTrimmed) {
		k.warnf("group %q has been overtaken: %s; going on with what is left", at.Group,
			strings.TrimPrefix(describe(err), braid.ErrTrimmed.Error()+": "))
		err = k.printFrom(q, cursor, braid.Start) // which now lies past all that was printed
	}
	if err != nil || k.left == 0 {
		return err
	}
	return k.pass(cursor, info.Next) // the queue's last offsets may have no messages
}

func (k *consumer) printFrom(q *braid.Queue, cursor *braid.Cursor, from braid.Offset) error {
	for record, err := range q.Read(k.ctx, from, braid.Limit(k.left)) {
		if err := cmp.Or(err, k.ctx.Err()); err != nil {
			return err
		}
		if k.err = k.printer.emit(&record); k.err != nil {
			return k.err
		}
		k.left, k.messages, k.bytes = k.left-1, k.messages+1, k.bytes+len(record.Body)
		if err := k.pass(cursor, record.Offset+1); err != nil {
			return err
		}
	}
	return nil
}

// pass notes that all of a queue below an offset has been printed, and commits if it is time to.
func (k *consumer) pass(cursor *braid.Cursor, next braid.Offset) error {
	if last := len(k.moves) - 1; last >= 0 && k.moves[last].cursor == cursor {
		k.moves[last].next = max(k.moves[last].next, next)
	} else {
		k.moves = append(k.moves, cursorMove{cursor, next})
	}
	if max(k.messages, len(k.moves)) < commitMessages && k.bytes < commitBytes {
		return nil
	}
	return k.commit()
}

// commit writes out what has been printed, and only then moves the cursors past it.
func (k *consumer) commit() error {
	if k.err != nil || len(k.moves) == 0 {
		return k.err
	}
	if k.err = k.printer.flush(); k.err != nil {
		return k.err
	}
	if k.err = k.syncOutput(); k.err != nil {
		return k.err
	}
	var batch braid.Batch
	for _, m := range k.moves {
		if k.err = batch.AdvanceCursor(m.cursor, m.next); k.err != nil {
			return k.err
		}
	}
	// An interrupt lets the commit finish, so that what has been written out does not come again.
	if _, err := k.store.Write(context.WithoutCancel(k.ctx), &batch); err != nil {
		k.err = fmt.Errorf("commit the cursors: %w", err)
		return k.err
	}
	k.committed += int64(k.messages)
	k.moves, k.messages, k.bytes = k.moves[:0], 0, 0
	return nil
}

// explain adds to an error how far the group has come. That makes a closed pipe a failure too, since
// its reader may have dropped messages that it had been given.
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
