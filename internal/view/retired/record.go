// Package retired defines the records that stand in for deleted queues once their names have been erased,
// and the view that finds them.
//
// A deleted queue leaves a drop mark and a stub in the log, so that it never gives an offset twice, and
// both hold its name. An erasure retires the queue: it appends a digest of the name with the same offset,
// after which the cleaner removes the two. Ordinary cleaning retires queues too, by lists that keep their names.
// A retirement says only what the drop mark has said already,
// and that stays true when the queue is appended to again. So it changes no answer and no decision,
// needs no condition, and the name appears in no command either. docs/formats/views.md draws the bytes.
//
// Digests are keyed by the store's identity. An export carries them over with their key, so a store has a set of
// digests of its own, and another set for each key that it has imported.
package retired

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

const (
	digestBytes = 12
	keyBytes    = 16
	// entriesPerRecord keeps a record near 64 KiB.
	entriesPerRecord = 4096
)

var le = binary.LittleEndian

// A Digest stands for a name. With 96 bits, a store that has retired a billion queues takes a new one
// for one of those with a chance below 2^-66.
type Digest [digestBytes]byte

// A subject says what kind of name a digest stands for, and so what its entry's value means.
type subject byte

const (
	ofQueue subject = 'q' // the value is the offset at which the queue was deleted
	ofTopic subject = 't' // the value is the position of the last drop mark that has been retired there
)

// vanished is the name of the entry that stands for all of the topics that have lost their last queue.
const vanished = ""

// An entry gives a digest a value. Of several for one digest, the highest value counts.
type entry struct {
	digest Digest
	value  int64
}

// A Key makes one store's digests differ from those of any other.
type Key [keyBytes]byte

// A setID names a set of entries. The zero value is the store's own set. An imported set is asked only about queues,
// since its entries for topics hold positions in another log.
type setID struct {
	imported bool
	key      Key // of an imported set
}

var own setID

// appliesTo reports whether a set speaks for a queue. The offsets of an internal queue mean nothing in another store.
func (s setID) appliesTo(queue commitlog.QueueName) bool { return !s.imported || !queue.Internal() }

// compare puts the store's own set first.
func (s setID) compare(other setID) int { return bytes.Compare(s.recordKey(), other.recordKey()) }

// recordKey returns the Key field of the set's records.
func (s setID) recordKey() []byte {
	if !s.imported {
		return nil
	}
	return s.key[:]
}

// setOf returns the set that a retirement adds to.
func setOf(r *commitlog.Record) setID {
	if r.Kind != commitlog.KindRetire || len(r.Key) != keyBytes {
		return own
	}
	return setID{imported: true, key: Key(r.Key)}
}

// sets holds the values of entries, set by set.
type sets map[setID]map[Digest]int64

func (s sets) raise(id setID, e entry) {
	if s[id] == nil {
		s[id] = map[Digest]int64{}
	}
	s[id][e.digest] = max(s[id][e.digest], e.value)
}

// inOrder returns the store's own set, even if it is empty, and then the imported ones by their keys.
func inOrder(ids iter.Seq[setID]) []setID {
	all := slices.AppendSeq([]setID{own}, ids)
	slices.SortFunc(all, setID.compare)
	return slices.Compact(all)
}

// records returns the retirements that state all of the sets.
func (s sets) records() (records []commitlog.Record) {
	for _, id := range inOrder(maps.Keys(s)) {
		records = append(records, recordsOf(id, sorted(s[id]))...)
	}
	return records
}

// keyOf derives a key from the store's hash. That hash may collide, so a digest takes nothing else from it.
func keyOf(hash view.Hash) (k Key) {
	le.PutUint64(k[:], hash(1, nil))
	le.PutUint64(k[8:], hash(2, nil))
	return k
}

func (k Key) digest(s subject, name string) Digest {
	buf := append(make([]byte, 0, 128), k[:]...)
	buf = append(buf, byte(s))
	sum := sha256.Sum256(append(buf, name...))
	return Digest(sum[:digestBytes])
}

// A Queue is a deleted queue that is to be retired.
type Queue struct {
	Name      commitlog.QueueName
	Next      commitlog.Offset   // when it was deleted
	DroppedAt commitlog.Position // of the mark that deleted it, or zero if the queue is in use again
	Vanishes  bool               // its topic has no queue left, so the topic's name goes too
}

// Records returns the batch that retires some queues. It has one record even for none, since
// a retirement also lets the records of settings that have been reset go.
func (v *View) Records(queues []Queue) []commitlog.Record {
	values := map[Digest]int64{}
	raise := func(s subject, name string, value int64) {
		d := v.key.digest(s, name)
		values[d] = max(values[d], value)
	}
	for _, q := range queues {
		raise(ofQueue, string(q.Name), int64(q.Next))
		if q.Name.Internal() || q.DroppedAt == 0 {
			continue
		}
		raise(ofTopic, q.Name.Topic(), int64(q.DroppedAt))
		if q.Vanishes {
			raise(ofTopic, vanished, int64(q.DroppedAt))
		}
	}
	// In the order of their digests, the entries say nothing about the order of the names.
	return recordsOf(own, sorted(values))
}

func recordsOf(id setID, entries []entry) []commitlog.Record {
	record := commitlog.Record{Kind: commitlog.KindRetire, Queue: commitlog.JoinName("", ""), Key: id.recordKey()}
	if len(entries) == 0 {
		return []commitlog.Record{record}
	}
	var records []commitlog.Record
	for part := range slices.Chunk(entries, entriesPerRecord) {
		record.Body = nil
		for _, e := range part {
			record.Body = append(record.Body, e.digest[:]...)
			record.Body = binary.AppendUvarint(record.Body, uint64(e.value))
		}
		records = append(records, record)
	}
	return records
}

// entriesOf yields what a retirement or a drop list adds to the view. A drop list says nothing of topics, since it
// keeps no follower from learning of a deletion.
func (v *View) entriesOf(r *commitlog.Record) iter.Seq[entry] {
	if r.Kind == commitlog.KindRetire {
		return listed(r.Body)
	}
	return func(yield func(entry) bool) {
		for q := range Dropped(r) {
			if !yield(entry{v.key.digest(ofQueue, string(q.Name)), int64(q.Next)}) {
				return
			}
		}
	}
}

// listed yields the entries in a record's body. The body has passed its checksum, so only a forged one
// is malformed, and that is read as far as it makes sense.
func listed(body []byte) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for len(body) > digestBytes {
			value, width := binary.Uvarint(body[digestBytes:])
			if width <= 0 || value >= math.MaxInt64 {
				return
			}
			if !yield(entry{Digest(body[:digestBytes]), int64(value)}) {
				return
			}
			body = body[digestBytes+width:]
		}
	}
}
