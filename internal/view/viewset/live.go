package viewset

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
)

// pageEntries is how many entries, or names, are taken from a view at a time.
const pageEntries = 256

// An Unexpired answers for one queue as a Set does, but counts as dead some messages that have expired and are yet to
// be marked. Only queries ask it: what is written, and what is removed, goes by the marks alone.
type Unexpired struct {
	set     *Set
	expired compaction.Ranges
}

// Without returns the views of a queue without the messages at some offsets.
func (s *Set) Without(expired compaction.Ranges) Unexpired { return Unexpired{s, expired} }

// FindLive appends the first entries that match a query and are alive to dst, until that is full.
// It returns the queue's start too: the offset below which it has been trimmed.
func (s *Set) FindLive(
	q consumequeue.Query, dst []consumequeue.Entry,
) (_ []consumequeue.Entry, start commitlog.Offset, err error) {
	return s.Without(nil).FindLive(q, dst)
}

// FindLive is Set.FindLive without the expired messages.
func (u Unexpired) FindLive(
	q consumequeue.Query, dst []consumequeue.Entry,
) (_ []consumequeue.Entry, start commitlog.Offset, err error) {
	s := u.set
	if s.Marks.LastMark() == 0 && len(u.expired) == 0 {
		// Entries go only after a mark, so if there is still none afterwards, none were missing.
		found, err := s.Queues.Find(&q, dst)
		if s.Marks.LastMark() == 0 {
			return found, 0, err
		}
	}
	for {
		before := s.Marks.LastMark()
		found := dst
		err = s.Marks.With(q.Queue, func(c *compaction.Iterator) (err error) {
			c.Exclude(u.expired)
			found, err = s.findLive(c, q, dst)
			start = c.Start
			return err
		})
		if err != nil {
			return found, start, err
		}
		if s.Marks.LastMark() == before {
			return found, start, nil
		}
		// A trim that came meanwhile could have taken entries away unnoticed, so then try again.
		now, err := s.Marks.State(q.Queue)
		if err != nil {
			return found, start, err
		}
		if now.Start == start {
			return found, start, nil
		}
	}
}

