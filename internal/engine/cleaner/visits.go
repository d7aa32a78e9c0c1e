package cleaner

import (
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/commitlog"
)

// visits are some queues: those with the names, and all with the prefixes.
type visits struct {
	names    []commitlog.QueueName // in order
	prefixes []commitlog.QueueName // in order
}

func visitsTo(prefix commitlog.QueueName) visits {
	return visits{prefixes: []commitlog.QueueName{prefix}}
}

// with returns the union of two sets of visits, in which no queue is visited twice.
func (v visits) with(other visits) (union visits) {
	for _, prefix := range slices.Sorted(slices.Values(slices.Concat(v.prefixes, other.prefixes))) {
		if !union.covers(prefix) {
			union.prefixes = append(union.prefixes, prefix)
		}
	}
	names := slices.DeleteFunc(slices.Concat(v.names, other.names), union.covers)
	slices.Sort(names)
	union.names = slices.Compact(names)
	return union
}

// covers reports whether a name has one of the prefixes, each of which is a topic or empty.
func (v visits) covers(name commitlog.QueueName) bool {
	i, found := slices.BinarySearch(v.prefixes, name)
	return found || i > 0 && (v.prefixes[0] == "" || strings.HasPrefix(string(name), string(v.prefixes[i-1])))
}

// A queueSet is the queues that have had some kind of record, each with the position of the first. It stands for all
// queues once it has grown too large. It is safe for concurrent use.
type queueSet struct {
	mu    sync.Mutex
	first map[commitlog.QueueName]commitlog.Position
	all   bool
}

func (s *queueSet) add(queue commitlog.QueueName, at commitlog.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.first[queue]; known || s.all {
		return
	}
	if s.first == nil {
		s.first = map[commitlog.QueueName]commitlog.Position{}
	}
	s.first[queue] = at
	if len(s.first) > maxRemembered {
		s.first, s.all = nil, true
	}
}

func (s *queueSet) addAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first, s.all = nil, true
}

// isEmpty reports whether the set has no queue.
func (s *queueSet) isEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.all && len(s.first) == 0
}

// take empties the set and returns what it had, unless that is fewer than so many queues.
func (s *queueSet) take(fewest int) (first map[commitlog.QueueName]commitlog.Position, all bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.all && len(s.first) < fewest {
		return nil, false
	}
	first, all = s.first, s.all
	s.first, s.all = nil, false
	return first, all
}
