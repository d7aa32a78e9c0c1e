package main

import "errors"

// topic holds all of the benchmark's queues.
const topic = "bench"

// A message goes into a store, which must not keep or change its bytes.
type message struct {
	queue     int // an index into storeConfig.queues
	unixNanos int64
	key, body []byte
}

// A record comes out of a store.
type record struct {
	offset    int64
	unixNanos int64
	key, body []byte
}

// A store keeps queues of messages, and finds them by offset, by key and by time. Appends go only
// to a store that was opened empty. Calls of append may overlap each other; no other calls may.
type store interface {
	// append stores a message at the end of its queue and returns its offset. They count from 0.
	append(m message) (offset int64, err error)
	// appendBatch stores the messages atomically, and puts the offset of each into offsets.
	appendBatch(batch []message, offsets []int64) error
	// sync makes every append survive a power cut.
	sync() error
	// settle does whatever leaves the store at its smallest and its fastest to read. It is never timed.
	settle() error

	// read visits a whole queue in order. The records are the caller's.
	read(queue int, visit func(record)) error
	// scan is read, but a record's bytes are only lent for the visit.
	scan(queue int, visit func(record)) error
	// newest fills page with the queue's last records, oldest first, and returns the part filled.
	// The records are the caller's.
	newest(queue int, page []record) ([]record, error)
	// lookup returns the last record appended with a key, in any queue. It is the caller's.
	lookup(key []byte) (r record, found bool, err error)
	// seek returns the lowest offset in a queue whose time is the given one or later.
	seek(queue int, unixNanos int64) (offset int64, found bool, err error)

	close() error
}

// durability says when an append returns.
type durability int

const (
	async   durability = iota // without waiting for the disk
	durable                   // once the message survives a power cut
)

type storeConfig struct {
	dir        string
	queues     []string
	durability durability

	// The rest says what is coming, so that a peer can be set up for it.
	shape      shape
	concurrent bool // appends overlap
	batched    bool // appends come in batches
	onlyReads  bool // the store was closed cleanly, and gets no appends
}

// errNoKeyIndex is the answer to a lookup in a store that keeps no such index.
var errNoKeyIndex = errors.New("no index by key")

// A contender is a kind of store.
type contender struct {
	name string
	open func(storeConfig) (store, error)
	// bound marks a bare loop, which is no store and so no peer.
	bound bool
	// loadBatch, if set, is the length of batch that fills the store soonest when that is not timed.
	loadBatch int
	// cannot, if set, gives the reason for sitting a row out, or "".
	cannot func(workload) string
}

const (
	braidName    = "Braid"
	pebbleName   = "Pebble"
	boltName     = "bbolt"
	bareSyncName = "bare-sync"
)

// contenders starts with Braid, which the others are compared with.
var contenders = []contender{
	{name: braidName, open: openBraid},
	{name: pebbleName, open: openPebble},
	{name: boltName, open: openBolt, loadBatch: 20_000},
	{name: "Badger", open: openBadger, loadBatch: 2000},
	{name: "SQLite", open: openSQLite, loadBatch: 100_000},
	{name: "NATS", open: openNATS, cannot: natsCannot},
	{name: "bare-copy", open: openBareCopy, bound: true, cannot: onlyAppends(async)},
	{name: bareSyncName, open: openBareSync, bound: true, cannot: onlyAppends(durable)},
}

// using runs fn on a store that it then closes.
func using[S store](s S, fn func(S) error) error {
	err := fn(s)
	return errors.Join(err, s.close())
}
