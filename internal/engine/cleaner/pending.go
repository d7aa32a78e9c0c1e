package cleaner

import (
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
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
// queues, and that pass a test. The test implies the lookup's key.
func (d *deletion) addPendingWith(l query.Lookup, test func(*commitlog.Record) bool) error {
	ofPrepared := pendingSearch{scope: d.scope, test: test}
	l.Queue = pending.Prepared
	if err := d.queries.Lookup(d.ctx, new(l), ofPrepared.visitor(math.MaxInt)); err != nil {
		return err
	}
	prepared := slices.DeleteFunc(ofPrepared.offsets, func(offset commitlog.Offset) bool { return offset >= d.horizon })
	d.prepared.add(prepared, nil)
	scheduled, err := d.findScheduled(l, test)
	if err != nil {
		return err
	}
	d.records = append(d.records, command.KillIfAlive(pending.Scheduled, compaction.RangesOf(scheduled.offsets))...)
	slices.Sort(scheduled.queues)
	for _, queue := range slices.Compact(scheduled.queues) {
		d.records = append(d.records, command.Reschedule(queue))
	}
	d.count += int64(len(prepared) + len(scheduled.offsets))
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

// findScheduled finds the scope's scheduled messages that pass a test for a lookup's key. The key may be common in other
// scopes, and the scope may have many messages with other keys, so it searches both ways by turns until one ends.
func (d *deletion) findScheduled(l query.Lookup, test func(*commitlog.Record) bool) (*pendingSearch, error) {
	l.Queue = pending.Scheduled
	due := query.Due{For: d.scope, ByQueue: true}
	byKey := pendingSearch{scope: d.scope, test: test}
	byScope := pendingSearch{scope: d.scope, test: test}
	for turn := 4; ; turn *= 2 {
		err := d.queries.Due(d.ctx, &due, byScope.visitor(turn))
		if view.IsLogDamage(err) { // Only the index can tell whether that message has the key.
			turn = math.MaxInt
		} else if err != nil || due.Done() {
			return &byScope, err
		}
		if err := d.queries.Lookup(d.ctx, &l, byKey.visitor(turn)); err != nil || l.Done() {
			return &byKey, err
		}
	}
}

// A pendingSearch gathers the prepared or scheduled messages that are meant for a scope and pass a test.
type pendingSearch struct {
	scope commitlog.QueueName
	test  func(*commitlog.Record) bool

	offsets []commitlog.Offset    // in their internal queue
	queues  []commitlog.QueueName // that they are for
}

// visitor returns a Visit that looks at so many records.
func (s *pendingSearch) visitor(limit int) query.Visit {
	return func(stored *commitlog.Record) bool {
		// The key of a prepared move is its group's name.
		r, _ := command.Released(stored)
		if r.Kind == commitlog.KindMessage && r.Queue.Within(s.scope) && s.test(&r) {
			s.offsets = append(s.offsets, stored.Offset)
			s.queues = append(s.queues, r.Queue)
		}
		limit--
		return limit > 0
	}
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
