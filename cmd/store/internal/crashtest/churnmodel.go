package crashtest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid"
)

// recordOverhead is more than a churned message takes in the log besides its padding.
const recordOverhead = 256

// An item is a message of the churner's, in its place.
type item struct {
	chore
	offset braid.Offset
}

func (i item) String() string { return fmt.Sprintf("%v offset %d, from %v,", i.queue, i.offset, i.id) }

// A holding is the contents of a queue.
type holding struct {
	items []item
	next  braid.Offset
}

// A churnModel is the most that the churner's queues may hold after some chores. The cleaner may
// have taken more, as far as each topic's policy allows. Its slices are never changed in place.
type churnModel struct {
	queues map[queueName]holding
	dead   []string // the secrets of the messages that are gone, in the order of their going
	erased int      // so many of them went before an Erase that was acknowledged
}

func newChurnModel() churnModel { return churnModel{queues: map[queueName]holding{}} }

// after returns the model that a chore leads to.
func (m churnModel) after(c chore, acknowledged bool) churnModel {
	m.queues = maps.Clone(m.queues)
	q := m.queues[c.queue]
	switch c.verb {
	case appendMessage:
		m.queues[c.queue] = holding{append(slices.Clip(q.items), item{c, q.next}), q.next + 1}
	case deleteKey:
		m.remove(c.queue, func(i item) bool { return i.key == c.key })
	case deleteLookupKey:
		m.remove(c.queue, func(i item) bool { return i.user == c.user })
	case deleteAt:
		m.remove(c.queue, func(i item) bool { return i.offset == c.offset(q.next) })
	case deleteBefore:
		m.remove(c.queue, func(i item) bool { return i.offset < c.offset(q.next) })
	case deleteQueue:
		m.remove(c.queue, func(item) bool { return true })
	case compact, erase:
		m.remove(compactedQueue, m.queues[compactedQueue].supersedes)
		if c.verb == erase && acknowledged {
			m.erased = len(m.dead)
		}
	}
	return m
}

func (m *churnModel) remove(name queueName, dies func(item) bool) {
	left := holding{next: m.queues[name].next}
	m.dead = slices.Clip(m.dead)
	for _, i := range m.queues[name].items {
		if dies(i) {
			m.dead = append(m.dead, i.secret())
		} else {
			left.items = append(left.items, i)
		}
	}
	m.queues[name] = left
}

// narrowedTo returns the model of a store that holds what was found, which is gone for good if this
// model allows that, and otherwise says why it does not.
func (m churnModel) narrowedTo(found map[queueName]holding) (churnModel, error) {
	for _, name := range churnQueues {
		if err := m.queues[name].allows(name, found[name]); err != nil {
			return m, err
		}
	}
	m.queues = maps.Clone(m.queues)
	for _, name := range churnQueues {
		m.remove(name, func(i item) bool { return !slices.Contains(found[name].items, i) })
	}
	return m, nil
}

func (h holding) allows(name queueName, found holding) error {
	if found.next != h.next {
		return fmt.Errorf("%v goes on at offset %d, want %d", name, found.next, h.next)
	}
	for _, i := range found.items {
		if !slices.Contains(h.items, i) {
			return fmt.Errorf("%v has come back or moved", i)
		}
	}
	for _, i := range h.items {
		if !slices.Contains(found.items, i) && !h.mayLose(i, found) {
			return fmt.Errorf("%v is missing", i)
		}
	}
	return nil
}

// mayLose reports whether the topic's policy lets the cleaner take an item and leave those found.
func (h holding) mayLose(i item, found holding) bool {
	fromStart := len(found.items) == 0 || i.offset < found.items[0].offset
	switch i.queue.topic {
	case compactedTopic:
		_, uncovers := found.latest(i.key)
		return h.supersedes(i) || i.tombstone && !uncovers
	case boundedTopic:
		return fromStart && found.bytes() >= retainedBytes
	case expiringTopic:
		return fromStart
	}
	return false
}

func (h holding) latest(key string) (_ item, ok bool) {
	for _, i := range slices.Backward(h.items) {
		if i.key == key {
			return i, true
		}
	}
	return item{}, false
}

func (h holding) supersedes(i item) bool {
	last, _ := h.latest(i.key)
	return last.offset > i.offset
}

func (h holding) bytes() (n int) {
	for _, i := range h.items {
		n += i.padding + recordOverhead
	}
	return n
}
