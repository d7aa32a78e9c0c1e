package archive

import (
	"bytes"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/view/timeline"
)

const (
	// firstReadBytes is small, since a store is often idle. Each further read is twice as large, up to maxReadBytes,
	// which stays in the processor's cache until it has been checked.
	firstReadBytes = 4 << 10
	maxReadBytes   = 512 << 10
	// anchorBytes covers a record's frame, which has its checksum and its time.
	anchorBytes = 24
)

// errLost says that the plain log no longer goes on from where a tail stands.
var errLost = errors.New("the log does not go on from the last chunk")

// A tail is a place in the plain log, from which chunks are read.
type tail struct {
	after point              // the last batch that has been read
	base  commitlog.Position // of the segment that has next
	next  commitlog.Position // after's position, or the start of a later segment's records
	// anchor is bytes that the segment had at anchorAt. If they have changed, it is of another history.
	anchor   []byte
	anchorAt commitlog.Position
}

// A stop is why a chunk ends where it does.
type stop int

const (
	atEnd   stop = iota // no whole batch follows
	atSeal              // the segment has ended
	atLimit             // the next batch belongs in another chunk
)

// A chunkReader reads chunks into an encoder's contents.
type chunkReader struct {
	encoder
	id       commitlog.StoreID
	maxBytes int // of a chunk, unless its only batch is larger
}

// read returns the chunk that follows a tail and ends by a position. It is empty if there is none. Every record's
// checksum has been checked in the very bytes that are sent.
func (r *chunkReader) read(file vfs.File, t tail, limit commitlog.Position) (_ chunk, _ tail, _ stop, err error) {
	if err := t.checkAnchor(file); err != nil {
		return chunk{}, t, 0, err
	}
	c := chunk{from: t.after, start: t.next, to: point{t.after.Timeline, t.next}}
	c.earliest = commitlog.Never
	c.latest = commitlog.NoStamp
	var buf []byte
	for step := firstReadBytes; c.to.Position < limit; {
		size := int(c.bytes())
		batch, state := commitlog.CheckBatch(r.id, buf[size:], c.to.Position)
		switch {
		case state == commitlog.ShortBatch:
			had := len(buf)
			// A long batch is checked again after each read, so those grow with it.
			buf = r.contents(had + max(step, had-size))
			more, err := vfs.ReadUpTo(file, buf[had:], int64(c.start-t.base)+int64(had))
			if err != nil || len(more) == 0 {
				return c, t.past(c, buf), atEnd, err
			}
			buf = buf[:had+len(more)]
			step = min(2*step, maxReadBytes)
			continue
		case state == commitlog.NoBatch:
			return c, t.past(c, buf), atEnd, nil
		case batch.Seal:
			return c, t.past(c, buf), atSeal, nil
		case size > 0 && (batch.Timeline || size+batch.Bytes > r.maxBytes):
			return c, t.past(c, buf), atLimit, nil
		case batch.Timeline:
			if err := c.beginTimeline(buf); err != nil {
				return c, t, 0, err
			}
		}
		t.anchorAt = c.to.Position + commitlog.Position(batch.LastAt)
		c.add(batch)
	}
	return c, t.past(c, buf), atLimit, nil
}

func (c *chunk) add(batch commitlog.Batch) {
	c.to.Position += commitlog.Position(batch.Bytes)
	c.earliest = min(c.earliest, batch.StoredAt)
	c.latest = max(c.latest, batch.StoredAt)
	c.endsErasure = c.endsErasure || batch.EndsErase
}

// beginTimeline puts an empty chunk into the timeline whose record b starts with.
func (c *chunk) beginTimeline(b []byte) error {
	var r commitlog.Record
	if err := commitlog.DecodeFirst(b, c.start, &r); err != nil {
		return err
	}
	t := timeline.Of(&r)
	if t.Number <= c.from.Timeline.Number || t.ParentEnd != c.from.Position {
		return errLost
	}
	c.to.Timeline = timelineName{t.Number, t.ID}
	return nil
}

// past returns the tail that follows a chunk with some contents, whose last record is at anchorAt.
func (t tail) past(c chunk, contents []byte) tail {
	if c.bytes() > 0 {
		t.after = c.to
		t.next = c.to.Position
		t.anchor = bytes.Clone(contents[t.anchorAt-c.start:][:anchorBytes])
	}
	return t
}

// rolled returns the tail that follows a seal.
func (t tail) rolled() tail {
	base := commitlog.NextBase(t.next)
	return tail{after: t.after, base: base, next: base + commitlog.Origin}
}

// anchored returns a new tail with the bytes that a segment has just before it.
func (t tail) anchored(file vfs.File) (_ tail, err error) {
	if t.next > t.base+commitlog.Origin {
		t.anchorAt = t.next - anchorBytes
		t.anchor, err = vfs.ReadUpTo(file, make([]byte, anchorBytes), int64(t.anchorAt-t.base))
	}
	return t, err
}

func (t tail) checkAnchor(file vfs.File) error {
	if t.anchor == nil {
		return nil
	}
	found, err := vfs.ReadUpTo(file, make([]byte, len(t.anchor)), int64(t.anchorAt-t.base))
	if err == nil && !bytes.Equal(found, t.anchor) {
		return errLost
	}
	return err
}
