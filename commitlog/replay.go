package commitlog

import (
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// ErrCleaned says that cleaning has overtaken a reading of the log. Marks that the reader has not
// seen may be gone, so it has to start again: from a later checkpoint, or from the Origin.
var ErrCleaned = errors.New("the log has been cleaned past the reader's position")

// A Tail is where a replay stopped.
type Tail struct {
	// End is just past the last whole batch.
	End Position

	durable      Position  // the furthest that a record, the checkpoint or the durable mark says was synced
	base         Position  // of the segment that holds End
	sealed       bool      // a seal stands at End, and its segment has no usable successor
	classifiedAt time.Time // when the bytes at End were last found to be a torn tail
}

// reclassifyInterval is how long CatchUp trusts that a torn tail is not damage. Checking that
// takes a search of the rest of the log.
const reclassifyInterval = time.Second

// Durable returns the furthest position that is known to have been synced.
func (t Tail) Durable() Position { return t.durable }

// A replay hands the log's whole batches to apply, record by record.
type replay struct {
	log         *Log
	segments    []Segment // as of its start: a mix of older and newer files might lack a mark
	fromOrigin  bool
	trustHeader bool // of the segment that it starts in
	apply       func(*Record) error
	applyRun    ApplyRun // if set, it takes the batches that lie whole in the scanner's buffer
	limit       Position

	tail   Tail
	reread Position // the start of the last batch that was given a second look
	listed Position // the base of the next listed segment, which the current one should end before
	rec    Record
	run    []Record
	stop   error // an *errs.Damage that says why the last pass went no further than it did
	blank  bool  // the last pass stopped at bytes that were never written
}

func (l *Log) newReplay(t Tail, apply func(*Record) error) *replay {
	return &replay{
		log:        l,
		segments:   l.names(),
		fromOrigin: t.End == Origin,
		apply:      apply,
		limit:      math.MaxInt64,
		tail:       t,
	}
}

// Replay calls apply for each record of each whole batch from a position on. The record's bytes
// are lent for the call. durable is a position that the log is known to have reached on disk.
//
// The log ends at the first bytes that are not a whole batch. If they were never durable, they are
// a torn tail, and no error. If they were, the error is an *errs.Damage.
func (l *Log) Replay(from, durable Position, apply func(*Record) error) (Tail, error) {
	return l.newReplay(Tail{End: from, durable: durable}, apply).toEnd()
}

// An ApplyRun takes the log's next records. Their strings are lent for the call, as their bytes are.
type ApplyRun func([]Record) error

func (apply ApplyRun) one(r *Record) error { return apply(unsafe.Slice(r, 1)) }

// ReplayRuns is Replay for a caller that takes many records at a time. It allocates nothing for most of them.
func (l *Log) ReplayRuns(from, durable Position, apply ApplyRun) (Tail, error) {
	r := l.newReplay(Tail{End: from, durable: durable}, apply.one)
	r.applyRun = apply
	return r.toEnd()
}

// toEnd replays the rest of the log, and classifies what follows.
func (r *replay) toEnd() (Tail, error) {
	mark, err := r.log.DurableMark()
	if err != nil {
		return Tail{}, err
	}
	r.tail.durable = max(r.tail.durable, mark)
	if err := r.pass(); err != nil {
		return r.tail, err
	}
	return r.classifyTail()
}

// CatchUp applies the whole batches that another process has written since an earlier replay stopped at t. It does
// not search past blank bytes, so it is cheap when there is nothing new.
func (l *Log) CatchUp(t Tail, apply func(*Record) error) (Tail, error) {
	if !t.sealed && l.blankAt(t.End) {
		return t, nil
	}
	r := l.newReplay(t, apply)
	if err := r.pass(); err != nil {
		return r.tail, err
	}
	if r.tail.base != t.base {
		// This lets go of the segments that have been cleaned meanwhile.
		if err := l.Relist(); err != nil {
			return r.tail, err
		}
	}
	knownTorn := r.tail.End == t.End && time.Since(t.classifiedAt) < reclassifyInterval
	if r.blank || knownTorn {
		return r.tail, nil
	}
	return r.classifyTail()
}

// blankAt reports whether nothing has been written at p, without opening a file if it can.
func (l *Log) blankAt(p Position) bool {
	list := l.segments.list.Load()
	i := indexOf(list.names, p)
	if i < 0 || list.names[i].Rewritten() {
		return false
	}
	list.segments[i].capacity.CompareAndSwap(0, int64(p-list.names[i].Base)+l.mapAhead)
	h, err := l.segments.pin(list.segments[i])
	if err != nil {
		return false
	}
	defer l.segments.unpin(h)
	b, err := vfs.ReadUpTo(h.file, make([]byte, frameBytes), int64(p-h.Base))
	return err == nil && allZero(b)
}

// Scan calls apply for each record in from..to-1. That range is known to hold whole batches, so anything else in it
// is reported as damage.
func (l *Log) Scan(from, to Position, apply func(*Record) error) error {
	return l.newReplay(Tail{End: from}, apply).upTo(to)
}

// ScanRuns is Scan for a caller that takes many records at a time.
func (l *Log) ScanRuns(from, to Position, apply ApplyRun) error {
	r := l.newReplay(Tail{End: from}, apply.one)
	r.applyRun = apply
	return r.upTo(to)
}

// upTo replays the log up to a position, which it has to reach.
func (r *replay) upTo(to Position) error {
	r.limit = to
	if err := r.pass(); err != nil {
		return err
	}
	if r.tail.End < to {
		return r.stop
	}
	return nil
}

// classifyTail decides whether the bytes after the last pass are a torn tail, which is no error, or corruption. Bytes
// that were never synced may be missing in any order, so intact records after them prove nothing. They are corruption
// only if such a record, or the durable mark, says that the log was durable past them.
func (r *replay) classifyTail() (Tail, error) {
	for {
		end := r.tail.End
		wasDurable, err := r.durablePastEnd()
		if err != nil || !wasDurable {
			r.tail.classifiedAt = time.Now()
			return r.tail, err
		}
		// A live writer may have finished these bytes since they were read.
		if err := r.pass(); err != nil {
			return r.tail, err
		}
		if r.tail.End == end {
			return r.tail, r.stop
		}
	}
}

// durablePastEnd reports whether the log is known to have been durable past the tail's end.
func (r *replay) durablePastEnd() (bool, error) {
	mark, err := r.log.DurableMark()
	if err != nil {
		return false, err
	}
	r.tail.durable = max(r.tail.durable, mark)
	end := r.tail.End
	if r.tail.durable > end {
		return true, nil
	}
	later := []Segment{{Base: r.tail.base}}
	for _, s := range r.segments {
		if s.Base > r.tail.base {
			later = append(later, s)
		}
	}
	for _, s := range later {
		if s.Rewritten() {
			return true, nil
		}
		if err := r.log.checkOwned(s); err != nil {
			return false, err
		}
		proven, err := r.log.proofIn(s, max(s.Base, end), end)
		if err != nil {
			return false, err
		}
		if proven > end {
			return true, nil
		}
	}
	return false, nil
}

// checkOwned refuses a segment whose header is whole and wrong. A crash can tear a header but not
// write such a one, so the file is not ours to cut off.
func (l *Log) checkOwned(s Segment) error {
	b, err := vfs.ReadPrefix(l.fs, l.path(s), segmentHeaderBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := decodeSegmentHeader("", b); errors.Is(err, errs.Damaged) {
		return nil // torn
	}
	return l.checkHeaderBytes(b, s)
}

// pass applies batches, across segments, for as long as they are whole. It leaves the reason for stopping in r.stop.
func (r *replay) pass() error {
	current := Segment{Base: r.tail.base}
	if i := indexOf(r.segments, r.tail.End); i >= 0 {
		if listed := r.segments[i]; listed.Base >= current.Base || listed.End > current.Base {
			current = listed
		}
	}
	file, err := r.open(current, !r.trustHeader)
	if err != nil {
		return err
	}
	for {
		r.tail.base = current.Base
		next, err := r.segment(current, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		if next == 0 {
			return nil
		}
		previous := current
		current = Segment{Base: next}
		if i := indexOf(r.segments, next); i >= 0 && r.segments[i].Base == next {
			current = r.segments[i]
		}
		file, err = r.open(current, true)
		if errors.Is(err, errs.Damaged) && !previous.Rewritten() && !current.Rewritten() {
			r.stop = err // the roll may have been under way
			r.blank = false
			return nil
		}
		if err != nil {
			return err
		}
		r.log.segments.add(next)
		r.tail.End = next + segmentHeaderBytes
	}
}

// open opens a segment for the replay. It fails with ErrCleaned if cleaning has replaced the segment, unless the
// replay began at the Origin and listed the packed one.
func (r *replay) open(s Segment, checkHeader bool) (file vfs.File, err error) {
	if s.Rewritten() && !r.fromOrigin {
		return nil, ErrCleaned
	}
	if !checkHeader {
		if file, err = r.log.fs.Open(r.log.path(s), vfs.ReadOnly); err == nil {
			return file, nil
		}
	}
	file, err = r.log.open(s, vfs.ReadOnly)
	// A segment is also missing while the log rolls to it, whatever has been cleaned before it.
	if errors.Is(err, errs.Damaged) && r.log.cleanedPast(s.Base, r.segments) {
		return nil, ErrCleaned
	}
	return file, err
}

// segment applies the whole batches of one segment, and returns the base of the next if it ends.
func (r *replay) segment(current Segment, file vfs.File) (next Position, err error) {
	r.tail.sealed = false
	if current.Rewritten() {
		return current.End, r.rewritten(filesAt(r.segments, current.Base))
	}
	s := &scanner{file: file, base: current.Base, salt: r.log.salt}
	size, err := file.Size()
	if err != nil {
		return 0, err
	}
	if size < int64(r.tail.End-current.Base) {
		return 0, r.log.damageAt(current, size, atPosition(pastTheEnd, r.tail.End))
	}
	r.listed = r.listedAfter(current.Base)
	err = r.batches(s)
	reached := r.tail.End
	if r.tail.sealed {
		next = r.tail.End + sealBytes
		reached = next - 1
	}
	return next, errors.Join(err, r.reach(reached))
}

// rewritten applies all records of a packed or a sorted segment.
func (r *replay) rewritten(files []Segment) error {
	for _, s := range files {
		r.tail.durable = max(r.tail.durable, s.AsOf, s.End+segmentHeaderBytes)
	}
	w := walk{directory: &r.log.directory, lenient: true, Visitor: Visitor{Record: r.apply}}
	err := w.walkFiles(files, files[0].End, true, false)
	if errors.Is(err, errs.Damaged) && r.log.cleanedSince(r.segments) {
		return ErrCleaned
	}
	return err
}

// batches applies the batches of a plain segment until one is not whole, or the replay has reached its limit.
func (r *replay) batches(s *scanner) error {
	for r.tail.End < r.limit {
		if r.applyRun != nil {
			applied, err := r.applyHeld(s)
			if err != nil {
				return err
			}
			if applied {
				continue
			}
		}
		whole, err := r.batch(s)
		if err != nil {
			return err
		}
		if !whole {
			break
		}
	}
	return nil
}

// A run ends with the first batch that gives it runRecords, so that its records stay in the processor's cache. A batch
// that would take it past maxRunRecords is left out.
const (
	runRecords    = 64
	maxRunRecords = 4096
)

// applyHeld applies a run of the batches that lie whole in the scanner's buffer, and reports whether there were any.
// It leaves all else to batch: a long one, a seal, and bytes that are no record.
func (r *replay) applyHeld(s *scanner) (applied bool, err error) {
	run, last := r.decodeRun(s.held(r.tail.End, r.tail.End))
	if len(run) == 0 { // The buffer may end within the next batch.
		s.buf = s.buf[:0]
		b, err := s.bytes(r.tail.End, frameBytes)
		if err != nil {
			return false, err
		}
		run, last = r.decodeRun(b)
	}
	if len(run) == 0 {
		return false, nil
	}
	at := run[len(run)-1].Location
	r.tail.durable = max(r.tail.durable, last.durable(at.Position))
	if err := r.reach(at.End()); err != nil { // before apply, which may read the log
		return false, err
	}
	if err := r.applyRun(run); err != nil {
		return false, err
	}
	r.tail.End = at.End()
	return true, nil
}

// decodeRun checks and decodes whole batches from the start of b, which lies at the tail's end. It returns their
// records, and the last one's bytes.
func (r *replay) decodeRun(b []byte) (run []Record, last frame) {
	salt, p := r.log.salt, r.tail.End
	for n := 0; n < maxRunRecords && len(run) < runRecords && p < r.limit && len(b) >= frameBytes; n++ {
		// The checksum is salted with the size, so it confirms that too.
		size := uint64(le.Uint32(b[4:]))
		if size > uint64(len(b)) || !frame(b[:size]).intact(salt, p) {
			break
		}
		if n == len(r.run) {
			r.run = append(r.run, Record{})
		}
		f := frame(b[:size])
		if f.kind().FrameOnly() || r.run[n].decodeLent(f, p) != nil {
			break
		}
		if f.endsBatch() {
			run = r.run[:n+1]
			last = f
		}
		b = b[size:]
		p += Position(size)
	}
	return run, last
}

// listedAfter returns the base of the first listed segment that starts after p.
func (r *replay) listedAfter(p Position) Position {
	if i := indexOf(r.segments, p) + 1; i < len(r.segments) {
		return r.segments[i].Base
	}
	return math.MaxInt64
}

// reach notes that the current segment extends to p. If another segment was listed as starting before p, it lay past
// a torn tail and a recovering writer has removed it since, so reach drops it from the list.
func (r *replay) reach(p Position) error {
	if p < r.listed {
		return nil
	}
	if err := r.log.Relist(); err != nil {
		return err
	}
	r.segments = slices.DeleteFunc(slices.Clone(r.segments), func(s Segment) bool {
		return s.Base >= r.listed && s.Base <= p && !slices.Contains(r.log.names(), s)
	})
	r.listed = r.listedAfter(p)
	return nil
}

// batch applies the batch at the tail's end, if it is whole. It reads a long one twice, so that
// memory is bounded by a record and not by a batch.
func (r *replay) batch(s *scanner) (whole bool, err error) {
	start, end := r.tail.End, r.tail.End
	var f frame
	for ; f == nil || !f.endsBatch(); end += Position(len(f)) {
		if f, err = s.record(end); f == nil {
			return false, errors.Join(err, r.stopAt(s, end))
		}
	}
	r.tail.durable = max(r.tail.durable, f.durable(end-Position(len(f))))
	if f.kind() == kindSeal {
		return r.seal(s, end)
	}
	if err := r.reach(end); err != nil { // before apply, which may read the log
		return false, err
	}
	checked := s.held(start, end) // nil if the batch was too long to stay in the buffer
	for p := start; p < end; p += Position(len(f)) {
		if checked != nil {
			f = checked[p-start:]
			f = f[:le.Uint32(f[4:])]
		} else if f, err = s.record(p); f == nil {
			return false, errors.Join(err, r.log.damage(Segment{Base: s.base}, p, badRecord))
		}
		if err := r.rec.decode(f, p); err != nil {
			return false, r.log.damage(Segment{Base: s.base}, p, err.Error())
		}
		if err := r.apply(&r.rec); err != nil {
			return false, err
		}
	}
	r.tail.End = end
	return true, nil
}

// seal deals with a batch that ends in a seal, which has to be bare and alone.
func (r *replay) seal(s *scanner, end Position) (whole bool, err error) {
	switch start := r.tail.End; {
	case end-start == frameBytes:
		r.tail.sealed = true
		return false, nil
	case r.reread == start:
		return false, r.log.damage(Segment{Base: s.base}, start, errMalformed.Error())
	default: // a recovering writer may have replaced a torn batch between two reads
		r.reread = start
		s.buf = s.buf[:0]
		return r.batch(s)
	}
}

// stopAt notes what stands at p in place of a record.
func (r *replay) stopAt(s *scanner, p Position) error {
	b, err := s.bytes(p, frameBytes)
	r.blank = allZero(b[:min(len(b), frameBytes)])
	reason := badRecord
	if len(b) < frameBytes {
		reason = pastTheEnd
	}
	r.stop = r.log.damage(Segment{Base: s.base}, p, reason)
	return err
}
