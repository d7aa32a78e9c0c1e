package commitlog

import (
	"slices"

	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/symbols"
)

const (
	// openBlocks is how many blocks a reader keeps its place in. Reading in the order of the log goes round the blocks
	// of the queues that were active at the time.
	openBlocks = 32
	// scanAhead is how many records a scan asks the disk and the memory for at a time.
	scanAhead = 64
	// prefetchBlockBytes bounds what is asked for ahead of a reading of one queue.
	prefetchBlockBytes = 256 << 10
	// keptReadBytes is the largest buffer that a reader keeps for its next use.
	keptReadBytes = 16 << 10
)

// A sortedReader is a Reader's state within one sorted segment. What it has checked, it trusts until it leaves that.
type sortedReader struct {
	log    *Log
	listed []*segment
	pinned []*handle // parallel to listed, and nil until a part is needed

	keys    keyCache
	located locatedBlock // by the last search of the fences
	order   orderCursor
	fences  []byte

	ids     [openBlocks]blockID // of the first so many blocks that are in use
	blocks  [openBlocks]openBlock
	opened  int // in all
	current *openBlock
	decoder recordDecoder

	scan
}

type blockID struct {
	part   *part
	number int64
}

type locatedBlock struct {
	part *part
	blockSpan
}

// An openBlock is a block that has been checked, and a place in it.
type openBlock struct {
	blockCursor
	part       *part
	fileOffset int64
	buf        []byte
}

func (b *openBlock) damage(reason string) error { return b.part.damage(b.fileOffset, reason) }

// A scan is a reading of all parts in the order of the log.
type scan struct {
	cursors  []orderCursor
	upcoming []upcomingRecord
	taken    int // of upcoming
}

type upcomingRecord struct {
	position Position
	block    blockID
}

func (r *sortedReader) enter(l *Log, listed []*segment) {
	r.log = l
	r.listed = listed
	r.pinned = append(r.pinned[:0], make([]*handle, len(listed))...)
}

// leave unpins the parts, and lets go of all that points into them.
func (r *sortedReader) leave() {
	for _, h := range r.pinned {
		if h != nil {
			r.log.segments.unpin(h)
		}
	}
	clear(r.pinned)
	for i := range min(r.opened, openBlocks) {
		b := &r.blocks[i]
		*b = openBlock{blockCursor: blockCursor{queue: b.queue}, buf: b.buf}
		if cap(b.buf) > keptReadBytes {
			b.buf = nil
		}
		r.ids[i] = blockID{}
	}
	clear(r.cursors)
	clear(r.upcoming[:cap(r.upcoming)])
	r.cursors = r.cursors[:0]
	r.order = orderCursor{buf: r.order.buf}
	r.listed = nil
	r.located.part = nil
	r.opened = 0
	r.current = nil
}

func (r *sortedReader) forgetLog() {
	r.log = nil
	r.keys = keyCache{}
}

// part pins a part by its index in the listing.
func (r *sortedReader) part(i int) (*part, error) {
	if r.pinned[i] == nil {
		h, err := r.log.segments.pin(r.listed[i])
		if err != nil {
			return nil, err
		}
		h.resident.Expire()
		r.pinned[i] = h
	}
	return r.pinned[i].part, nil
}

// read finds a record, first where its queue or the top of its key suggests, and then by the order of each part.
func (r *sortedReader) read(at Location, queue QueueName, hintedKey sortKey, into *Record) error {
	p := at.Position
	found := r.current != nil && r.current.onRecord && r.current.advanceTo(p)
	if !found && queue != "" { // A failure on this way is met again on the next, if it matters.
		found = r.seekInQueue(queue, p)
	}
	if !found && hintedKey != 0 {
		found = r.seekByHint(hintedKey, p)
	}
	if !found {
		if err := r.seekByOrder(p, hintedKey); err != nil {
			return err
		}
	}
	return r.decode(into, at.Size)
}

// readNext reports whether a record is the next of the current run, as most of a queue's are, and has been read.
func (r *sortedReader) readNext(at Location, into *Record) bool {
	b := r.current
	return b != nil && b.stepTo(at.Position) && r.decode(into, at.Size) == nil
}

// decode fills a record from the current block. Its size is zero if the caller does not know it.
func (r *sortedReader) decode(into *Record, size uint32) (err error) {
	b := r.current
	var table *symbols.Table
	if b.isCoded() {
		if table, err = b.part.symbols(); err != nil {
			return err
		}
	}
	if err := r.decoder.decode(&b.blockCursor, table, into); err != nil {
		return b.damage(atPosition(err.Error(), b.position))
	}
	into.Size = size
	if size == 0 {
		into.Size = uint32(into.EncodedBytes())
	}
	return nil
}

