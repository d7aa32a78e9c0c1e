package engine

import (
	"context"
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
)

// prefetchBytes bounds how much is asked for ahead of the record that is being read.
const prefetchBytes = 256 << 10

// A Range is a reading of one queue. Read moves it past each message that it visits, so a second
// call goes on where the first stopped, and sees the log as the first did.
type Range struct {
	Queue    commitlog.QueueName
	From, To commitlog.Offset // From <= offset < To
	Backward bool
	Filter
	Expect int // how many messages the caller is likely to take, or zero for all

	below commitlog.Position
}

// Done reports whether nothing is left to read.
func (r *Range) Done() bool { return r.From >= r.To }

func (r *Range) pass(offset commitlog.Offset) {
	if r.Backward {
		r.To = offset
	} else {
		r.From = offset + 1
	}
}

// Read visits the messages of a range in order.
func (e *Engine) Read(ctx context.Context, r *Range, visit Visit) error {
	return e.query(ctx, &r.below, func(s *session) error {
		if r.Since != nil && !r.Done() {
			first, found, err := s.seek(r.Queue, *r.Since, r.From)
			if err != nil {
				return err
			}
			if r.From = first; !found {
				r.From = r.To
			}
		}
		return s.read(r, visit)
	})
}

func (s *session) read(r *Range, visit Visit) error {
	limit := pageEntries
	if r.Expect > 0 {
		limit = min(r.Expect, limit)
	}
	for ; !r.Done(); limit = min(2*limit, pageEntries) {
		q := consumequeue.Query{Queue: r.Queue, From: r.From, To: r.To, Backward: r.Backward}
		entries, err := s.find(&q, &r.Filter, limit)
		if err != nil {
			return err
		}
		for i, fetched := 0, 0; i < len(entries); i++ {
			if i == fetched {
				fetched += s.prefetch(entries[i:])
			}
			if err := s.load(r.Queue, entries[i]); err != nil {
				return err
			}
			if r.pass(entries[i].Offset); r.passes(&s.record) && !visit(&s.record) {
				return nil
			}
		}
		if len(entries) < limit {
			r.From = r.To
		}
	}
	return nil
}

// prefetch starts to bring in the records of the first entries, and returns how many.
func (s *session) prefetch(entries []consumequeue.Entry) (n int) {
	for bytes := 0; n < len(entries) && bytes < prefetchBytes; n++ {
		bytes += int(entries[n].Size)
	}
	if n > 1 {
		s.reader.Prefetch(n, func(i int) commitlog.Location { return entries[i].Location })
	}
	return n
}

// Next returns the offset after a queue's last visible message.
func (e *Engine) Next(ctx context.Context, queue commitlog.QueueName) (next commitlog.Offset, err error) {
	below, err := e.snapshot(ctx)
	if err != nil {
		return 0, err
	}
	err = e.withViews(ctx, func(vs *viewSet) (err error) {
		next, err = vs.queues.Next(queue, below)
		return err
	})
	return next, err
}

// Info describes a queue.
func (e *Engine) Info(ctx context.Context, queue commitlog.QueueName) (info consumequeue.Info, err error) {
	below, err := e.snapshot(ctx)
	if err != nil {
		return info, err
	}
	err = e.withViews(ctx, func(vs *viewSet) (err error) {
		info, err = vs.queues.Info(queue, below)
		return err
	})
	return info, err
}

// Queues describes the queues whose names have a prefix, in order, until visit returns false.
func (e *Engine) Queues(ctx context.Context, prefix commitlog.QueueName, visit func(consumequeue.Info) bool) error {
	below, err := e.snapshot(ctx)
	for from := prefix; err == nil; err = e.admitCall(ctx) {
		var infos []consumequeue.Info
		var next commitlog.QueueName
		err := e.withViews(ctx, func(vs *viewSet) (err error) {
			infos, next, err = vs.queues.List(prefix, from, below, pageEntries)
			return err
		})
		if err != nil {
			return err
		}
		for _, info := range infos {
			if !visit(info) {
				return nil
			}
		}
		if from = next; from == "" {
			return nil
		}
	}
	return err
}

// End is an offset that every message lies before.
const End commitlog.Offset = math.MaxInt64
