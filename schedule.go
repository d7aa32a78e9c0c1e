package braid

import (
	"context"
	"iter"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/pending"
)

// A ScheduledMessage waits to join its queue: see [DeliverAt]. Its Time is zero unless it was given one.
type ScheduledMessage struct {
	Message
	Topic, Queue        string
	ID                  ID // for [Store.CancelScheduled]
	StoredAt, DeliverAt time.Time
}

// Scheduled yields the messages that are scheduled for a topic or, if that is empty, for any, in the
// order in which they will be released. It takes the filters of a read.
func (s *Store) Scheduled(ctx context.Context, topic string, filters ...Filter) iter.Seq2[ScheduledMessage, error] {
	scope, err := topicOrAll(topic)
	return (&Queue{s.engine(), scope, err}).Scheduled(ctx, filters...)
}

// Scheduled is [Store.Scheduled] for this queue alone.
func (q *Queue) Scheduled(ctx context.Context, filters ...Filter) iter.Seq2[ScheduledMessage, error] {
	return listing(filters, contentFilters, func(s *selection, visit func(ScheduledMessage, error) bool) error {
		if q.err != nil {
			return q.err
		}
		return eachPending(ctx, q.engine, query.Due{For: q.name, Filter: s.Filter}, scheduledOf, visit)
	})
}

// scheduledOf describes a scheduled record, in bytes of its own.
func scheduledOf(stored *commitlog.Record) ScheduledMessage {
	r := owned(stored)
	envelope := pending.EnvelopeOf(stored)
	m := ScheduledMessage{
		Message:   r.Message,
		ID:        scheduledID(envelope.Queue, stored.Offset, stored.StoredAt),
		StoredAt:  r.StoredAt,
		DeliverAt: envelope.Due.Std(),
	}
	m.Topic, m.Queue = envelope.Queue.Split()
	if !stored.OwnTime {
		m.Time = time.Time{}
	}
	return m
}

// eachPending describes pending records a page at a time, and visits them with nothing pinned.
func eachPending[T any](
	ctx context.Context, e *engine.Engine, d query.Due, describe func(*commitlog.Record) T, visit func(T, error) bool,
) error {
	for size := 1; !d.Done(); size = min(pageGrowth*size, maxPageRecords) {
		var page []T
		bytes := 0
		err := e.Due(ctx, &d, func(stored *commitlog.Record) bool {
			page = append(page, describe(stored))
			bytes += int(stored.Size)
			return len(page) < size && bytes < maxPageBytes
		})
		// What was read before an error is still good.
		for _, item := range page {
			if !visit(item, nil) {
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CancelScheduled takes back a scheduled message, by the ID of its receipt. It fails with [ErrNotFound] if the
// message has been released or cancelled.
func (s *Store) CancelScheduled(ctx context.Context, id ID) error {
	r, err := s.engine().Scheduler(ctx)
	if err != nil {
		return err
	}
	parsed, err := query.ParseScheduledID(string(id))
	if err != nil {
		return err
	}
	return r.Cancel(ctx, parsed)
}
