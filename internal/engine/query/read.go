package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/viewset"
)

const (
	// prefetchBytes bounds how much the disk is asked for ahead of the record that is being read.
	prefetchBytes = 256 << 10
	// touchAhead is how many records are on their way from memory meanwhile.
	touchAhead = 8
	// touchFirst is how many are asked for at the start, when there is nothing to do but wait. It covers
	// a page of history, whose records may lie in several segments.
	touchFirst = 32
)

// A Range is a reading of one queue. Read moves it past each message that it visits, so a second
// call goes on where the first stopped, and sees the log as the first did.
type Range struct {
	Queue    commitlog.QueueName
	From, To commitlog.Offset // From <= offset < To
	Backward bool
	Filter
	Raw    bool // bodies may stay compressed
	Expect int  // how many messages the caller is likely to take, or zero for all
	// Exact makes a forward reading fail with errs.Trimmed, and not skip ahead, if the queue now
	// starts past From. Once it has begun, it is always exact.
	Exact bool
	Below commitlog.Position // only records before this, which is visible; zero for all

	ownSnapshot bool            // Below is not the caller's
	begun       bool            // it has passed a message
	history     context.Context // that Below lies in
}

// Done reports whether nothing is left to read.
func (r *Range) Done() bool { return r.From >= r.To }

// pass moves the range past an offset, in the direction of the reading.
func (r *Range) pass(offset commitlog.Offset) {
	r.begun = true
	if r.Backward {
		r.To = offset
	} else {
		r.From = offset + 1
		r.Exact = true
	}
}

// Read visits the messages of a range in order.
func (r *Runner) Read(ctx context.Context, rng *Range, visit Visit) error {
	rng.ownSnapshot = rng.ownSnapshot || rng.Below == 0
	return r.resume(ctx, &rng.Below, &rng.history, func(s *session) error {
		if rng.Since != nil && !rng.Done() {
			if err := s.skipEarlier(rng); err != nil {
				return err
			}
		}
		return s.read(rng, visit)
	})
}

// IsLastPage reports whether the range is one that ReadLast takes: backward, unfiltered, and expected to be short.
func (r *Range) IsLastPage() bool {
	return r.Backward && r.Filter == Filter{} && r.Expect > 0 && r.Expect <= pageEntries
}

// ReadLast visits the last so many messages that a range expects, oldest first, which is how they lie in the log. It
// first tells begin how many there are. If one dies meanwhile, it begins again.
func (r *Runner) ReadLast(ctx context.Context, rng *Range, begin func(messages int), visit Visit) error {
	rng.ownSnapshot = rng.ownSnapshot || rng.Below == 0
	return r.resume(ctx, &rng.Below, &rng.history, func(s *session) error {
		for {
			entries, err := s.page(rng, rng.Expect)
			if err != nil {
				return err
			}
			slices.Reverse(entries)
			begin(len(entries))
			_, stale, err := s.visitPage(&Range{Queue: rng.Queue, Raw: rng.Raw}, entries, visit)
			if err != nil || !stale {
				return err
			}
		}
	})
}

// skipEarlier moves a range's start to its first message that is late enough.
func (s *session) skipEarlier(r *Range) error {
	seekedBelow := s.below
	first, found, err := s.seek(r.Queue, *r.Since, r.From)
	if err != nil {
		return err
	}
	// The seek passes over a trimmed start in silence, so an empty page is asked for to report that.
	if _, err := s.page(r, 0); err != nil {
		return err
	}
	if !found && s.below > seekedBelow { // The page has moved the snapshot on, so only the older messages are known.
		first, err = s.nextBelow(r.Queue, seekedBelow)
		if err != nil {
			return err
		}
		found = true
	}
	if found {
		r.From = max(r.From, first)
	} else {
		r.From = r.To
	}
	return nil
}

func (s *session) nextBelow(queue commitlog.QueueName, below commitlog.Position) (next commitlog.Offset, err error) {
	err = s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, below)
		return err
	})
	return next, err
}

