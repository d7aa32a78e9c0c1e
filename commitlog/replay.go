package commitlog

import (
	"errors"
	"io/fs"
	"math"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

// A Tail is where a replay stopped: durable <= End.
type Tail struct {
	// End is just past the last whole batch.
	End Position

	durable Position // the furthest that a record or the checkpoint says was synced
	base    Position // of the segment that holds End
	sealed  bool     // a seal stands at End, and its segment has no usable successor
}

// Durable returns the furthest position that is known to have been synced.
func (t Tail) Durable() Position { return t.durable }

// A replay hands the log's whole batches to apply, record by record.
type replay struct {
	log   *Log
	apply func(*Record) error
	limit Position
	tail  Tail
	rec   Record
	stop  error // an *errs.Damage that says why the last pass went no further than it did
	blank bool  // the last pass stopped at bytes that were never written
}

// Replay calls apply for each record of each whole batch from a position on. The record's bytes
// are lent for the call. durable is a position that the log is known to have reached on disk.
//
// The log ends at the first bytes that are not a whole batch. If they were never durable, they are
// a torn tail, and no error. If they were, the error is an *errs.Damage.
func (l *Log) Replay(from, durable Position, apply func(*Record) error) (Tail, error) {
	r := replay{log: l, apply: apply, limit: math.MaxInt64, tail: Tail{End: from, durable: durable}}
	if err := r.pass(); err != nil {
		return r.tail, err
	}
	return r.finish()
}

// CatchUp is Replay from where an earlier one stopped, for a log that another process is writing.
// It does not search past blank bytes, so it is cheap when there is nothing new.
func (l *Log) CatchUp(t Tail, apply func(*Record) error) (Tail, error) {
	r := replay{log: l, apply: apply, limit: math.MaxInt64, tail: t}
	if err := r.pass(); err != nil || r.blank {
		return r.tail, err
	}
	return r.finish()
}

// Scan is Replay over a range that is known to hold whole batches, so any gap in it is damage.
func (l *Log) Scan(from, to Position, apply func(*Record) error) error {
	r := replay{log: l, apply: apply, limit: to, tail: Tail{End: from}}
	if err := r.pass(); err != nil || r.tail.End >= to {
		return err
	}
	return r.stop
}

// finish decides what the bytes after the last pass are. Bytes that were never synced may be
// missing in any order, so intact records after them prove nothing, unless one of those says that
// the log was durable past them.
func (r *replay) finish() (Tail, error) {
	for {
		end := r.tail.End
		wasDurable, err := r.vouched()
		if err != nil || !wasDurable {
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

// vouched reports whether the log is known to have been durable past the tail's end.
func (r *replay) vouched() (bool, error) {
	if r.tail.durable > r.tail.End {
		return true, nil
	}
	list, err := r.log.segments.from(r.tail.base)
	if err != nil {
		return false, err
	}
	for _, seg := range list {
		file, err := r.log.fs.Open(r.log.path(seg.base), vfs.ReadOnly)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a recovering writer has cut it off
		}
		if err != nil {
			return false, err
		}
		vouches, err := r.vouchedIn(&scanner{file: file, base: seg.base, salt: r.log.salt})
		if err = errors.Join(err, file.Close()); vouches || err != nil {
			return vouches, err
		}
	}
	return false, nil
}

func (r *replay) vouchedIn(s *scanner) (bool, error) {
	b, err := s.bytes(s.base, segmentHeaderBytes)
	if err != nil {
		return false, err
	}
	// A crash can tear a header, but cannot write a wrong one. Such a file is not ours to cut off.
	if _, torn := decodeSegmentHeader("", b); !errors.Is(torn, errs.Damaged) {
		if err := r.log.checkHeader(s.file, s.base); err != nil {
			return false, err
		}
	}
	return s.vouches(max(s.base, r.tail.End), r.tail.End)
}

// pass applies batches, across segments, for as long as they are whole.
func (r *replay) pass() error {
	list, err := r.log.segments.from(r.tail.End)
	if err != nil {
		return err
	}
	r.tail.base = list[0].base
	file, err := r.log.open(r.tail.base, vfs.ReadOnly)
	for err == nil {
		err = r.segment(&scanner{file: file, base: r.tail.base, salt: r.log.salt})
		if err = errors.Join(err, file.Close()); err != nil || !r.tail.sealed {
			break
		}
		next := r.tail.End + sealBytes
		if file, err = r.log.open(next, vfs.ReadOnly); errors.Is(err, errs.Damaged) {
			r.stop, r.blank = err, false
			return nil
		}
		if err == nil {
			r.log.segments.add(next)
			r.tail.base, r.tail.End = next, next+segmentHeaderBytes
		}
	}
	return err
}

// segment applies the whole batches of one segment, up to its seal.
func (r *replay) segment(s *scanner) error {
	r.tail.sealed = false
	if b, err := s.bytes(r.tail.End-1, 1); err != nil {
		return err
	} else if len(b) == 0 {
		return r.log.damage(s.base, r.tail.End, pastTheEnd)
	}
	for r.tail.End < r.limit {
		if whole, err := r.batch(s); !whole || err != nil {
			return err
		}
	}
	return nil
}

// batch applies the batch at the tail's end, if it is whole. It reads a batch of several records
// twice, so that memory is bounded by a record and not by a batch.
func (r *replay) batch(s *scanner) (whole bool, err error) {
	start, end := r.tail.End, r.tail.End
	var f frame
	for ; f == nil || !f.endsBatch(); end += Position(len(f)) {
		if f, err = s.record(end); f == nil {
			return false, errors.Join(err, r.stopAt(s, end))
		}
	}
	r.tail.durable = max(r.tail.durable, f.durable(end-Position(len(f))))
	if f.kind() == KindSeal {
		r.tail.sealed = true
		return false, nil
	}
	single := start+Position(len(f)) == end
	for p := start; p < end; p += Position(len(f)) {
		if !single {
			if f, err = s.record(p); f == nil {
				return false, errors.Join(err, r.log.damage(s.base, p, badRecord))
			}
		}
		if err := r.rec.decode(f, p); err != nil {
			return false, r.log.damage(s.base, p, err.Error())
		}
		if err := r.apply(&r.rec); err != nil {
			return false, err
		}
	}
	r.tail.End = end
	return true, nil
}

// stopAt notes what stands at p in place of a record.
func (r *replay) stopAt(s *scanner, p Position) error {
	b, err := s.bytes(p, frameBytes)
	r.blank = allZero(b[:min(len(b), frameBytes)])
	reason := badRecord
	if len(b) < frameBytes {
		reason = pastTheEnd
	}
	r.stop = r.log.damage(s.base, p, reason)
	return err
}
