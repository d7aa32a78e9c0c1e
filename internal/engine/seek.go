package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/timeindex"
)

// OffsetAt returns the lowest offset in a queue whose time is at or after t.
func (e *Engine) OffsetAt(ctx context.Context, queue commitlog.QueueName, t commitlog.Time) (offset commitlog.Offset, found bool, err error) {
	var below commitlog.Position
	err = e.query(ctx, &below, func(s *session) (err error) {
		offset, found, err = s.seek(queue, t, 0)
		return err
	})
	return offset, found, err
}

// seek is OffsetAt among the offsets from one on.
func (s *session) seek(queue commitlog.QueueName, t commitlog.Time, from commitlog.Offset) (commitlog.Offset, bool, error) {
	for {
		var span timeindex.Span
		var found bool
		err := s.withViews(s.ctx, func(vs *viewSet) (err error) {
			span, found, err = vs.times.Find(queue, t, from)
			return err
		})
		if !found || err != nil {
			return 0, false, err
		}
		for from = max(from, span.First); from <= span.Last; {
			entries, err := s.find(&consumequeue.Query{Queue: queue, From: from, To: span.Last + 1}, nil, pageEntries)
			if err != nil {
				return 0, false, err
			}
			i, err := s.firstAtOrAfter(queue, entries, t, span.Sorted)
			if err != nil {
				return 0, false, err
			}
			if i < len(entries) {
				return entries[i].Offset, true, nil
			}
			if from = span.Last + 1; len(entries) == pageEntries {
				from = entries[i-1].Offset + 1
			}
		}
	}
}

// firstAtOrAfter returns the index of the first entry whose message is no earlier than t, or the
// number of entries. It bisects them if their times are sorted.
func (s *session) firstAtOrAfter(queue commitlog.QueueName, entries []consumequeue.Entry, t commitlog.Time, sorted bool) (int, error) {
	low, high := 0, len(entries)
	for fetched := 0; low < high; {
		i := (low + high) / 2
		if !sorted {
			if i = low; i == fetched {
				fetched += s.prefetch(entries[i:])
			}
		}
		if err := s.load(queue, entries[i]); err != nil {
			return 0, err
		}
		if s.record.Time.Before(t) {
			low = i + 1
		} else {
			high = i
		}
	}
	return low, nil
}
