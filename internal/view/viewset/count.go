package viewset

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
)

// Info describes a queue as of some position in the log.
type Info struct {
	Queue       commitlog.QueueName
	First, Next commitlog.Offset // equal if the queue holds no message
	Messages    int64
	Exists      bool // it has had a message, and has not been deleted since the last
}

// Info describes a queue, counting the messages below a position. It returns lastMark as CountLive does.
func (s *Set) Info(
	queue commitlog.QueueName, below commitlog.Position,
) (info Info, lastMark commitlog.Position, err error) {
	return s.Without(nil).Info(queue, below)
}

// Info is Set.Info without the expired messages.
func (u Unexpired) Info(
	queue commitlog.QueueName, below commitlog.Position,
) (info Info, lastMark commitlog.Position, err error) {
	s := u.set
	lastMark, err = u.countWithMarks(queue, func(c *compaction.Iterator) error {
		next, err := s.Queues.Next(queue, below)
		if err != nil {
			return err
		}
		info = Info{Queue: queue, First: next, Next: next, Exists: next > c.Dropped}
		var buf [1]consumequeue.Entry
		first, err := s.findLive(c, Everything(queue, below), buf[:0])
		if err != nil || len(first) == 0 {
			return err
		}
		info.First = first[0].Offset
		info.Messages, err = s.countLive(c, queue, info.First, below)
		return err
	})
	return info, lastMark, err
}

// CountLive returns how many live entries a queue has from an offset on and below a position. It also returns a
// position at or past the last mark that it took into account. Unless that lies below the position too, the count may
// lack both a message that has died since and the one that took its place.
func (s *Set) CountLive(
	queue commitlog.QueueName, from commitlog.Offset, below commitlog.Position,
) (n int64, lastMark commitlog.Position, err error) {
	return s.Without(nil).CountLive(queue, from, below)
}

// CountLive is Set.CountLive without the expired messages.
func (u Unexpired) CountLive(
	queue commitlog.QueueName, from commitlog.Offset, below commitlog.Position,
) (n int64, lastMark commitlog.Position, err error) {
	lastMark, err = u.countWithMarks(queue, func(c *compaction.Iterator) (err error) {
		n, err = u.set.countLive(c, queue, from, below)
		return err
	})
	return n, lastMark, err
}

// countWithMarks runs a repeatable count on one state of a queue's marks. It returns a position at or past the last
// of them.
func (u Unexpired) countWithMarks(
	queue commitlog.QueueName, count func(*compaction.Iterator) error,
) (lastMark commitlog.Position, err error) {
	s := u.set
	// A count is a difference, which is wrong if a merge drops dead entries between its terms.
	for {
		before := s.Queues.Lifecycle().Generation()
		err = s.Marks.With(queue, func(c *compaction.Iterator) error {
			lastMark = max(s.Marks.LastMarkOf(queue), s.Start-1) // The files may have any mark before the replay.
			c.Exclude(u.expired)
			return count(c)
		})
		if err != nil || s.Marks.LastMark() == 0 || s.Queues.Lifecycle().Generation() == before {
			return lastMark, err
		}
	}
}

// countLive is right only if all of the marks lie below the position, since a census does not know about that.
func (s *Set) countLive(
	c *compaction.Iterator, queue commitlog.QueueName, from commitlog.Offset, below commitlog.Position,
) (int64, error) {
	return c.CountLive(from, func(r compaction.Range) (int64, error) {
		return s.Queues.Count(queue, r.From, r.To, below)
	})
}

func (s *Set) countEntries(queue commitlog.QueueName, r compaction.Range) (int64, error) {
	return s.Queues.Count(queue, r.From, r.To, consumequeue.Unbounded)
}

// Exists reports whether a queue has had a message below a position, and has not been deleted since the last.
func (s *Set) Exists(queue commitlog.QueueName, below commitlog.Position) (bool, error) {
	state, err := s.Marks.State(queue)
	if err != nil {
		return false, err
	}
	next, err := s.Queues.Next(queue, below)
	return next > state.Dropped, err
}
