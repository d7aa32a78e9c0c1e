// Package chat is the benchmark of a chat server's work: skewed conversations of real text, read beside durable writes.
//
// A turn has three parts, each in a process of its own. The first loads the history. The second offers calls at fixed
// rates, times each from when it was due, and is then killed. The third times the recovery. A row that measures the
// disk has only the first.
//
//	arrivals.go   who writes when
//	content.go    what each message holds, with its text from text.go
//	history.go    the messages before the first call, which load.go gives to a store
//	calls.go      the calls of the mix, each checked against ledger.go
//	offer.go      one run of calls at a rate, timed into histogram.go
//	search.go     the runs that find the highest rate
//	turn.go       the processes of a turn
//
// # Method
//
// Each conversation has two members, and is chosen by a weight that falls with its rank. A message has a random key of
// 16 bytes, which is also its dedupe key, its sender as its tag, and the conversation's next line of text. The history
// is loaded in async batches and is not compacted, but each store finishes the background work that it starts by
// itself. The peers get the history sorted by conversation, so that they load sooner.
//
// Calls fall due at random times, whether or not the store keeps up. A latency includes up to 1 ms of the timer's
// lateness. It also includes the wait for an earlier write to the same conversation, since the benchmark orders those
// writes so as to know the one right answer.
//
// The stores run one after another, so a machine whose speed drifts does not treat them alike. The benchmark shares the
// processors and the memory limit with the store. A faster store takes more sends in its turn, and so ends larger.
//
// # Invariants
//
//   - A message's content follows from its conversation and its offset, so every answer is checked, and the ledger
//     takes no memory for each message. That matters, since it shares the store's memory limit.
//   - Every store is offered the same history, and rates from the same list.
package chat

import (
	"context"
	"iter"
	"math"
	"time"
)

// An Offset is a message's number in its conversation. Offsets count from 0, and none is given twice.
type Offset int64

// End lies past every message.
const End Offset = math.MaxInt64

// PageLength is how many messages a full page has.
const PageLength = 20

// A Message is what a user sends. A store must not keep or change its bytes.
type Message struct {
	Conversation string
	Key          []byte
	Sender       string
	Body         []byte
	UnixNanos    int64
}

// A Record is a message that a store has returned. Its bytes are the caller's, unless they are part of a Page.
type Record struct {
	Message
	Offset Offset
}

// A Page is one client's room for pages. The records in it last until it is used again.
type Page struct {
	Records [PageLength]Record
	// Buffer is whatever a store keeps the records' bytes in, so that it need not allocate them. It is nil at first.
	Buffer any
}

// A Cursor says how far a user has read a conversation.
type Cursor struct {
	User, Conversation string
	Next               Offset
}

// A Store is a chat server's only storage. It is safe for concurrent use. Each write returns once it survives a power
// cut, and each query sees every write that has returned.
type Store interface {
	// Send appends a message, unless its conversation has one with its key. It then returns that one's offset.
	Send(Message) (offset Offset, duplicate bool, err error)
	// Edit appends a message that is a new version of the one with its key.
	Edit(Message) (Offset, error)
	// Delete removes a message that has one version.
	Delete(conversation string, offset Offset) error
	// MarkRead sets a cursor.
	MarkRead(Cursor) error
	// Load is a Send of each message and a MarkRead of each cursor, in a store that was opened with Config.Loading.
	// The writes have to be durable only once the store is closed.
	Load([]Message, []Cursor) error

	// Page fills page with the last messages before an offset, oldest first, and returns the part that it has filled.
	Page(conversation string, before Offset, page *Page) ([]Record, error)
	// Inbox visits each conversation in which a user has a cursor. The count of unread messages may include deleted
	// ones.
	Inbox(user string, visit func(conversation string, unread int64)) error
	// Lookup returns the last version of the message with a key.
	Lookup(conversation string, key []byte) (r Record, found bool, err error)
	// Seek returns the lowest offset whose time is the given one or later.
	Seek(conversation string, unixNanos int64) (offset Offset, found bool, err error)
	// Follow yields each message that is appended after it has returned, until the context ends. It is called once.
	Follow(context.Context) (iter.Seq2[Record, error], error)

	// Owed returns how many bytes the store's background work has yet to go through.
	Owed() (int64, error)
	// Settle returns once the background work that a load has left is done, as it would be in a store whose history had
	// taken hours. It does nothing that the store would not do by itself.
	Settle(quietPeriod time.Duration) error
	// Compact leaves a loaded store at its smallest.
	Compact() error
	// FreeBytes returns how much of a loaded store's files is free for later writes, and stays when it is closed.
	FreeBytes() (int64, error)
	Close() error
}

// A Config says where and how to open a store.
type Config struct {
	Dir string
	// Loading says that the store is new, and gets its writes through Load, from one goroutine.
	Loading bool
	// MemoryBytes is what the process may use, the page cache included. Zero is no limit.
	MemoryBytes int64
}

// A Contender is a kind of store.
type Contender struct {
	Name string
	Open func(Config) (Store, error)
	// LoadBatch is the length of batch that loads the store soonest.
	LoadBatch int
	// LoadRun, if set, is how many consecutive messages of the history are sorted by conversation before they are
	// loaded. It is for a store that sorts them anyway, and is far slower if it gets them in the order of their arrival.
	LoadRun int
}
