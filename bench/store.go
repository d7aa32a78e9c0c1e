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
}

// A contender is a kind of store.
type contender struct {
	name string
	open func(storeConfig) (store, error)
}

// contenders starts with Braid, which the others are compared with.
var contenders = []contender{
	{"Braid", openBraid},
	{"Pebble", openPebble},
}

// using runs fn on a store that it then closes.
func using[S store](s S, fn func(S) error) error {
	err := fn(s)
	return errors.Join(err, s.close())
}