// locate reports whether the fences name a block for a rank, which is then r.located.
func (r *sortedReader) locate(at rank) bool {
	l := &r.located
	if l.part != nil && l.covers(at) {
		return true
	}
	var err error
	if l.part != nil && l.to == at && l.number+1 < l.part.blocks { // as a queue is read in order
		l.blockSpan, err = l.part.span(l.number+1, &r.fences)
		l.part.touchAfter(l.blockSpan)
		return err == nil
	}
	l.part = nil
	for i, listed := range r.listed {
		if contents, err := r.log.segments.contents(listed); err == nil && contents.holds(at) {
			return r.locateIn(i, at)
		}
	}
	return false
}

// locateIn is locate within a part, given by its index in the listing.
func (r *sortedReader) locateIn(i int, at rank) bool {
	p, err := r.part(i)
	if err != nil {
		return false
	}
	r.located.part = p
	r.located.blockSpan, err = p.spanAt(at, &r.fences)
	return err == nil
}

// seekInQueue reports whether it has found the record at p where the fences put it.
func (r *sortedReader) seekInQueue(queue QueueName, p Position) bool {
	return r.locate(rank{r.keys.keyOf(&r.log.directory, queue), p}) && r.seekInLocated(p, queue)
}

// seekByHint is seekInQueue for the last queue whose key has the given top bits. Mostly no other has them.
func (r *sortedReader) seekByHint(hintedKey sortKey, p Position) bool {
	for i := range slices.Backward(r.listed) {
		contents, err := r.log.segments.contents(r.listed[i])
		if err != nil || !contents.mayHave(hintedKey) {
			continue
		}
		last := rank{hintedKey | (1<<unhintedBits - 1), positionLimit}
		if !r.locateIn(i, last) {
			return false
		}
		// If the queue starts its last block, it may have earlier ones, and the fence has the rest of its key.
		if key := r.located.from.key; key >= hintedKey && !r.locate(rank{key, p}) {
			return false
		}
		return r.seekInLocated(p, "")
	}
	return false
}

// seekInLocated reports whether it has found the record at p in the located block.
func (r *sortedReader) seekInLocated(p Position, queue QueueName) bool {
	l := &r.located
	if !r.resume(blockID{l.part, l.number}) && r.open(l.part, l.blockSpan, (*part).cachedBlock) != nil {
		return false
	}
	return r.current.seek(p, queue)
}

// seekByOrder finds the record at p in any part, and tries first those that may have a key with the given top bits.
func (r *sortedReader) seekByOrder(p Position, hintedKey sortKey) error {
	var failure error
	for _, likely := range [...]bool{true, false} {
		for i := range r.listed {
			if r.isLikely(i, hintedKey) != likely {
				continue
			}
			found, err := r.findInPart(i, p)
			if found {
				return r.seekInBlock(blockID{r.order.part, r.order.block}, p, (*part).cachedBlock)
			}
			if failure == nil {
				failure = err
			}
		}
	}
	if failure != nil {
		return failure
	}
	if err := r.checkComplete(); err != nil {
		return err
	}
	return ErrGone
}

func (r *sortedReader) isLikely(i int, hintedKey sortKey) bool {
	if hintedKey == 0 || len(r.listed) == 1 {
		return true
	}
	c, err := r.log.segments.contents(r.listed[i])
	return err == nil && c.mayHave(hintedKey)
}

func (r *sortedReader) findInPart(i int, p Position) (bool, error) {
	part, err := r.part(i)
	if err != nil {
		return false, err
	}
	return r.order.find(part, p)
}

// lastPosition returns the position of the segment's last record, or zero if it has none.
func (r *sortedReader) lastPosition() (last Position, _ error) {
	for i, s := range r.listed {
		// The search ends on the last entry of the last chunk, unless the part is empty.
		if _, err := r.findInPart(i, s.End-1); err != nil {
			return 0, err
		}
		if r.order.part.Records > 0 {
			last = max(last, r.order.position)
		}
	}
	return last, nil
}

// checkComplete fails if the listing lacks a part.
func (r *sortedReader) checkComplete() error {
	if s := r.listed[0].Segment; len(r.listed) < s.Parts {
		return r.log.damageAt(s, 0, missingPart)
	}
	return nil
}

// seekInBlock finds a record in the block that the order names for it.
func (r *sortedReader) seekInBlock(id blockID, p Position, read blockReader) error {
	if !r.resume(id) {
		span, err := id.part.span(id.number, &r.fences)
		if err != nil {
			return err
		}
		if err := r.open(id.part, span, read); err != nil {
			return err
		}
	}
	if !r.current.seek(p, "") {
		return r.current.damage(atPosition(errMalformed.Error(), p))
	}
	return nil
}

// indexOfBlock returns where a block is among the open ones, or -1.
func (r *sortedReader) indexOfBlock(id blockID) int {
	for i := range min(r.opened, openBlocks) {
		if r.ids[i] == id {
			return i
		}
	}
	return -1
}

