package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A mirror is a user's device. It lives through all of the store's crashes, and keeps its copy of an inbox only from
// that inbox's changes, unless those tell it to take the list anew.
type mirror struct {
	group, topic string
	withoutTags  []string // it asks for no message that has one of these

	token  braid.Token
	queues map[commitlog.QueueName]*mirroredQueue
	absence

	// lastNext has each queue's next offset as of the group's leave, or a higher one.
	lastNext map[commitlog.QueueName]commitlog.Offset
}

type mirroredQueue struct {
	cursor, from commitlog.Offset // it has the messages from the latter on
	messages     copies
	scheduled    []commitlog.Offset
}

// An absence is what has happened since a mirror last caught up, as far as that may excuse a reset.
type absence struct {
	earliest, latest commitlog.Stamp              // of the clock
	leaves           map[commitlog.QueueName]bool // that the mirror has yet to be told of
	erased           bool                         // an erasure has run while there was one
	lostWrites       bool                         // a crash may have taken back what its token comes from
}

func (a *absence) excusesReset() bool {
	const tokenLife = 30 * day
	return a.erased || a.lostWrites || a.earliest.Add(tokenLife) <= a.latest
}

func newMirror(group, topic string, withoutTags ...string) *mirror {
	m := &mirror{group: group, topic: topic, withoutTags: withoutTags}
	m.lastNext = map[commitlog.QueueName]commitlog.Offset{}
	m.forget()
	return m
}

// forget makes it a new device, which starts from the empty token.
func (m *mirror) forget() {
	m.token = ""
	m.queues = map[commitlog.QueueName]*mirroredQueue{}
	m.catchUp(0)
}

func (m *mirror) catchUp(now commitlog.Stamp) {
	m.absence = absence{earliest: now, latest: now, leaves: map[commitlog.QueueName]bool{}}
}

func (m *mirror) cursorOn(queue commitlog.QueueName) cursors.ID {
	return cursors.ID{Group: m.group, Queue: queue}
}

// noteStep notes the leaves in a step of the store, which may yet turn out not to have been taken.
func (m *mirror) noteStep(queues []commitlog.QueueName, before, after *model.State) {
	for _, queue := range queues {
		if queue.Topic() == m.topic && after.HasLeft(m.cursorOn(queue), before) {
			m.leaves[queue] = true
			m.lastNext[queue] = max(m.lastNext[queue], after.Queues[queue].Next, before.Queues[queue].Next)
		}
	}
}

// noteState notes the time, and the leaves that a later join has made moot.
func (m *mirror) noteState(state *model.State, now commitlog.Stamp) {
	m.earliest = min(m.earliest, now)
	m.latest = max(m.latest, now)
	maps.DeleteFunc(m.leaves, func(queue commitlog.QueueName, _ bool) bool { return state.IsMember(m.cursorOn(queue)) })
}

func (m *mirror) wants(r *commitlog.Record) bool { return !slices.Contains(m.withoutTags, r.Tag) }

// restart takes the inbox from the queries, whose answers the model gives.
func (m *mirror) restart(shown *model.State, token braid.Token, now commitlog.Stamp) {
	m.forget()
	m.token = token
	m.catchUp(now)
	for id, v := range shown.Cursors {
		if id.Group != m.group || id.Queue.Topic() != m.topic {
			continue
		}
		q := &mirroredQueue{cursor: v.Offset, messages: copies{}, scheduled: shown.ScheduledFor(id.Queue)}
		for _, r := range shown.Where(func(r *commitlog.Record) bool { return r.Queue == id.Queue && m.wants(r) }) {
			q.messages[idOf(r)] = true
		}
		m.queues[id.Queue] = q
	}
}

// take applies a change, or returns why the inbox must not have given it.
func (m *mirror) take(c *braid.Change, shown *model.State) error {
	queue, offset := commitlog.JoinName(c.Topic, c.Queue), commitlog.Offset(c.Offset)
	q := m.queues[queue]
	switch {
	case c.Topic != m.topic:
		return fmt.Errorf("it is from another topic than %q", m.topic)
	case c.Kind == braid.ChangeJoined:
		m.queues[queue] = &mirroredQueue{offset, offset, copies{}, shown.ScheduledFor(queue)}
	case c.Kind == braid.ChangeLeft:
		delete(m.queues, queue)
		delete(m.leaves, queue)
	case q == nil:
		return fmt.Errorf("group %q has not joined the queue, or has left it", m.group)
	case c.Kind == braid.ChangeCursor:
		q.cursor = offset
	case c.Kind == braid.ChangeScheduled:
		q.scheduled = shown.ScheduledFor(queue)
	case c.Kind == braid.ChangeDeleted:
		q.messages.delete(c)
	case offset < q.from, slices.Contains(m.withoutTags, c.Tag):
		return fmt.Errorf("the mirror has asked for messages from offset %d on, without the tags %q", q.from, m.withoutTags)
	case !shown.IsMember(m.cursorOn(queue)) && offset >= m.lastNext[queue]:
		return fmt.Errorf("it has come after the leave of group %q", m.group)
	default:
		return q.messages.add(c, shown)
	}
	return nil
}

// diff returns how a mirror that has caught up differs from the store, or nil.
func (m *mirror) diff(s *Sim) error {
	state := s.history.current()
	for _, queue := range s.words.Queues {
		id, q := m.cursorOn(queue), m.queues[queue]
		switch isMember := queue.Topic() == m.topic && state.IsMember(id); {
		case isMember != (q != nil):
			return fmt.Errorf("the mirror has the queue %q: %v, want %v", queue, q != nil, isMember)
		case !isMember:
			continue
		case q.cursor != state.Cursor(id).Offset:
			return fmt.Errorf("the cursor on %q is at %d, want %d", queue, q.cursor, state.Cursor(id).Offset)
		case q.from > state.Joins[id].From:
			return fmt.Errorf("the messages of %q start at %d, want %d", queue, q.from, state.Joins[id].From)
		case !slices.Equal(q.scheduled, state.ScheduledFor(queue)):
			return fmt.Errorf("the schedule of %q is %d, want %d", queue, q.scheduled, state.ScheduledFor(queue))
		}
		owed := func(r *commitlog.Record) bool { return r.Queue == queue && r.Offset >= q.from && m.wants(r) }
		if err := s.diffCopies(q.messages, owed); err != nil {
			return err
		}
	}
	return nil
}
