package query

import (
	"context"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A lostMessage ends the page before a lookup, and cleaning has since removed its position from the log and the
// indexes.
type lostMessage struct {
	ID
	// previous is the last position that is known to lie before it, or zero.
	previous commitlog.Position
}

// ResumeAfter makes a lookup go on after the message with an ID, even if that has died since. It fails with
// errs.NotFound if the ID cannot be from this store.
func (r *Runner) ResumeAfter(ctx context.Context, l *Lookup, id ID) error {
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) error {
		var next commitlog.Offset
		err := s.WithViews(ctx, func(views *viewset.Set) (err error) {
			next, err = views.Queues.Next(id.Queue, below)
			return err
		})
		if err != nil {
			return err
		}
		if id.Scheduled || id.Offset >= next {
			return id.notFound()
		}
		// If this is not the message's own entry, it is a later one, and so still a bound.
		own, err := s.firstEntry(consumequeue.Query{Queue: id.Queue, From: id.Offset, To: next, Below: below})
		if err != nil {
			return err
		}
		l.Below = own.Position
		found, err := s.isEntryOf(own, id)
		if err != nil || found {
			return err
		}
		previous, err := s.firstEntry(consumequeue.Query{Queue: id.Queue, To: id.Offset, Below: below, Backward: true})
		l.olderThan = &lostMessage{ID: id, previous: previous.Position}
		return err
	})
}

// firstEntry returns the first entry that a query selects, dead or alive, or else the zero Entry.
func (s *session) firstEntry(q consumequeue.Query) (first consumequeue.Entry, _ error) {
	err := s.WithViews(s.ctx, func(views *viewset.Set) error {
		entries, err := views.Queues.Find(&q, s.entries[:0:1])
		if len(entries) > 0 {
			first = entries[0]
		}
		return err
	})
	return first, err
}

// isEntryOf reports whether an entry has the position of the message with an ID. It fails with errs.NotFound if another
// message has that ID's offset.
func (s *session) isEntryOf(e consumequeue.Entry, id ID) (bool, error) {
	if e.Position == 0 || e.Offset != id.Offset {
		return false, nil
	}
	err := s.reader.Read(e.Location, &s.record)
	switch {
	case errors.Is(err, commitlog.ErrGone):
		return true, nil
	case err != nil:
		return false, err
	case s.record.Kind != commitlog.KindMessage: // a stub, which only keeps the queue's next offset
		return false, nil
	case s.record.StoredAt != id.StoredAt:
		return false, id.notFound()
	}
	return true, nil
}

// follows reports whether the message was appended after a record. Between its neighbours in its queue, only the stored
// times are left to go by. If those are equal, a guess would repeat or skip the record, so follows fails.
func (m *lostMessage) follows(r *commitlog.Record) (bool, error) {
	switch {
	case r.Queue == m.Queue:
		return r.Offset < m.Offset, nil
	case r.Position < m.previous:
		return true, nil
	case r.StoredAt == m.StoredAt:
		return false, fmt.Errorf("%w: cleaning has removed it, and with it its place among the messages that were "+
			"stored at the same instant; go on from the message before it on the page", m.notFound())
	}
	if r.StoredAt > m.StoredAt {
		return false, nil
	}
	m.previous = r.Position // So no earlier record is missed for a time from a clock that was ahead.
	return true, nil
}