// page returns up to limit of a range's next entries, which are valid until the next search.
func (s *session) page(r *Range, limit int) (entries []consumequeue.Entry, err error) {
	q := consumequeue.Query{Queue: r.Queue, From: r.From, To: r.To, Backward: r.Backward}
	var start commitlog.Offset
	movable := r.ownSnapshot && !r.begun
	if movable {
		entries, start, err = s.findAtOnePosition(q, &r.Filter, s.entries[:0:limit])
	} else {
		entries, start, err = s.find(q, &r.Filter, s.entries[:0:limit])
	}
	if err != nil {
		return nil, err
	}
	if movable {
		r.Below = s.below
	}
	if r.Backward {
		return entries, nil
	}
	if r.Exact && r.From < start {
		topic, queue := r.Queue.Split()
		return nil, fmt.Errorf("%w: offsets %d to %d of queue %q in topic %q are gone",
			errs.Trimmed, r.From, start-1, queue, topic)
	}
	r.From = max(r.From, start)
	return entries, nil
}

// read visits a range's messages, in pages that double in size.
func (s *session) read(r *Range, visit Visit) error {
	limit := pageEntries
	if r.Expect > 0 {
		limit = min(r.Expect, limit)
	}
	for ; !r.Done(); limit = min(2*limit, pageEntries) {
		entries, err := s.page(r, limit)
		if err != nil {
			return err
		}
		stopped, stale, err := s.visitPage(r, entries, visit)
		if err != nil {
			return err
		}
		if stopped {
			return nil
		}
		if len(entries) < limit && !stale {
			if err := s.finish(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// visitPage visits the messages of some entries. They are stale if one has been cleaned away.
func (s *session) visitPage(r *Range, entries []consumequeue.Entry, visit Visit) (stopped, stale bool, err error) {
	filtered := r.Filter != Filter{}
	s.record.Queue = r.Queue // so that decoding need not make the string again
	s.reader.Expect(r.Queue)
	var fetched int // the entries before this one have been asked of the disk
	var touched int // and those before this one of the memory
	for i := range entries {
		if i == fetched {
			fetched = i + s.prefetch(entries[i:])
			touched = i + touchFirst
		}
		if ahead := i + touchAhead; ahead >= touched && ahead < fetched {
			s.reader.Touch(entries[ahead].Location)
		}
		if err := s.reader.Read(entries[i].Location, &s.record); err != nil || !s.isAt(r.Queue, entries[i].Offset) {
			return false, true, s.loadError(r.Queue, entries[i], err)
		}
		passes := true
		if filtered {
			if passes, err = s.selects(&r.Filter, s.below); err != nil {
				return false, false, err
			}
		}
		if passes && !r.Raw {
			if err := s.expand(); err != nil {
				return false, false, err
			}
		}
		r.pass(entries[i].Offset)
		if passes && !visit(&s.record) {
			return true, false, nil
		}
	}
	return false, false, nil
}

// finish ends a range that has no more below its snapshot. But if a compaction has run meanwhile, it
// may have killed a key's only version in the range for one beyond, so then the range moves on to a
// new snapshot.
func (s *session) finish(r *Range) error {
	if r.ownSnapshot && !r.Backward && s.markedSince(s.below) {
		if err := s.renewSnapshotIfCompacted(r); err != nil {
			return err
		}
	}
	if s.below == r.Below {
		r.From = r.To
	}
	r.Below = max(r.Below, s.below)
	return nil
}

// renewSnapshotIfCompacted gives the session a new snapshot if compaction has come past the range's place.
func (s *session) renewSnapshotIfCompacted(r *Range) error {
	var state compaction.State
	err := s.WithViews(s.ctx, func(views *viewset.Set) (err error) {
		state, err = views.Marks.State(r.Queue)
		return err
	})
	if err != nil {
		return err
	}
	if state.Compacted > r.From {
		s.below, err = s.Snapshot(s.ctx)
	}
	return err
}

// prefetch starts to bring in the records of the first entries, and returns how many.
func (s *session) prefetch(entries []consumequeue.Entry) (n int) {
	for bytes := 0; n < len(entries) && bytes < prefetchBytes; n++ {
		bytes += int(entries[n].Size)
	}
	if n > 1 {
		s.reader.Prefetch(n, touchFirst, func(i int) commitlog.Location { return entries[i].Location })
	}
	return n
}
