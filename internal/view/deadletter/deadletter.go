// Package deadletter makes and recognises dead letters, the copies that consumer groups make of messages that
// have failed. It also says under which keys the index file lists them, so that a deletion finds them without a
// scan.
//
// A dead letter lies in another topic than its original, in a queue of the same name. Its headers name the
// original, and the place where the group stored the copy. A message that carries those headers in any other
// place is not a dead letter. A dead letter of a dead letter keeps the earlier headers and gains its own, so it
// names all the messages that it is a copy of, even if those in between are gone.
package deadletter

import (
	"slices"
	"strconv"

	"github.com/braidlog/braid/commitlog"
)

// The index file lists dead letters under these topics too, which hold no records.
const (
	byKey   = string(commitlog.InternalPrefix) + "dead letters by key"
	byPlace = string(commitlog.InternalPrefix) + "dead letters by place"
)

// The keys under byPlace. A name has no zero byte, so no two are equal.

func keyOfAll() []byte { return []byte{} }

func keyOfHome(topic string) []byte { return []byte("\x00" + topic) }

func keyOfTopic(topic string) []byte { return []byte(topic) }

func keyOfMessage(topic string, offset commitlog.Offset) []byte {
	return strconv.AppendInt([]byte(topic+"\x00"), int64(offset), 10)
}

// Aliases returns records whose keys the index file has to list besides those of a record itself. There
// are none unless that is a dead letter.
func Aliases(r *commitlog.Record) []commitlog.Record {
	origins := Origins(r)
	if origins == nil {
		return nil
	}
	topic, queue := r.Queue.Split()
	places := [][]byte{keyOfAll(), keyOfHome(topic)}
	for _, origin := range origins {
		from := origin.Queue.Topic()
		places = append(places, keyOfTopic(from), keyOfMessage(from, origin.Offset))
	}
	return []commitlog.Record{
		{
			Location: r.Location, Time: r.Time, Queue: commitlog.JoinName(byKey, queue),
			Key: r.Key, LookupKeys: r.LookupKeys,
		},
		{Location: r.Location, Time: r.Time, Queue: commitlog.JoinName(byPlace, queue), LookupKeys: places},
	}
}

// A Search selects dead letters.
type Search struct {
	// Queue and Key are what to ask the index file for, among keys and lookup keys. The index returns
	// candidates, which Matches has to confirm.
	Queue commitlog.QueueName
	Key   []byte

	matches func(*commitlog.Record, Origin) bool
}

// Matches reports whether a record is a dead letter that the search selects.
func (s Search) Matches(r *commitlog.Record) bool {
	return slices.ContainsFunc(Origins(r), func(o Origin) bool { return s.matches(r, o) })
}

// Where narrows a search to the copies of those originals that pass a test.
func (s Search) Where(test func(Origin) bool) Search {
	matches := s.matches
	s.matches = func(r *commitlog.Record, o Origin) bool { return matches(r, o) && test(o) }
	return s
}

// Since narrows a search to the dead letters at or past a position.
func (s Search) Since(position commitlog.Position) Search {
	matches := s.matches
	s.matches = func(r *commitlog.Record, o Origin) bool { return r.Position >= position && matches(r, o) }
	return s
}

// All selects every dead letter.
func All() Search {
	return Search{
		Queue: commitlog.JoinName(byPlace, ""),
		Key:   keyOfAll(),
		matches: func(*commitlog.Record, Origin) bool {
			return true
		},
	}
}

// In selects the dead letters that lie in a topic.
func In(topic string) Search {
	return Search{
		Queue: commitlog.JoinName(byPlace, ""),
		Key:   keyOfHome(topic),
		matches: func(r *commitlog.Record, _ Origin) bool {
			return r.Queue.Topic() == topic
		},
	}
}

// Of selects the copies of one message.
func Of(original Origin) Search {
	topic, queue := original.Queue.Split()
	return Search{
		Queue: commitlog.JoinName(byPlace, queue),
		Key:   keyOfMessage(topic, original.Offset),
		matches: func(_ *commitlog.Record, o Origin) bool {
			return o == original
		},
	}
}

// From selects the copies of the messages in a scope, which is a queue or, if that is empty, its topic.
func From(scope commitlog.QueueName) Search {
	topic, queue := scope.Split()
	return Search{
		Queue: commitlog.JoinName(byPlace, queue),
		Key:   keyOfTopic(topic),
		matches: func(_ *commitlog.Record, o Origin) bool {
			return o.Queue.Within(scope)
		},
	}
}

// WithKey selects the copies of the messages in a scope that have a key.
func WithKey(scope commitlog.QueueName, key []byte) Search {
	_, queue := scope.Split()
	return Search{
		Queue: commitlog.JoinName(byKey, queue),
		Key:   key,
		matches: func(r *commitlog.Record, o Origin) bool {
			return o.Queue.Within(scope) && r.HasKey(key)
		},
	}
}

// WithLookupKey selects the copies of the messages in a scope that carry a lookup key.
func WithLookupKey(scope commitlog.QueueName, key []byte) Search {
	_, queue := scope.Split()
	return Search{
		Queue: commitlog.JoinName(byKey, queue),
		Key:   key,
		matches: func(r *commitlog.Record, o Origin) bool {
			return o.Queue.Within(scope) && r.HasLookupKey(key)
		},
	}
}
