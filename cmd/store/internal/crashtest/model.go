package crashtest

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

// A model is the messages that a store is known to hold. Audits add to it.
//
// Its lists are in the order of the entries' serials. That is the order of appends within a queue
// and between audits, but nothing tells how the queues of one audit were interleaved.
type model struct {
	entries []*entry
	queues  map[queueName]*queueModel
	keys    map[topicKey][]*entry // by key and by lookup key
}

type queueModel struct {
	entries []*entry
	next    braid.Offset
	latest  map[string]*entry // by key
}

type topicKey struct{ topic, key string }

// An entry is what queries need to know of a message.
type entry struct {
	sighting
	serial    int
	id        braid.ID
	time      time.Time
	tag       string
	keys      []string // the key, if it has one, and the lookup keys
	tombstone bool
}

// A sighting is a record, reduced to what it takes to tell it from any other.
type sighting struct {
	queue  queueName
	offset braid.Offset
	digest uint64
}

func (s sighting) String() string {
	return fmt.Sprintf("%v offset %d (digest %016x)", s.queue, s.offset, s.digest)
}

var digestSeed = maphash.MakeSeed()

func sight(r *braid.Record) sighting {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	add := func(b []byte) {
		maphash.WriteComparable(&h, b == nil)
		maphash.WriteComparable(&h, maphash.Bytes(digestSeed, b))
	}
	add(r.Key)
	add(r.Body)
	for _, key := range r.LookupKeys {
		add(key)
	}
	for _, header := range r.Headers {
		maphash.WriteComparable(&h, header.Key)
		add(header.Value)
	}
	maphash.WriteComparable(&h, r.Tag)
	maphash.WriteComparable(&h, [...]int64{r.Time.Unix(), int64(r.Time.Nanosecond()), r.StoredAt.UnixNano()})
	return sighting{queueOf(r), r.Offset, h.Sum64()}
}

func newModel() *model {
	return &model{queues: map[queueName]*queueModel{}, keys: map[topicKey][]*entry{}}
}

// next returns the offset that follows all that is known of a queue.
func (m *model) next(name queueName) braid.Offset {
	if q := m.queues[name]; q != nil {
		return q.next
	}
	return 0
}

// add takes the next message of a queue.
func (m *model) add(r *braid.Record) {
	e := &entry{sighting: sight(r), serial: len(m.entries), id: r.ID(), time: r.Time, tag: r.Tag, tombstone: r.Body == nil}
	m.entries = append(m.entries, e)

	q := m.queues[e.queue]
	if q == nil {
		q = &queueModel{latest: map[string]*entry{}}
		m.queues[e.queue] = q
	}
	q.entries, q.next = append(q.entries, e), e.offset+1
	if r.Key != nil {
		e.keys = append(e.keys, string(r.Key))
		q.latest[string(r.Key)] = e
	}
	for _, key := range r.LookupKeys {
		e.keys = append(e.keys, string(key))
	}
	for _, key := range e.keys {
		k := topicKey{r.Topic, key}
		m.keys[k] = append(m.keys[k], e)
	}
}

// since returns the end of one of the model's lists, from a serial on.
func since(list []*entry, serial int) []*entry {
	i, _ := slices.BinarySearchFunc(list, serial, func(e *entry, serial int) int { return cmp.Compare(e.serial, serial) })
	return list[i:]
}

func where(list []*entry, keep func(*entry) bool) (kept []*entry) {
	for _, e := range list {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// seeker returns a function that finds the queue's first message at or after a time, or nil.
func (q *queueModel) seeker() func(time.Time) *entry {
	var peaks []*entry // each later than all before it; no other can be an answer
	for _, e := range q.entries {
		if len(peaks) == 0 || e.time.After(peaks[len(peaks)-1].time) {
			peaks = append(peaks, e)
		}
	}
	return func(t time.Time) *entry {
		i, _ := slices.BinarySearchFunc(peaks, t, func(e *entry, t time.Time) int { return e.time.Compare(t) })
		if i == len(peaks) {
			return nil
		}
		return peaks[i]
	}
}