// resume makes a block the current one if it is open, and reports whether it is.
func (r *sortedReader) resume(id blockID) bool {
	i := r.indexOfBlock(id)
	if i >= 0 {
		r.current = &r.blocks[i]
	}
	return i >= 0
}

// A blockReader returns the checked bytes of a block. A scan passes the cache by, since it would only flush it.
type blockReader func(p *part, s blockSpan, buf *[]byte) ([]byte, error)

// open reads and checks a block, and makes it the current one, in place of the one that was opened first.
func (r *sortedReader) open(p *part, span blockSpan, read blockReader) error {
	i := r.opened % openBlocks
	r.opened++
	r.ids[i] = blockID{}
	r.current = nil
	b := &r.blocks[i]
	block, err := read(p, span, &b.buf)
	if err != nil {
		return err
	}
	b.start(block, p.seal.base)
	b.part = p
	b.fileOffset = span.start
	r.ids[i] = blockID{p, span.number}
	r.current = b
	return nil
}

// prefetch asks the disk, in one request, for the blocks that hold a queue's records between two positions.
func (r *sortedReader) prefetch(queue QueueName, from, to Position) {
	if queue == "" {
		return
	}
	key := r.keys.keyOf(&r.log.directory, queue)
	if !r.locate(rank{key, from}) {
		return
	}
	p, span := r.located.part, r.located.blockSpan
	start, first := span.start, span.number
	for !(rank{key, to}).before(span.to) && span.number+1 < p.blocks && span.end-start < prefetchBlockBytes {
		next, err := p.span(span.number+1, &r.fences)
		if err != nil || next.end <= span.end {
			return
		}
		span = next
	}
	if !p.handle.resident.MissedLately() || !p.areCached(first, span.number) {
		p.request(start, span.end)
	}
}

// request starts to bring a range of blocks from the disk or, if it is in memory, to the processor.
func (p *part) request(start, end int64) {
	if start < 0 || start >= end || end > p.fencesAt {
		return
	}
	h := p.handle
	if !h.inMemory(start, end-start) {
		h.file.WillNeed(start, end-start)
		return
	}
	cpu.PrefetchAll(h.data[start:end])
}

// touchAfter starts to bring to the processor what follows a block, if that is in memory.
func (p *part) touchAfter(s blockSpan) {
	if h := p.handle; s.end > 0 && h.resident.Known(s.end, fullBlockBytes) {
		cpu.PrefetchAll(h.data[s.end : s.end+fullBlockBytes])
	}
}

// startScan begins a reading of the whole segment in the order of the log, from a position on.
func (r *sortedReader) startScan(from Position) error {
	if err := r.checkComplete(); err != nil {
		return err
	}
	parts := make([]*part, len(r.listed))
	for i := range parts {
		var err error
		if parts[i], err = r.part(i); err != nil {
			return err
		}
	}
	return r.scanParts(parts, from)
}

func (r *sortedReader) scanParts(parts []*part, from Position) error {
	r.cursors = append(r.cursors[:0], make([]orderCursor, len(parts))...)
	r.upcoming = r.upcoming[:0]
	r.taken = 0
	for i, p := range parts {
		if err := r.cursors[i].seek(p, from); err != nil {
			return err
		}
	}
	return nil
}

// scanNext reads the scan's next record, and reports whether there is one before a position of the segment.
func (r *sortedReader) scanNext(to Position, into *Record) (bool, error) {
	if r.taken == len(r.upcoming) {
		if err := r.lookAhead(to); err != nil {
			return false, err
		}
	}
	if len(r.upcoming) == 0 {
		return false, nil
	}
	next := r.upcoming[r.taken]
	r.taken++
	if err := r.seekInBlock(next.block, next.position, (*part).block); err != nil {
		return false, err
	}
	if err := r.decode(into, 0); err != nil {
		return false, err
	}
	return true, nil
}

// lookAhead takes the scan's next records from the orders, and asks for their blocks, so that the waits overlap. It
// takes more each time, since many scans want few.
func (r *sortedReader) lookAhead(to Position) error {
	wanted := min(2*len(r.upcoming)+1, scanAhead)
	r.upcoming = r.upcoming[:0]
	r.taken = 0
	for len(r.cursors) > 0 && len(r.upcoming) < wanted {
		c := earliest(r.cursors)
		if c.position >= to {
			break
		}
		r.upcoming = append(r.upcoming, upcomingRecord{c.position, blockID{c.part, c.block}})
		if err := c.next(); err != nil {
			return err
		}
	}
	for _, u := range r.upcoming {
		if r.indexOfBlock(u.block) >= 0 {
			continue
		}
		if span, err := u.block.part.span(u.block.number, &r.fences); err == nil { // or else the read reports it
			u.block.part.request(span.start, span.end)
		}
	}
	return nil
}
