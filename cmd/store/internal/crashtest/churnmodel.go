package crashtest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// recordOverhead is more than a churned message takes in the log besides its padding.
const recordOverhead = 256

// An item is a message of the churner's, at its offset.
type item struct {
	refmodel.Entry
	chore chore // that appended it
}

// newItem uses the chore's number as the digest. That is enough, since choreOf compares each record that is
// read with the whole message of its chore.
func newItem(c chore, offset braid.Offset) *item {
	f := refmodel.Fingerprint{Queue: c.queue, Offset: offset, Digest: uint64(c.id.session)<<32 | uint64(c.id.seq)}
	unpadded := c // an entry keeps no body, so this spares making a large one
	unpadded.padding = 0
	m := unpadded.message()
	return &item{refmodel.NewEntry(f, &m), c}
}

func (i *item) String() string {
	return fmt.Sprintf("%v offset %d, from %v,", i.Queue, i.Offset, i.chore.id)
}

// sameItem reports whether two items, either of which may be nil, are the same message.
func sameItem(a, b *item) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Fingerprint == b.Fingerprint
}

// churnContents holds the messages of each of the churner's queues.
type churnContents map[refmodel.QueueName]*refmodel.Queue[*item]

func newChurnContents() churnContents {
	contents := churnContents{}
	for _, name := range churnQueues {
		contents[name] = &refmodel.Queue[*item]{}
	}
	return contents
}

// A churnModel is the most that the churner's queues may hold after some chores. The cleaner may
// have removed more, as far as each topic's policy allows. Its methods return a new model and leave
// the old one as it was, so that an audit can try several histories.
type churnModel struct {
	queues churnContents
	dead   []string // the secrets of the messages that are gone, in the order of their going
	erased int      // so many of them went before an Erase that was acknowledged
}

func newChurnModel() churnModel { return churnModel{queues: newChurnContents()} }

func (m churnModel) clone() churnModel {
	m.queues = maps.Clone(m.queues)
	for name, q := range m.queues {
		m.queues[name] = q.Clone()
	}
	m.dead = slices.Clip(m.dead)
	return m
}

func (m *churnModel) noteDead(items []*item) {
	for _, i := range items {
		m.dead = append(m.dead, i.chore.secret())
	}
}

// after returns the model that a chore leads to.
func (m churnModel) after(c chore, acknowledged bool) churnModel {
	m = m.clone()
	q := m.queues[c.queue]
	switch c.verb {
	case appendMessage:
		q.Add(newItem(c, q.Next))
	case deleteMessages:
		m.noteDead(q.Delete(c.deletion(q.Next), c.queue == compactedQueue))
	case compact, erase:
		m.noteDead(m.queues[compactedQueue].Compact())
		if c.verb == erase && acknowledged {
			m.erased = len(m.dead)
		}
	}
	return m
}

// narrowedTo returns the model of a store that holds just what was found, so that nothing else may
// come back. It fails if this model does not allow what was found.
func (m churnModel) narrowedTo(found churnContents) (churnModel, error) {
	for _, name := range churnQueues {
		if err := checkContents(name, m.queues[name], found[name]); err != nil {
			return m, err
		}
	}
	m = m.clone()
	for _, name := range churnQueues {
		m.noteDead(m.queues[name].Remove(func(i *item) bool {
			_, kept := found[name].Find(i.Offset)
			return !kept
		}))
	}
	return m, nil
}

// checkContents checks that a queue has only the model's messages, and all that its policy keeps.
func checkContents(name refmodel.QueueName, model, found *refmodel.Queue[*item]) error {
	if found.Next != model.Next {
		return fmt.Errorf("%v goes on at offset %d, want %d", name, found.Next, model.Next)
	}
	var got []refmodel.Fingerprint
	for _, i := range found.Messages {
		got = append(got, i.Fingerprint)
	}
	return model.CheckRead(got, func(i *item) refmodel.Presence {
		if mayLose(model, i, found) {
			return refmodel.Optional
		}
		return refmodel.Required
	})
}

// mayLose reports whether the topic's policy lets the cleaner remove an item and leave those found.
func mayLose(model *refmodel.Queue[*item], i *item, found *refmodel.Queue[*item]) bool {
	fromStart := len(found.Messages) == 0 || i.Offset < found.Messages[0].Offset
	switch i.Queue {
	case compactedQueue:
		newest, _ := model.Newest(i.Key)
		_, uncovers := found.Newest(i.Key)
		return newest.Offset > i.Offset || i.Tombstone && !uncovers
	case boundedQueue:
		return fromStart && logBytes(found.Messages) >= retainedBytes
	case expiringQueue:
		return fromStart
	}
	return false
}

// logBytes returns more than the items take in the log.
func logBytes(items []*item) (n int) {
	for _, i := range items {
		n += i.chore.padding + recordOverhead
	}
	return n
}
