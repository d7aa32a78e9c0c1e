package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/cursors"
)

// IsMember reports whether a cursor exists.
func (s *State) IsMember(id cursors.ID) bool {
	_, exists := s.Cursors[id]
	return exists
}

// HasLeft reports whether a cursor that an earlier state had, or that has been made since, has been deleted.
func (s *State) HasLeft(id cursors.ID, before *State) bool {
	join, known := s.Joins[id]
	return !s.IsMember(id) && (before.IsMember(id) || known && join != before.Joins[id])
}

// ScheduledFor returns the numbers of the messages that are scheduled for a queue.
func (s *State) ScheduledFor(queue commitlog.QueueName) (serials []commitlog.Offset) {
	for _, m := range s.Scheduled {
		if m.Queue == queue {
			serials = append(serials, m.Offset)
		}
	}
	return serials
}

// A placedJoin is a join without its position, which the model cannot know.
type placedJoin struct {
	cursors.ID
	from  commitlog.Offset
	after int // so many of the live messages
}

// joins returns how the cursors were made, in order.
func (s *State) joins() (list []placedJoin) {
	earlier := func(a, b cursors.ID) int { return cmp.Compare(s.Joins[a].At, s.Joins[b].At) }
	for _, id := range slices.SortedFunc(maps.Keys(s.Cursors), earlier) {
		join := s.Joins[id]
		before := s.Where(func(m *commitlog.Record) bool { return m.Position < join.At })
		list = append(list, placedJoin{id, join.From, len(before)})
	}
	return list
}

func (s *State) diffJoins(want *State) error {
	if err := sameList(s.joins(), want.joins()); err != nil {
		return fmt.Errorf("the joins differ: %w", err)
	}
	return nil
}

// A Conversation is a queue as an inbox lists it.
type Conversation struct {
	Queue  commitlog.QueueName
	Cursor commitlog.Offset
	Unread int64
	Last   commitlog.Offset // or NoLast
}

// NoLast is the Last of a conversation without a message.
const NoLast commitlog.Offset = -1

// Inbox returns a group's conversations in a topic, the most recent first. The tests say which messages can be the
// last, and which count as unread.
func (s *State) Inbox(group, topic string, counts, unread func(*commitlog.Record) bool) (list []Conversation) {
	places := map[commitlog.QueueName]commitlog.Position{}
	for id, v := range s.Cursors {
		if id.Group != group || id.Queue.Topic() != topic {
			continue
		}
		c := Conversation{Queue: id.Queue, Cursor: v.Offset, Last: NoLast}
		places[id.Queue] = s.Joins[id].At
		for _, m := range s.Where(func(m *commitlog.Record) bool { return m.Queue == id.Queue }) {
			if counts(m) {
				c.Last = m.Offset
				places[id.Queue] = m.Position
			}
			if m.Offset >= v.Offset && unread(m) {
				c.Unread++
			}
		}
		list = append(list, c)
	}
	slices.SortFunc(list, func(a, b Conversation) int { return cmp.Compare(places[b.Queue], places[a.Queue]) })
	return list
}
