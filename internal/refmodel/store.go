package refmodel

import (
	"github.com/braidlog/braid"
)

// A Store is the model of queues whose contents are known exactly.
type Store struct {
	Queues map[QueueName]*Queue[*Entry]
	// History has every message that was added, removed ones included, at the index of its Serial. That is the
	// order of the appends within a queue, but need not be their order across queues.
	History []*Entry
}

// NewStore returns the model of an empty store.
func NewStore() *Store { return &Store{Queues: map[QueueName]*Queue[*Entry]{}} }

// Queue returns the model of a queue, and makes it if there is none.
func (s *Store) Queue(name QueueName) *Queue[*Entry] {
	if s.Queues[name] == nil {
		s.Queues[name] = &Queue[*Entry]{}
	}
	return s.Queues[name]
}

// Next returns the offset that follows all that is known of a queue.
func (s *Store) Next(name QueueName) braid.Offset {
	if q := s.Queues[name]; q != nil {
		return q.Next
	}
	return 0
}

// Add appends a record to its queue.
func (s *Store) Add(r *braid.Record) {
	e := NewEntry(FingerprintOf(r), &r.Message)
	e.Serial = len(s.History)
	e.ID = r.ID()
	s.History = append(s.History, &e)
	s.Queue(e.Queue).Add(&e)
}

func (s *Store) holds(e *Entry) bool {
	_, found := s.Queues[e.Queue].Find(e.Offset)
	return found
}
