package commitlog

import (
	"time"

	"github.com/braidlog/braid/internal/base/symbols"
)

// A blockCursor stands on a record of a block that has passed its checksum. It moves forward, and starts the block
// again to go back. Once it has met bytes that make no sense, it finds nothing more and malformed is set.
type blockCursor struct {
	block     []byte // with numberSlack
	base      Position
	malformed bool

	nextRun int // the place in block
	queue   []byte
	run     []byte
	next    int // the place in run

	onRecord bool
	runState
	flags byte
	time  Time
	tags  [2][]byte
	rest  []byte // of the record, from its key on
}

// start puts the cursor before a block's first record.
func (c *blockCursor) start(block []byte, base Position) {
	c.block = block
	c.base = base
	c.malformed = false
	c.rewind()
}

func (c *blockCursor) rewind() {
	c.nextRun = blockHeaderBytes
	c.queue = c.queue[:0]
	c.run = nil
	c.next = 0
	c.onRecord = false
}

// enterRun puts the cursor before the first record of the next run, and reports whether there is one.
func (c *blockCursor) enterRun() bool {
	if c.nextRun >= len(c.block) {
		return false
	}
	shared, at := numberAt(c.block, c.nextRun)
	suffix, at := stringAt(c.block, at)
	c.run, c.nextRun = stringAt(c.block, at)
	c.next = 0
	c.onRecord = false
	if c.nextRun > len(c.block) || shared > uint64(len(c.queue)) {
		return c.fail()
	}
	c.queue = append(c.queue[:shared], suffix...)
	c.runState = startOfRun(c.base, Stamp(le.Uint64(c.block[blockHeaderBytes-8:])))
	c.tags = [2][]byte{}
	return true
}

func (c *blockCursor) fail() bool {
	c.malformed = true
	c.nextRun = len(c.block)
	c.run = nil
	c.onRecord = false
	return false
}

// step moves to the block's next record, and reports whether there is one.
func (c *blockCursor) step() bool {
	for c.next >= len(c.run) {
		if !c.enterRun() {
			return false
		}
	}
	distance, at := numberAt(c.run, c.next)
	return c.enterRecord(c.position+Position(distance), at)
}

// stepTo moves to the run's next record if that is at p, and reports whether it is.
func (c *blockCursor) stepTo(p Position) bool {
	distance, at := numberAt(c.run, c.next)
	return c.onRecord && distance == uint64(p-c.position) && at != overran && c.enterRecord(p, at)
}

// advanceTo moves forward within the run to the record at p, and reports whether there is one.
func (c *blockCursor) advanceTo(p Position) bool {
	for c.position < p && c.next < len(c.run) {
		distance, at := numberAt(c.run, c.next)
		if distance > uint64(p-c.position) || !c.enterRecord(c.position+Position(distance), at) {
			return false
		}
	}
	return c.onRecord && c.position == p
}

// seek moves to the record at p, and reports whether the block has it. Given a queue, it looks in no other.
func (c *blockCursor) seek(p Position, queue QueueName) bool {
	if c.onRecord && c.advanceTo(p) {
		return true
	}
	c.rewind()
	for c.enterRun() {
		mayHold := string(c.queue) == string(queue) || queue == "" && c.runHolds(p)
		if mayHold && c.advanceTo(p) {
			return true
		}
	}
	return false
}

// runHolds reports whether the run has a record at p. It reads only positions and sizes.
func (c *blockCursor) runHolds(p Position) bool {
	position := c.base
	for at := 0; at < len(c.run) && position < p; {
		var distance uint64
		distance, at = numberAt(c.run, at)
		position += Position(distance)
		_, at = stringAt(c.run, at)
	}
	return position == p
}

// enterRecord decodes the numbers and the tag of the record whose size stands at a place in the run.
func (c *blockCursor) enterRecord(p Position, at int) bool {
	b, next := stringAt(c.run, at)
	if len(b) == 0 || p <= c.position || p >= positionLimit {
		return c.fail()
	}
	c.next = next
	c.position = p
	c.flags = b[0]
	at = 1
	if c.flags&newShape != 0 {
		at = c.readShape(b)
	}
	c.offset++
	var difference int64
	if c.flags&offsetJump != 0 {
		difference, at = signedAt(b, at)
		c.offset += Offset(difference)
	}
	difference, at = signedAt(b, at)
	c.storedAt += Stamp(difference)
	if c.fields&hasTime != 0 {
		at = c.readTime(b, at)
	}
	if c.flags&tagMask != lastTag {
		at = c.readTag(b, at)
	}
	if at > len(b) || c.keyBytes > len(b)-at || c.kind == 0 || uint64(c.offset) >= uint64(EndOffset) {
		return c.fail()
	}
	c.rest = b[at:len(b):len(b)]
	c.onRecord = true
	return true
}

