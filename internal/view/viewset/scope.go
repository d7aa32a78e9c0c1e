package viewset

import (
	"cmp"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
)

// upcomingRecords is how many records Upcoming returns at most.
const upcomingRecords = 1024

// FirstTopic returns the first of the users' topics that has a queue, below a position, whose name
// has a prefix and is at least from. It returns "" if there is none.
func (s *Set) FirstTopic(prefix, from commitlog.QueueName, below commitlog.Position) (string, error) {
	from = max(from, commitlog.FirstUserName)
	for from != "" {
		names, next, err := s.ListQueues(prefix, from, 1)
		if err != nil || len(names) == 0 {
			return "", err
		}
		exists, err := s.Exists(names[0], below)
		if err != nil || exists {
			return names[0].Topic(), err
		}
		if next == "" {
			break
		}
		first, err := s.SkipDeletedQueues(prefix, from)
		if err != nil {
			return "", err
		}
		from = max(first, next) // The first may not be visible yet.
	}
	return "", nil
}

// Upcoming returns in order where the first live messages of a scope lie in from..below-1, and its
// marks too if asked, and the position up to which that is all of them. The position is zero if the
// scope has more than so many queues.
func (s *Set) Upcoming(
	scope commitlog.QueueName, from, below commitlog.Position, queues int, marks bool,
) ([]commitlog.Location, commitlog.Position, error) {
	if queues == 0 {
		return nil, 0, nil
	}
	names, more, err := s.Queues.Queues(scope, commitlog.FirstUserName, queues)
	if err != nil {
		return nil, 0, err
	}
	if more != "" {
		return nil, 0, nil
	}
	u := upcoming{from: from, below: below}
	for _, name := range names {
		if err := u.addQueue(s, name, marks && s.Marks.LastMark() != 0); err != nil {
			return nil, 0, err
		}
	}
	u.keepFirst()
	return u.found, u.below, nil
}

// upcoming gathers the first records in from..below-1, and lowers below as it finds enough.
type upcoming struct {
	from, below commitlog.Position
	found       []commitlog.Location
}

func (u *upcoming) addQueue(s *Set, queue commitlog.QueueName, marks bool) (err error) {
	q := Everything(queue, u.below)
	if q.From, err = s.Queues.Next(queue, u.from); err != nil {
		return err
	}
	if err := s.EachLive(q, func(e consumequeue.Entry) bool { return u.add(e.Location) }); err != nil {
		return err
	}
	if !marks {
		return nil
	}
	refs, err := s.Marks.Refs(queue, nil)
	for _, n := range refs {
		u.add(n.Location)
	}
	return err
}

// add takes a record, and reports whether later ones may still be among the first.
func (u *upcoming) add(at commitlog.Location) bool {
	if at.Position >= u.from && at.Position < u.below {
		u.found = append(u.found, at)
		if len(u.found) == 2*upcomingRecords {
			u.keepFirst()
		}
	}
	return at.Position < u.below
}

func (u *upcoming) keepFirst() {
	slices.SortFunc(u.found, func(a, b commitlog.Location) int { return cmp.Compare(a.Position, b.Position) })
	if len(u.found) > upcomingRecords {
		u.below = u.found[upcomingRecords].Position
		u.found = u.found[:upcomingRecords]
	}
}

// LastErasedDeletion returns the position of the last deletion of a queue in a scope whose name has been
// erased, or is about to be, or zero. A follower that has not passed that position may never learn of
// the deletion. The answer is exact for a topic with its zero byte. For the start of a topic's name it
// takes a step for each topic there, and counts every topic whose own name has been erased, since
// that may have had the same start.
func (s *Set) LastErasedDeletion(scope commitlog.QueueName) (commitlog.Position, error) {
	if topic := scope.Topic(); len(topic) < len(scope) {
		return s.Retired.LastDrop(topic)
	}
	var last commitlog.Position
	for from := commitlog.FirstUserName; ; {
		names, _, err := s.Queues.Queues(scope, from, 1)
		if err != nil {
			return 0, err
		}
		if len(names) == 0 {
			break
		}
		inTopic, err := s.Retired.LastDrop(names[0].Topic())
		if err != nil {
			return 0, err
		}
		last = max(last, inTopic)
		from = commitlog.PastTopic(names[0].Topic())
	}
	// This comes last, so that it covers a topic that has left the listing meanwhile.
	vanishing, err := s.Retired.LastVanishing()
	return max(last, vanishing), err
}

// FirstDropList returns the first drop list from a position on that has a deletion at or past another, or else the zero
// Location. The log may have lost it.
func (s *Set) FirstDropList(from, deletedSince commitlog.Position) (first commitlog.Location, err error) {
	err = s.Marks.EachRefBackward(compaction.StoreQueue, func(n compaction.MarkRef) bool {
		if n.Position < max(from, deletedSince) {
			return false
		}
		if n.Kind == commitlog.KindDropList && commitlog.Position(n.Offset) >= deletedSince {
			first = n.Location
		}
		return true
	})
	return first, err
}

// Gaps returns about limit of the ranges, from an offset on, in which a queue has no live message
// although it had passed them by a position. It returns where to go on too, or commitlog.EndOffset.
// It goes by the survivors, since a rebuild forgets what the marks that are gone had said.
func (s *Set) Gaps(
	queue commitlog.QueueName, from commitlog.Offset, below commitlog.Position, limit int,
) (gaps compaction.Ranges, _ commitlog.Offset, err error) {
	q := Everything(queue, consumequeue.Unbounded)
	if q.To, err = s.Queues.Next(queue, below); err != nil {
		return nil, 0, err
	}
	q.From = from
	err = s.EachLive(q, func(e consumequeue.Entry) bool {
		gaps = gaps.Add(compaction.Range{From: from, To: e.Offset})
		from = e.Offset + 1
		return len(gaps) < limit
	})
	if len(gaps) >= limit {
		return gaps, from, err
	}
	return gaps.Add(compaction.Range{From: from, To: q.To}), commitlog.EndOffset, err
}
