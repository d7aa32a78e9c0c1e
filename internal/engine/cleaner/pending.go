package cleaner

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/pending"
)

// This file is how a deletion reaches scheduled messages and open transactions.

// addPendingFor kills all that is prepared or scheduled for the scope, which is about to be dropped. It
// returns the queues that the scheduled messages are for. One that is released meanwhile dies with its queue.
func (d *deletion) addPendingFor() (awaited map[commitlog.QueueName]bool, err error) {
	var messages, moves []commitlog.Offset
	prepared := query.Range{Queue: pending.Prepared, To: d.horizon, Raw: true}
	err = d.queries.Read(d.ctx, &prepared, func(stored *commitlog.Record) bool {
		switch r, _ := command.Released(stored); {
		case !r.Queue.Within(d.scope):
		case r.Kind == commitlog.KindMessage:
			messages = append(messages, stored.Offset)
		default:
			moves = append(moves, stored.Offset)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	d.prepared.add(messages, moves)
	var scheduled []commitlog.Offset
	awaited = map[commitlog.QueueName]bool{}
	err = d.queries.Due(d.ctx, &query.Due{For: d.scope, ByQueue: true}, func(stored *commitlog.Record) bool {
		scheduled = append(scheduled, stored.Offset)
		awaited[pending.EnvelopeOf(stored).Queue] = true
		return true
	})
	if err != nil {
		return nil, err
	}
	d.records = append(d.records, compaction.RangesOf(scheduled).Marks(commitlog.KindDead, pending.Scheduled)...)
	return awaited, nil
}

// addPendingWith kills the prepared and scheduled messages that a lookup would find once they were in their
// queues, and that pass a test.
func (d *deletion) addPendingWith(l query.Lookup, test func(*commitlog.Record) bool) error {
	prepared, _, err := d.findPending(pending.Prepared, l, test)
	if err != nil {
		return err
	}
	prepared = slices.DeleteFunc(prepared, func(offset commitlog.Offset) bool { return offset >= d.horizon })
	d.prepared.add(prepared, nil)
	scheduled, queues, err := d.findPending(pending.Scheduled, l, test)
	if err != nil {
		return err
	}
	d.records = append(d.records, command.KillIfAlive(pending.Scheduled, compaction.RangesOf(scheduled))...)
	for _, queue := range queues {
		d.records = append(d.records, command.Reschedule(queue))
	}
	d.count += int64(len(prepared) + len(scheduled))
	return nil
}

// addCancellation kills a scheduled message, or else makes the batch fail.
func (d *deletion) addCancellation(asked *command.Deletion) error {
	id := query.ID{Queue: asked.Scope, Offset: asked.Offset, StoredAt: asked.StoredAt, Scheduled: true}
	waits, err := d.queries.IsScheduled(d.ctx, id)
	if waits {
		d.records = append(d.records, command.Cancel(id.Offset), command.Reschedule(id.Queue))
	} else {
		d.records = append(d.records, command.CancelNothing())
	}
	return err
}

// findPending returns in order the offsets, in the queue of prepared or of scheduled records, of the messages that are
// meant for the scope, match a lookup and pass a test. It also returns the queues that they are for.
func (d *deletion) findPending(
	queue commitlog.QueueName, l query.Lookup, test func(*commitlog.Record) bool,
) (offsets []commitlog.Offset, queues []commitlog.QueueName, err error) {
	l.Queue = queue
	err = d.queries.Lookup(d.ctx, &l, func(stored *commitlog.Record) bool {
		// The key of a prepared move is its group's name.
		r, _ := command.Released(stored)
		if r.Kind == commitlog.KindMessage && r.Queue.Within(d.scope) && test(&r) {
			offsets = append(offsets, stored.Offset)
			queues = append(queues, r.Queue)
		}
		return true
	})
	slices.Reverse(offsets)
	slices.Sort(queues)
	return offsets, slices.Compact(queues), err
}

// preparedRecords is the offsets of the prepared records that a deletion has found. A batch can replace a transaction's
// begin record only once, so they are gathered until it is written.
type preparedRecords struct{ messages, moves []commitlog.Offset }

func (p *preparedRecords) add(messages, moves []commitlog.Offset) {
	p.messages = append(p.messages, messages...)
	p.moves = append(p.moves, moves...)
}

// killPrepared kills the prepared records that have been found, and notes them in their transactions' begin records.
func (d *deletion) killPrepared() error {
	messages := slices.Compact(slices.Sorted(slices.Values(d.prepared.messages)))
	moves := slices.Compact(slices.Sorted(slices.Values(d.prepared.moves)))
	d.prepared = preparedRecords{}
	if len(messages)+len(moves) == 0 {
		return nil
	}
	all := compaction.RangesOf(slices.Concat(messages, moves))
	d.records = append(d.records, command.KillIfAlive(pending.Prepared, all)...)

	before, err := d.queries.Next(d.ctx, pending.Transactions)
	if err != nil {
		return err
	}
	unowned := len(messages) + len(moves)
	begins := query.Range{Queue: pending.Transactions, To: before}
	err = d.queries.Read(d.ctx, &begins, func(begin *commitlog.Record) bool {
		t := pending.TransactionOf(begin)
		itsMessages, itsMoves := between(messages, t.From, t.To), between(moves, t.From, t.To)
		if n := len(itsMessages) + len(itsMoves); n > 0 {
			unowned -= n
			t.Delete(itsMessages, itsMoves)
			d.records = append(d.records, command.ReplaceBegin(&t))
		}
		return unowned > 0
	})
	if err != nil || unowned == 0 {
		return err
	}
	// Some prepared records have no begin record. If their transaction has ended, the condition of the marks finds
	// that. If the begin record is corrupt, there is nothing to update. But another deletion may also have replaced it
	// during the read, and then the queue of begin records has grown.
	after, err := d.queries.Next(d.ctx, pending.Transactions)
	if err != nil {
		return err
	}
	if after != before {
		return command.ErrOutdated
	}
	return nil
}

// between returns those of some sorted offsets that lie in from..to-1.
func between(offsets []commitlog.Offset, from, to commitlog.Offset) []commitlog.Offset {
	i, _ := slices.BinarySearch(offsets, from)
	n, _ := slices.BinarySearch(offsets[i:], to)
	return offsets[i : i+n]
}
