package commitlog

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// coldGuessBytes is how much is read for a record whose size is not known.
	coldGuessBytes = 1024
	// typicalRecordBytes is how much is brought into the cache of such a record.
	typicalRecordBytes = 256
	// walkAheadBytes is how much Walk asks the disk for at a time.
	walkAheadBytes = 256 << 10
)

// ErrGone is Read's answer for a record that cleaning has removed.
var ErrGone = errors.New("the record has been cleaned away")

// A Reader reads records by position, on one goroutine. It pins the segment that it last read. It may be used again
// after Use has returned, and then keeps its buffers and nothing of the log.
type Reader struct {
	log       *Log
	start     Position // of the current segment
	end       Position // of the current segment, as far as the list tells; zero if there is none
	list      *segmentList
	pinned    *handle       // of the current segment, unless that is sorted
	listed    *segment      // what the list had for pinned
	resident  residentRange // of the pinned segment
	sorted    *sortedReader // made for the first sorted segment
	tags      interner
	expected  QueueName
	hintedKey sortKey // the top bits of the key of the queue that is expected by its hash, or zero
}

// Expect says that the next records are a queue's, or that nothing is known of them if it is empty. In a sorted
// segment that makes them quicker to find. It never changes an answer.
func (r *Reader) Expect(queue QueueName) {
	r.expected = queue
	r.hintedKey = 0
}

// ExpectHash is Expect for a user's queue of which only the top bits of the store's hash of its name are known.
func (r *Reader) ExpectHash(top uint16) {
	r.expected = ""
	r.hintedKey = firstUserKey | sortKey(top)<<unhintedBits
}

// unhintedBits are those of a sort key that ExpectHash leaves open.
const unhintedBits = 15

// A residentRange is a part of a plain segment that was all in memory. A record in it needs no search for
// its segment, its file offset or its pages.
type residentRange struct {
	start Position
	bytes []byte
}

// at returns the unchecked record at a location, or nil if that is not in the range.
func (s *residentRange) at(l Location) frame {
	if i := uint64(l.Position - s.start); i < uint64(len(s.bytes)) && uint64(l.Size) <= uint64(len(s.bytes))-i {
		return s.bytes[i : i+uint64(l.Size)]
	}
	return nil
}

// Use runs fn, inside which r may read from l. A fault on mapped bytes, whether in r's methods or
// in fn's use of a record, comes back as damage.
func (r *Reader) Use(l *Log, fn func() error) error {
	r.log = l
	defer r.release()
	err := vfs.Guard(fn)
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*vfs.Fault](err); ok {
		if damage := l.explainFault(fault, r.handles()); damage != nil {
			return damage
		}
	}
	return err
}

// explainFault returns the damage that a fault in one of some handles' mappings stands for, or else nil.
func (d *directory) explainFault(fault *vfs.Fault, handles []*handle) error {
	for _, h := range handles {
		if h == nil {
			continue
		}
		if offset, ok := fault.Within(h.data); ok {
			return d.damageAt(h.Segment, offset, vfs.FaultReason)
		}
	}
	return nil
}

// handles returns the pinned handles, and perhaps nils.
func (r *Reader) handles() []*handle {
	if r.inSorted() {
		return r.sorted.pinned
	}
	return []*handle{r.pinned}
}

func (r *Reader) release() {
	r.unpin()
	r.log = nil
	r.Expect("")
	if r.sorted != nil {
		r.sorted.forgetLog()
	}
}

func (r *Reader) unpin() {
	switch {
	case r.pinned != nil:
		r.log.segments.unpin(r.pinned)
	case r.inSorted():
		r.sorted.leave()
	}
	r.end = 0
	r.list = nil
	r.pinned = nil
	r.listed = nil
	r.resident = residentRange{}
}

func (r *Reader) inSorted() bool { return r.end != 0 && r.pinned == nil }

// holds reports whether p is in the current segment. The last segment has no known end, so there
// it has to check that the segment is still the last.
func (r *Reader) holds(p Position) bool {
	if p < r.start || p >= r.end {
		return false
	}
	if r.end != positionLimit {
		return true
	}
	segments := r.log.segments.list.Load().segments
	return segments[len(segments)-1] == r.listed
}

