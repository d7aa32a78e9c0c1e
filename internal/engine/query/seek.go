package query

import (
	"context"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/timeindex"
)

// OffsetAt returns the lowest offset in a queue whose time is at or after t.
func (r *Runner) OffsetAt(
	ctx context.Context, queue commitlog.QueueName, t commitlog.Time,
) (offset commitlog.Offset, found bool, err error) {
	var below commitlog.Position
	err = r.run(ctx, &below, func(s *session) (err error) {
		offset, found, err = s.seek(queue, t, 0)
		return err
	})
	return offset, found, err
}

// OffsetAtOrEnd returns the lowest offset in a queue whose time is at or after t, or the queue's next offset if
// there is none.
func (r *Runner) OffsetAtOrEnd(
	ctx context.Context, queue commitlog.QueueName, t commitlog.Time,
) (commitlog.Offset, error) {
	end, err := r.Next(ctx, queue) // first, so that what is appended meanwhile is not skipped
	if err != nil {
		return 0, err
	}
	offset, found, err := r.OffsetAt(ctx, queue, t)
	if !found {
		offset = end
	}
	return offset, err
}

// seek returns the lowest offset, at or after from, of a live message whose time is at or after t. The time index
// gives a span of offsets that may hold it, and the records decide.
func (s *session) seek(
	queue commitlog.QueueName, t commitlog.Time, from commitlog.Offset,
) (commitlog.Offset, bool, error) {
	for {
		var span timeindex.Span
		var found bool
		err := s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
			span, found, err = views.Times.Find(queue, t, from)
			return err
		})
		if err != nil {
			return 0, false, err
		}
		if !found {
			return 0, false, nil
		}
		// The search may run past the span's end, which is how it crosses a run of dead spans.
		from = max(from, span.First)
		limit := min(span.Last-from+1, pageEntries)
		q := consumequeue.Query{Queue: queue, From: from, To: commitlog.EndOffset}
		entries, _, err := s.find(q, nil, s.entries[:0:limit])
		if err != nil {
			return 0, false, err
		}
		if len(entries) == 0 {
			return 0, false, nil
		}
		within := len(entries)
		for within > 0 && entries[within-1].Offset > span.Last {
			within--
		}
		i, stale, err := s.firstAtOrAfter(queue, entries[:within], t, &span)
		switch {
		case err != nil:
			return 0, false, err
		case stale: // search the same offsets again
		case i < within:
			return entries[i].Offset, true, nil
		case within < len(entries):
			from = entries[within].Offset
		default:
			from = entries[within-1].Offset + 1
		}
	}
}

// firstAtOrAfter returns the index of the first entry whose message is no earlier than t, or the
// number of entries. They are stale if one has died. If their times are sorted, it starts just before
// the span's guess, since a block is quicker to read forward, and tries a few neighbours before it bisects.
func (s *session) firstAtOrAfter(
	queue commitlog.QueueName, entries []consumequeue.Entry, t commitlog.Time, span *timeindex.Span,
) (_ int, stale bool, _ error) {
	s.reader.Expect(queue)
	low, high := 0, len(entries)
	guess := max(int(math.Ceil(span.Guess*float64(high)))-2, 0)
	fetched := 0
	for step := 0; low < high; step++ {
		i := (low + high) / 2
		switch {
		case !span.Sorted:
			i = low
			if i == fetched {
				fetched += s.prefetch(entries[i:])
			}
		case step == 0:
			i = min(guess, high-1)
			s.prefetch(entries[i:min(i+3, high)])
		case step <= 3:
			i = min(max(guess, low), high-1)
		}
		if loaded, err := s.load(queue, entries[i]); !loaded {
			return 0, true, err
		}
		if s.record.Time.Before(t) {
			low = i + 1
		} else {
			high = i
		}
	}
	return low, false, nil
}
