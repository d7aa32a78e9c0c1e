// Package harness gives every store the same work and checks every answer. It has the interface that a store
// implements, the seeded dataset, and the rows of the comparison.
//
// A figure counts only if the store's answers were right: each row checks them against a [Ledger] of the offsets
// that the store gave out. Data and questions are made before the clock starts, and only one store is open at a time.
//
// The dataset's times are whole milliseconds, evenly spaced. That favours Braid, whose seeks interpolate and whose
// records take two bytes more for a time with nanoseconds.
package harness

import "errors"

// Topic holds all of the benchmark's queues.
const Topic = "bench"

// A Message goes into a store, which must not keep or change its bytes.
type Message struct {
	Queue     int // an index into StoreConfig.Queues
	UnixNanos int64
	Key, Body []byte
}

// A Record comes out of a store.
type Record struct {
	Offset    int64
	UnixNanos int64
	Key, Body []byte
}

// A Store keeps queues of messages, and finds them by offset, by key and by time. Appends go only
// to a store that was opened empty. Calls of Append may overlap each other; no other calls may.
type Store interface {
	// Append stores a message at the end of its queue and returns its offset. They count from 0.
	Append(m Message) (offset int64, err error)
	// AppendBatch stores the messages atomically, and puts the offset of each into offsets.
	AppendBatch(batch []Message, offsets []int64) error
	// Sync makes every append survive a power cut.
	Sync() error
	// Compact does whatever leaves the store at its smallest and its fastest to read. It is never timed.
	Compact() error
	// Owed returns how many bytes the store's background work has yet to go through.
	Owed() (int64, error)

	// Read visits a whole queue in order. The records are the caller's.
	Read(queue int, visit func(Record)) error
	// Scan visits a whole queue in order, like Read, but a record's bytes are only lent for the visit.
	Scan(queue int, visit func(Record)) error
	// Newest fills page with the queue's last records, oldest first, and returns the part filled.
	// The records last until its next call, so a store may use their memory again.
	Newest(queue int, page []Record) ([]Record, error)
	// Lookup returns the last record appended with a key, in any queue. It is the caller's.
	Lookup(key []byte) (r Record, found bool, err error)
	// Seek returns the lowest offset in a queue whose time is the given one or later.
	Seek(queue int, unixNanos int64) (offset int64, found bool, err error)

	Close() error
}

// Durability says when an append returns.
type Durability int

// The durabilities of an append.
const (
	Async   Durability = iota // without waiting for the disk
	Durable                   // once the message survives a power cut
)

// A StoreConfig says where and how to open a store.
type StoreConfig struct {
	Dir        string
	Queues     []string
	Durability Durability

	// The rest says what is coming, so that a peer can be set up for it.
	Shape      Shape
	Concurrent bool // appends overlap
	Batched    bool // appends come in batches
	StaysFresh bool // the store is to be read as it was written, until Compact
	OnlyReads  bool // the store was closed cleanly, and gets no appends
}

// ErrNoKeyIndex is the answer to a lookup in a store that keeps no such index.
var ErrNoKeyIndex = errors.New("no index by key")

// A Contender is a kind of store.
type Contender struct {
	Name string
	Open func(StoreConfig) (Store, error)
	// Bound marks a bare loop, which is no store and so no peer.
	Bound bool
	// Variant marks a peer with one change, which is meant only for the rows that Cannot leaves it.
	Variant bool
	// LoadBatch, if set, is the length of batch that fills the store soonest when that is not timed.
	LoadBatch int
	// Cannot, if set, gives the reason for sitting a row out, or "".
	Cannot func(Workload) string
}

// Using runs fn on a store that it then closes.
func Using[S Store](s S, fn func(S) error) error {
	err := fn(s)
	return errors.Join(err, s.Close())
}