// seek makes the segment of p the current one.
func (r *Reader) seek(p Position) error {
	for !r.holds(p) {
		list := r.log.segments.list.Load()
		if err := r.pin(list, p); err != nil {
			if err := r.unlessReplaced(list, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// unlessReplaced returns the failure to use a listed file. If the file has gone because cleaning or Replace has put
// another in its place, it leaves the current segment and returns nil, for the caller to try again.
func (r *Reader) unlessReplaced(list *segmentList, err error) error {
	if r.log.segments.list.Load() != list {
		r.unpin()
		return nil
	}
	if !errors.Is(err, errs.Damaged) || !r.log.cleanedSince(list.names) {
		return err
	}
	r.unpin()
	return r.log.Relist()
}

// pin leaves the current segment for the one that a list has for p. The parts of a sorted one are pinned as needed.
func (r *Reader) pin(list *segmentList, p Position) (err error) {
	r.unpin()
	i := indexOf(list.names, p)
	if i < 0 {
		return r.log.damageAt(Segment{}, 0, missingSegment)
	}
	s, end := list.names[i], positionLimit
	switch {
	case p >= positionLimit:
		return r.log.damageAt(s, 0, atPosition(pastTheEnd, p))
	case s.Rewritten() && p >= s.End:
		return r.log.damageAt(Segment{Base: s.End}, 0, atPosition(missingSegment, p))
	case s.Rewritten():
		end = s.End
	case i+1 < len(list.names):
		end = list.names[i+1].Base
	}
	if s.Sorted() {
		if r.sorted == nil {
			r.sorted = new(sortedReader)
		}
		r.sorted.enter(r.log, list.segments[indexFrom(list.names, s.Base):i+1])
	} else {
		if r.pinned, err = r.log.segments.pin(list.segments[i]); err != nil {
			return err
		}
		r.listed = list.segments[i]
		r.pinned.resident.Expire()
	}
	r.list = list
	r.start = s.Base
	r.end = end
	return nil
}

// Read checks and decodes the record at a location, whose Size may be zero if it is not known.
// The record's bytes are lent until the next call on r.
func (r *Reader) Read(at Location, into *Record) error {
	if r.sorted != nil && r.sorted.readNext(at, into) {
		return nil
	}
	// The checksum is salted with the size, so it confirms that too.
	if f := r.resident.at(at); f.intact(r.log.salt, at.Position) && r.decode(f, at.Position, into) == nil {
		return nil
	}
	return r.find(at, into)
}

func (r *Reader) decode(f frame, p Position, into *Record) error {
	return into.decodeNaming(f, p, naming{tags: &r.tags})
}

// find is the slow path of Read. It locates the segment and the file offset of a record that may be anywhere, cleaned
// away, or corrupt.
func (r *Reader) find(at Location, into *Record) error {
	for {
		if !r.holds(at.Position) {
			if err := r.seek(at.Position); err != nil {
				return err
			}
		}
		if r.pinned != nil {
			return r.findInOrder(at, into)
		}
		err := r.sorted.read(at, r.expected, r.hintedKey, into)
		if err == nil || errors.Is(err, ErrGone) {
			return err
		}
		if err := r.unlessReplaced(r.list, err); err != nil {
			return err
		}
	}
}

// findInOrder is find within the pinned segment, which is plain or packed.
func (r *Reader) findInOrder(at Location, into *Record) error {
	h := r.pinned
	fileOffset, found := h.locate(at.Position)
	if size := int64(at.Size); found == kept && size >= frameBytes && h.resident.Known(fileOffset, size) {
		f := frame(h.data[fileOffset : fileOffset+size])
		if f.intact(r.log.salt, at.Position) && r.decode(f, at.Position, into) == nil {
			return nil
		}
	}
	switch found {
	case gone:
		return ErrGone
	case unclear:
		return r.damage(fileOffset, at.Position, badTable)
	}
	f, err := r.fetch(at, fileOffset)
	if err != nil {
		return err
	}
	if err := r.decode(f, at.Position, into); err != nil {
		return r.damage(fileOffset, at.Position, err.Error())
	}
	return nil
}

// Walk visits in order the records that lie in from..to-1, where from is a record's position or the
// end of one, until visit returns false. It returns where to go on.
func (r *Reader) Walk(from, to Position, into *Record, visit func() (more bool, err error)) (Position, error) {
	r.Expect("")
	for asked := from; from < to; {
		if err := r.seek(from); err != nil {
			return from, err
		}
		if r.inSorted() {
			next, more, err := r.walkSorted(from, to, into, visit)
			if err != nil || !more {
				return next, err
			}
			from = next
			continue
		}
		h := r.pinned
		if next := h.next(from); next != from {
			from = next
			continue
		}
		if from >= asked {
			fileOffset, _ := h.locate(from)
			asked = min(from+walkAheadBytes, to, r.end)
			if !h.resident.Probe(fileOffset, int64(asked-from)) {
				h.file.WillNeed(fileOffset, int64(asked-from))
			}
		}
		if err := r.Read(Location{Position: from}, into); err != nil {
			return from, err
		}
		more, err := visit()
		if err != nil {
			return from, err
		}
		from = into.End()
		if into.Kind == kindSeal {
			from += trailerBytes + segmentHeaderBytes
		}
		if !more {
			return from, nil
		}
	}
	return to, nil
}

// walkSorted is Walk within the current segment, which is sorted.
func (r *Reader) walkSorted(
	from, to Position, into *Record, visit func() (more bool, err error),
) (next Position, more bool, _ error) {
	to = min(to, r.end)
	if err := r.sorted.startScan(from); err != nil {
		return from, true, r.unlessReplaced(r.list, err)
	}
	for {
		found, err := r.sorted.scanNext(to, into)
		if err != nil {
			return from, false, err
		}
		if !found {
			return to, true, nil
		}
		more, err := visit()
		if err != nil {
			return into.Position, false, err
		}
		from = into.End()
		if !more {
			return from, false, nil
		}
	}
}

// Damage describes a fault that the caller has found in the record that was read last.
func (r *Reader) Damage(p Position, reason string) error {
	if r.inSorted() {
		return r.sorted.current.damage(atPosition(reason, p))
	}
	fileOffset, _ := r.pinned.locate(p)
	return r.damage(fileOffset, p, reason)
}

func (r *Reader) damage(fileOffset int64, p Position, reason string) error {
	return r.log.damageAt(r.pinned.Segment, fileOffset, atPosition(reason, p))
}

// fetch returns an intact record from the cheapest place that has it.
func (r *Reader) fetch(at Location, fileOffset int64) (frame, error) {
	p, s := at.Position, r.log.salt
	if at.Size == 0 { // the size is in the first line, and most records are no longer than this
		r.Touch(Location{p, typicalRecordBytes})
	}
	if f := r.mapped(p, fileOffset, false); f.intact(s, p) {
		return f, nil
	}
	if f := r.cached(p); f.intact(s, p) {
		return f, nil
	}
	if f := r.mapped(p, fileOffset, true); f.intact(s, p) {
		return f, nil
	}
	f, err := r.readCold(at, fileOffset)
	if err == nil && r.log.cache != nil {
		r.log.cache.Put(recordKey(p), f)
	}
	return f, err
}

// mapped returns the unchecked record at p, which lies at a byte offset of the pinned file. It returns nil if the
// record's size is invalid or its pages are not in memory. With probe, it asks the kernel about pages that are not
// known to be there.
func (r *Reader) mapped(p Position, offset int64, probe bool) frame {
	h := r.pinned
	resident := func(length int64) bool {
		return h.resident.Known(offset, length) || probe && h.resident.Probe(offset, length)
	}
	if !resident(frameBytes) {
		return nil
	}
	size, ok := frame(h.data[offset:]).size(r.log.salt, p)
	if !ok || !resident(int64(size)) {
		return nil
	}
	return h.data[offset : offset+int64(size)]
}

func (r *Reader) cached(p Position) frame {
	if r.log.cache == nil {
		return nil
	}
	b, _ := r.log.cache.Get(recordKey(p))
	return b
}

// readCold reads a record into new memory. Every failure of a read ends up here, so a record has
// been read twice before it is called damaged.
func (r *Reader) readCold(at Location, fileOffset int64) (frame, error) {
	h, p := r.pinned, at.Position
	guess := min(int(at.Size), maxRecordBytes)
	if guess < frameBytes {
		guess = coldGuessBytes
	}
	b, err := vfs.ReadUpTo(h.file, make([]byte, guess), fileOffset)
	size, ok := frame(b).size(r.log.salt, p)
	if ok && size > guess && err == nil {
		b, err = vfs.ReadUpTo(h.file, make([]byte, size), fileOffset)
	}
	switch {
	case err != nil:
		return nil, r.damage(fileOffset, p, err.Error())
	case len(b) < max(size, frameBytes):
		return nil, r.damage(fileOffset, p, pastTheEnd)
	case !ok || !frame(b[:size]).intact(r.log.salt, p):
		return nil, r.damage(fileOffset, p, badRecord)
	case size < cap(b):
		return slices.Clone(b[:size]), nil
	}
	return b, nil
}
