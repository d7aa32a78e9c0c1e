package commitlog

import (
	"bytes"
	"slices"
	"strconv"
)

// A Kind says what a record means. The numbers are part of the format.
type Kind uint8

// The log writes witnesses and seals itself, and they are bare frames. All other kinds share one
// layout, the fields of Record, so a new kind needs no new codec.
const (
	// kindWitness only says how far the log was durable, where no later batch says it. Only format 1 wrote these.
	kindWitness Kind = 1
	// kindSeal ends a segment.
	kindSeal Kind = 2
	// KindMessage is a message in a queue.
	KindMessage Kind = 3
	// KindSettings changes settings: Queue names the topic, and Headers hold the values.
	KindSettings Kind = 4
	// KindStub says that Offset is the queue's next, when the message that would show it is dead.
	KindStub Kind = 5
	// KindDead marks as dead the queue's offsets that Body lists.
	KindDead Kind = 6
	// KindTrim marks as dead the queue's offsets below Offset, and makes that its start.
	KindTrim Kind = 7
	// KindDrop is a KindTrim to the queue's end that also takes the queue off the list.
	KindDrop Kind = 8
	// KindCompacted says that the queue is compacted up to Offset. Body lists the tombstones that
	// were kept, whose time to stay starts now.
	KindCompacted Kind = 9
	// KindRestamp says that the queue's messages below Offset were stored no later than now, for
	// those whose own stored time lies in the future.
	KindRestamp Kind = 10
	// KindErase says that an erasure has begun.
	KindErase Kind = 11
	// KindErased says that the one that began at the position in Offset has finished, and so all before it.
	KindErased Kind = 12

	// These are numbered in the store's internal queues, and die by marks as messages do.

	// KindCursor moves or deletes a group's cursor.
	KindCursor Kind = 13
	// KindReceipt remembers what an append with a dedupe key returned.
	KindReceipt Kind = 14
	// KindScheduled is a message that waits for its time.
	KindScheduled Kind = 15
	// KindBegin opens a transaction.
	KindBegin Kind = 16
	// KindPrepared is a message, or a move of a cursor, that waits for its transaction to commit.
	KindPrepared Kind = 17
	// KindCommit is the receipt of a transaction that has committed.
	KindCommit Kind = 18
	// KindAbort is the receipt of one that has not.
	KindAbort Kind = 19
	// KindEpoch starts the term of a cluster's leader. Offset is the term, and Body the leader's name.
	KindEpoch Kind = 20

	// KindTimeline starts a stretch of history with an identity of its own. Offset is its number.
	KindTimeline Kind = 21
	// KindRetire is a mark about the whole store. Body lists digests of the names of deleted queues, each
	// with the offset that its KindDrop and its KindStub gave, so that an erasure can remove those two. It replaces the
	// drop lists up to the position in Offset. If it has a Key, the digests are imported, and were made with that key.
	KindRetire Kind = 22
	// KindDropList is a KindRetire that keeps the names, and so may be written without an erasure.
	KindDropList Kind = 23
	// KindDeadKey says that the key whose digest starts Key has no live message at the positions that Body lists.
	KindDeadKey Kind = 24
)

var kindNames = [...]string{
	kindWitness:   "witness",
	kindSeal:      "seal",
	KindMessage:   "message",
	KindSettings:  "settings",
	KindStub:      "stub",
	KindDead:      "dead",
	KindTrim:      "trim",
	KindDrop:      "drop",
	KindCompacted: "compacted",
	KindRestamp:   "restamp",
	KindErase:     "erase",
	KindErased:    "erased",
	KindCursor:    "cursor",
	KindReceipt:   "receipt",
	KindScheduled: "scheduled",
	KindBegin:     "begin",
	KindPrepared:  "prepared",
	KindCommit:    "commit",
	KindAbort:     "abort",
	KindEpoch:     "epoch",
	KindTimeline:  "timeline",
	KindRetire:    "retire",
	KindDropList:  "droplist",
	KindDeadKey:   "deadkey",
}

// Queued reports whether a record of the kind takes an offset in a queue.
func (k Kind) Queued() bool { return k == KindMessage || k >= KindCursor && k <= KindEpoch }

// Retires reports whether a record of the kind stands in for the drop marks and stubs of deleted queues.
func (k Kind) Retires() bool { return k == KindRetire || k == KindDropList }