func (c *blockCursor) readShape(b []byte) int {
	keyBytes, at := numberAt(b, 3)
	if at > len(b) || keyBytes > maxRecordBytes {
		return overran
	}
	c.shape = shape{kind: b[1], fields: b[2], keyBytes: int(keyBytes)}
	if kind := kindOf(c.kind); !kind.known() || kind.FrameOnly() {
		return overran
	}
	return at
}

func (c *blockCursor) readTime(b []byte, at int) int {
	if c.flags&timeMask == wholeTime {
		c.time, at = frame(b).time(at)
		return at
	}
	const milli = int64(time.Millisecond)
	nanos, at := signedAt(b, at)
	if c.flags&timeMask == milliFromGuess {
		nanos = (c.guessTime()/milli + nanos) * milli
	} else {
		nanos += c.guessTime()
	}
	c.skew = nanos - int64(c.storedAt)
	c.time = Stamp(nanos).Time()
	return at
}

func (c *blockCursor) readTag(b []byte, at int) int {
	tag := c.tags[1]
	switch c.flags & tagMask {
	case newTag:
		tag, at = stringAt(b, at)
	case earlierTag:
		var place uint64
		place, at = numberAt(b, at)
		tag, _ = stringAt(c.run, int(min(place, overran)))
	}
	if len(tag) == 0 {
		return overran
	}
	c.tags = [2][]byte{tag, c.tags[0]}
	return at
}

// isCoded reports whether the record's body needs the file's symbols.
func (c *blockCursor) isCoded() bool { return c.flags&codedBody != 0 }

// A recordDecoder makes records of what cursors stand on. It lends them the bytes of a decoded body.
type recordDecoder struct {
	body []byte
	tags interner
}

// decode fills r, but for its Size. It needs symbols if the cursor says that the body is coded.
func (d *recordDecoder) decode(c *blockCursor, table *symbols.Table, r *Record) (err error) {
	r.Position = c.position
	r.Kind = kindOf(c.kind)
	r.KeyIsDedupeKey = c.kind&keyIsDedupeKey != 0
	r.OwnTime = c.fields&hasTime != 0
	r.Compressed = c.fields&isCompressed != 0
	r.StoredAt = c.storedAt
	r.Offset = c.offset
	setString(&r.Queue, c.queue)
	r.Time = c.time
	if !r.OwnTime {
		r.Time = c.storedAt.Time()
	}
	r.Key = nil
	if c.fields&hasKey != 0 {
		r.Key = c.rest[:c.keyBytes:c.keyBytes]
	}

	at := c.keyBytes
	if c.fields&listFields != 0 || len(r.LookupKeys)|len(r.Headers)|cap(r.Envelope) != 0 {
		at = r.decodeRare(c.rest, at, c.fields&listFields, naming{})
	}
	r.Expires = 0
	if c.kind&hasExpiry != 0 {
		r.Expires, at = frame(c.rest).expiry(at)
	}
	if c.fields&hasTag == 0 {
		r.Tag = ""
	} else if r.Tag != string(c.tags[0]) {
		r.Tag = d.tags.intern(c.tags[0])
	}

	r.Body = nil
	switch {
	case at > len(c.rest), c.fields&hasBody == 0 && (at < len(c.rest) || r.Compressed):
		return errMalformed
	case c.fields&hasBody == 0:
	case !c.isCoded():
		r.Body = c.rest[at:]
	case table == nil || len(c.rest)-at > maxCodedBytes:
		return errMalformed
	default:
		d.body, err = table.Decode(d.body[:0], c.rest[at:])
		r.Body = d.body[:len(d.body):len(d.body)]
	}
	return err
}

// listFields are the fields that a block stores as a frame does.
const listFields = hasLookupKeys | hasHeaders | hasEnvelope
