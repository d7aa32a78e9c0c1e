// Package refmodel is the reference model of a store, for tests that drive one through the public API: the crash
// test, the soak test and the cleaner's integration tests.
//
// A [Queue] lists the messages that a queue holds, and applies deletions and compaction to that list in the
// plainest way. Its Check methods compare an answer with it. A test that cannot know whether a message is still
// there, because the cleaner or a writer runs beside it, says so with a [Presence]. A [Verifier] puts every kind
// of query to a store whose contents are known exactly.
//
// The model shares no code with the store, so that one fault cannot hide in both. It does not import testing,
// because the crash test ships in the store command. Nothing in it is safe for concurrent use with a change.
package refmodel

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

// A QueueName names a queue in a topic.
type QueueName struct{ Topic, Queue string }

// QueueOf returns the name of a record's queue.
func QueueOf(r *braid.Record) QueueName { return QueueName{r.Topic, r.Queue} }

func (n QueueName) String() string { return n.Topic + "/" + n.Queue }

// In returns a store's handle of the queue.
func (n QueueName) In(s *braid.Store) *braid.Queue { return s.Queue(n.Topic, n.Queue) }

// A Fingerprint is a record, reduced to what it takes to distinguish it from any other.
type Fingerprint struct {
	Queue  QueueName
	Offset braid.Offset
	Digest uint64
}

func (f Fingerprint) String() string {
	return fmt.Sprintf("%v offset %d (digest %016x)", f.Queue, f.Offset, f.Digest)
}

var digestSeed = maphash.MakeSeed()

// FingerprintOf digests every field of a record, and distinguishes nil from empty. Its digests can be compared
// only within one process.
func FingerprintOf(r *braid.Record) Fingerprint {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	addBytes := func(b []byte) {
		maphash.WriteComparable(&h, b == nil)
		maphash.WriteComparable(&h, maphash.Bytes(digestSeed, b))
	}
	addBytes(r.Key)
	addBytes(r.Body)
	maphash.WriteComparable(&h, r.LookupKeys == nil)
	for _, key := range r.LookupKeys {
		addBytes(key)
	}
	maphash.WriteComparable(&h, r.Headers == nil)
	for _, header := range r.Headers {
		maphash.WriteComparable(&h, header.Key)
		addBytes(header.Value)
	}
	maphash.WriteComparable(&h, r.Tag)
	// Times are compared with ==, so their zones count too.
	maphash.WriteComparable(&h, [...]time.Time{r.Time, r.StoredAt})
	return Fingerprint{QueueOf(r), r.Offset, h.Sum64()}
}

// An Entry is what the model keeps of a message: enough to answer any query, but not the body.
type Entry struct {
	Fingerprint
	Serial     int // its place in the order in which the test added messages
	ID         braid.ID
	Time       time.Time
	Tag        string
	Key        string
	HasKey     bool // an empty key is a key, and a nil one is not
	LookupKeys []string
	Tombstone  bool
}

// NewEntry describes a message that has the given fingerprint. It leaves Serial and ID to the caller.
func NewEntry(f Fingerprint, m *braid.Message) Entry {
	e := Entry{
		Fingerprint: f, Time: m.Time, Tag: m.Tag, Key: string(m.Key), HasKey: m.Key != nil, Tombstone: m.Body == nil,
	}
	for _, key := range m.LookupKeys {
		e.LookupKeys = append(e.LookupKeys, string(key))
	}
	return e
}

// Carries reports whether a lookup of key finds the message, by its key or by one of its lookup keys.
func (e *Entry) Carries(key string) bool { return e.keyIs(key) || slices.Contains(e.LookupKeys, key) }

func (e *Entry) keyIs(key string) bool { return e.HasKey && e.Key == key }

// keys returns each key by which a lookup finds the message, once.
func (e *Entry) keys() []string {
	keys := slices.Clone(e.LookupKeys)
	if e.HasKey {
		keys = append(keys, e.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (e *Entry) entry() *Entry { return e }

// A Message is an *Entry, or a pointer to a struct that embeds Entry and adds what a test knows besides.
type Message interface{ entry() *Entry }