func (k Kind) known() bool { return k > 0 && int(k) < len(kindNames) }

// FrameOnly reports whether the kind is one that the log writes for itself, and that says nothing else.
func (k Kind) FrameOnly() bool { return k == kindWitness || k == kindSeal }

func (k Kind) String() string {
	if !k.known() {
		return "kind " + strconv.Itoa(int(k))
	}
	return kindNames[k]
}

// A Header is a name and a value that travel with a message.
type Header struct {
	Key   string // UTF-8; may repeat within a message
	Value []byte // nil is a null value, which is not an empty one
}

// A Location is where a record lies in the log.
type Location struct {
	Position Position
	Size     uint32 // in bytes, the frame included
}

// End returns the position just past the record.
func (l Location) End() Position { return l.Position + Position(l.Size) }

// A Record is one entry of the log. The byte slices of a decoded Record point into the bytes that
// it was decoded from; its strings do not.
type Record struct {
	Location   // set by Append
	Kind       Kind
	OwnTime    bool
	Compressed bool // the Body is a Zstandard frame
	// KeyIsDedupeKey says that the message was appended with its Key as its dedupe key.
	KeyIsDedupeKey bool
	StoredAt       Stamp
	Expires        Stamp // when a message expires, or zero

	Queue      QueueName
	Offset     Offset
	Time       Time   // equals StoredAt unless OwnTime is set
	Key        []byte // nil if absent
	LookupKeys [][]byte
	Tag        string
	Headers    []Header
	Envelope   []byte // the store's own additions, such as where and when a pending record is to go
	Body       []byte // nil for a tombstone
}

// HasExpired reports whether the record has an expiry time, and a clock has reached it.
func (r *Record) HasExpired(now Stamp) bool { return r.Expires != 0 && r.Expires <= now }

// HasKey reports whether a key is the record's own. A record without a key has not even the empty one.
func (r *Record) HasKey(key []byte) bool { return r.Key != nil && bytes.Equal(r.Key, key) }

// HasLookupKey reports whether a key is among the record's lookup keys.
func (r *Record) HasLookupKey(key []byte) bool {
	return slices.ContainsFunc(r.LookupKeys, func(own []byte) bool { return bytes.Equal(own, key) })
}

// Clone returns a copy that shares no bytes with r.
func (r *Record) Clone() Record {
	c := *r
	c.Key = bytes.Clone(r.Key)
	c.Envelope = bytes.Clone(r.Envelope)
	c.Body = bytes.Clone(r.Body)
	c.LookupKeys = slices.Clone(r.LookupKeys)
	c.Headers = slices.Clone(r.Headers)
	for i, key := range c.LookupKeys {
		c.LookupKeys[i] = bytes.Clone(key)
	}
	for i, h := range c.Headers {
		c.Headers[i].Value = bytes.Clone(h.Value)
	}
	return c
}

// keptListItems is the longest list whose memory Release keeps.
const keptListItems = 16

// Release lets go of the bytes that a decoded record points into. It keeps the record's strings and the room of short
// lists, so that decoding the like again allocates nothing.
func (r *Record) Release() {
	keys, headers := r.LookupKeys[:cap(r.LookupKeys)], r.Headers[:cap(r.Headers)]
	*r = Record{Queue: r.Queue, Tag: r.Tag}
	if len(keys)+len(headers) > keptListItems {
		return
	}
	clear(keys)
	for i := range headers {
		headers[i].Value = nil
	}
	r.LookupKeys = keys[:0]
	r.Headers = headers[:0]
}

// Bits of a frame's fields byte: the optional parts that follow the offset, in this order, but
// with the body last.
const (
	hasTime = 1 << iota
	hasKey
	hasLookupKeys
	hasTag
	hasHeaders
	hasBody
	hasEnvelope
	isCompressed
)

func (r *Record) fields() (bits byte) {
	if r.OwnTime {
		bits |= hasTime
	}
	if r.Key != nil {
		bits |= hasKey
	}
	if len(r.LookupKeys) > 0 {
		bits |= hasLookupKeys
	}
	if r.Tag != "" {
		bits |= hasTag
	}
	if len(r.Headers) > 0 {
		bits |= hasHeaders
	}
	if r.Body != nil {
		bits |= hasBody
	}
	if r.Compressed {
		bits |= isCompressed
	}
	if len(r.Envelope) > 0 {
		bits |= hasEnvelope
	}
	return bits
}