// findLive appends to dst the entries that match a query and that the marks in c have not killed, until dst is full.
func (s *Set) findLive(
	c *compaction.Iterator, q consumequeue.Query, dst []consumequeue.Entry,
) (_ []consumequeue.Entry, err error) {
	for len(dst) < cap(dst) {
		if q.Backward {
			q.From = max(q.From, c.Start)
			q.To, err = c.LiveBefore(q.To)
		} else {
			q.From, err = c.NextLive(q.From)
		}
		if err != nil {
			return dst, err
		}
		if q.From >= q.To {
			return dst, nil
		}
		page, err := s.Queues.Find(&q, dst[len(dst):])
		if err != nil {
			return dst, err
		}
		if len(page) == 0 {
			return dst, nil
		}
		last := page[len(page)-1].Offset
		switch {
		case len(page) < cap(page):
			q.From = q.To
		case q.Backward:
			q.To = last
		default:
			q.From = last + 1
		}
		if dst, err = keep(c, page, false, dst); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// keep appends to dst either the dead ones among some entries or the live ones. The entries may lie in dst's spare
// capacity.
func keep(
	c *compaction.Iterator, entries []consumequeue.Entry, dead bool, dst []consumequeue.Entry,
) (_ []consumequeue.Entry, err error) {
	var at compaction.Stretch
	for _, e := range entries {
		if e.Offset < at.From || e.Offset >= at.To {
			if at, err = c.At(e.Offset); err != nil {
				return dst, err
			}
		}
		if at.Dead == dead {
			dst = append(dst, e)
		}
	}
	return dst, nil
}

// Everything returns the query for all of a queue's entries below a position.
func Everything(queue commitlog.QueueName, below commitlog.Position) consumequeue.Query {
	return consumequeue.Query{Queue: queue, To: commitlog.EndOffset, Below: below}
}

// EachLive visits the live entries that match a query, in its order, until visit returns false.
func (s *Set) EachLive(q consumequeue.Query, visit func(consumequeue.Entry) (more bool)) error {
	var buf [pageEntries]consumequeue.Entry
	for size := 4; ; size = min(4*size, pageEntries) {
		page, _, err := s.FindLive(q, buf[:0:size])
		if err != nil {
			return err
		}
		for _, e := range page {
			if !visit(e) {
				return nil
			}
		}
		if len(page) < size {
			return nil
		}
		last := page[size-1].Offset
		if q.Backward {
			q.To = last
		} else {
			q.From = last + 1
		}
	}
}

// EachDead visits in order the entries that match a query and are dead, until visit returns false.
// It steps over long stretches of live ones.
func (s *Set) EachDead(q consumequeue.Query, visit func(consumequeue.Entry) (more bool)) error {
	return s.Marks.With(q.Queue, func(c *compaction.Iterator) error { return s.eachDead(c, q, visit) })
}

func (s *Set) eachDead(c *compaction.Iterator, q consumequeue.Query, visit func(consumequeue.Entry) (more bool)) error {
	var buf []consumequeue.Entry
	for q.From < q.To {
		at, err := c.At(q.From)
		if err != nil {
			return err
		}
		if !at.Dead {
			q.From = at.To
			continue
		}
		buf = slices.Grow(buf, pageEntries)[:0:pageEntries]
		page, err := s.Queues.Find(&q, buf)
		if err != nil {
			return err
		}
		q.From = q.To
		if len(page) == pageEntries {
			q.From = page[pageEntries-1].Offset + 1
		}
		if page, err = keep(c, page, true, buf); err != nil {
			return err
		}
		for _, e := range page {
			if !visit(e) {
				return nil
			}
		}
	}
	return nil
}

// IsDead reports whether a mark has killed an offset.
func (s *Set) IsDead(queue commitlog.QueueName, offset commitlog.Offset) (dead bool, err error) {
	if s.Marks.LastMark() == 0 {
		return false, nil
	}
	err = s.Marks.With(queue, func(c *compaction.Iterator) error {
		at, err := c.At(offset)
		dead = at.Dead
		return err
	})
	return dead, err
}

// SkipDead lowers the position below which the lookup of a key goes on, past those at which it would find nothing
// alive.
func (s *Set) SkipDead(k compaction.Key, below commitlog.Position) (commitlog.Position, error) {
	if _, queue := k.Scope.Split(); queue != "" {
		var buf [1]consumequeue.Entry
		first, _, err := s.FindLive(Everything(k.Scope, below), buf[:0])
		if err != nil || len(first) == 0 {
			return commitlog.Origin, err
		}
	}
	return s.Marks.SkipDeadKey(k, below)
}

// LiveAt returns the queue and the offset of the live record at a position, if a scope has one, or else an empty name.
// It is for a record that cannot be read, and in a topic takes a step for each queue.
func (s *Set) LiveAt(
	scope commitlog.QueueName, position commitlog.Position,
) (queue commitlog.QueueName, offset commitlog.Offset, err error) {
	inQueue := func(name commitlog.QueueName) (err error) {
		q := Everything(name, consumequeue.Unbounded)
		q.From, err = s.Queues.Next(name, position)
		if err != nil {
			return err
		}
		var buf [1]consumequeue.Entry
		first, _, err := s.FindLive(q, buf[:0])
		if len(first) > 0 && first[0].Position == position {
			queue, offset = name, first[0].Offset
		}
		return err
	}
	if _, name := scope.Split(); name == "" {
		err = s.EachQueue(scope, inQueue)
	} else {
		err = inQueue(scope)
	}
	return queue, offset, err
}

// EachQueue visits in order the names of the queues that have a prefix, internal ones included,
// and deleted ones until they have been retired and merged away.
func (s *Set) EachQueue(prefix commitlog.QueueName, visit func(commitlog.QueueName) error) error {
	return eachName(visit, func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error) {
		return s.Queues.Queues(prefix, from, pageEntries)
	})
}

// EachMarked visits in order the names of the queues that have had a mark.
func (s *Set) EachMarked(visit func(commitlog.QueueName) error) error {
	return eachName(visit, func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error) {
		return s.Marks.Queues(from, pageEntries)
	})
}

// EachDeadKeyRow visits the names under which the marks of dead keys are listed.
func (s *Set) EachDeadKeyRow(visit func(commitlog.QueueName) error) error {
	return eachName(visit, func(from commitlog.QueueName) ([]commitlog.QueueName, commitlog.QueueName, error) {
		return s.Marks.DeadKeyRows(from, pageEntries)
	})
}

// EachKnown visits each queue that has had a message or a mark. Only damage leaves one with a mark alone.
func (s *Set) EachKnown(visit func(commitlog.QueueName) error) error {
	if err := s.EachQueue("", visit); err != nil {
		return err
	}
	return s.EachMarked(func(queue commitlog.QueueName) error {
		next, err := s.Queues.Next(queue, consumequeue.Unbounded)
		if err != nil {
			return err
		}
		if next > 0 || queue == compaction.StoreQueue {
			return nil
		}
		return visit(queue)
	})
}

// A namePager returns a page of queues' names from one on, and the name to go on from, or "" after the last page.
type namePager func(from commitlog.QueueName) (names []commitlog.QueueName, next commitlog.QueueName, err error)

func eachName(visit func(commitlog.QueueName) error, page namePager) error {
	var from commitlog.QueueName
	for {
		names, next, err := page(from)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := visit(name); err != nil {
				return err
			}
		}
		if next == "" {
			return nil
		}
		from = next
	}
}
