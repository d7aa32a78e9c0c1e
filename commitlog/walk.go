package commitlog

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

// A Flaw is a stretch of a segment file that is not what it should be.
type Flaw struct {
	Segment  Segment
	Damage   *errs.Damage // its Byte is where the stretch starts
	Bytes    int64        // of the file in the stretch; zero if they are missing
	From, To Position     // where records may have been lost; equal if none were
}

// A Visitor is told all that a walk finds, in order. An error from either function ends the walk.
type Visitor struct {
	// Record is given each intact record, whose bytes are lent for the call.
	Record func(*Record) error
	// Flaw is given each flaw. If it is nil, the first flaw ends the walk with its damage.
	Flaw func(Flaw) error
}

// A walk reads every record of one segment file, and finds its way past bad bytes.
type walk struct {
	*folder
	Visitor
	segment Segment
	size    int64
	scan    scanner
	record  Record
	frame   frame // of record
}

// walkSegment visits what a segment holds below a position, up to which the log was written whole.
// sealed says that the next segment starts there, and marked that it is known to be durable.
func (w *walk) walkSegment(s Segment, end Position, sealed, marked bool) (err error) {
	w.segment = s
	file, err := w.fs.Open(w.path(s), vfs.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return w.flaw(0, 0, s.Base, end, missingSegment)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := w.begin(file); err != nil {
		return err
	}
	if s.Packed() {
		err = w.packed()
		if err == nil && s.End < end {
			err = w.flaw(w.size, 0, s.End, end, "the next segment is missing")
		}
		return err
	}
	return w.plain(end, sealed, marked)
}

// begin checks the header. Records prove themselves, so a walk can go on past a bad one.
func (w *walk) begin(file vfs.File) (err error) {
	if w.size, err = file.Size(); err != nil {
		return err
	}
	w.scan = scanner{file: file, base: w.segment.Base, salt: w.salt, buf: w.scan.buf[:0]}
	err = w.checkHeader(file, w.segment)
	if damage, ok := errors.AsType[*errs.Damage](err); ok {
		return w.report(Flaw{w.segment, damage, min(w.size, segmentHeaderBytes) - damage.Byte, w.segment.Base, w.segment.Base})
	}
	return err
}

func (w *walk) report(f Flaw) error {
	if w.Flaw == nil {
		return f.Damage
	}
	return w.Flaw(f)
}

func (w *walk) flaw(place, bytes int64, from, to Position, reason string) error {
	if from < to {
		reason = fmt.Sprintf("%s (log positions %d to %d)", reason, from, to)
	}
	place = min(place, w.size)
	return w.report(Flaw{w.segment, w.damageAt(w.segment, place, reason), min(bytes, w.size-place), from, to})
}

// visit decodes and passes on an intact record.
func (w *walk) visit(f frame, p Position) error {
	if err := w.record.decode(f, p); err != nil {
		return w.flaw(int64(p-w.scan.base), int64(len(f)), p, p+Position(len(f)), err.Error())
	}
	w.frame = f
	return w.Record(&w.record)
}

// stretch visits the records from p up to end, or up to a seal, and returns where it stopped.
func (w *walk) stretch(p, end Position) (_ Position, sealed bool, err error) {
	for p < end && !sealed && err == nil {
		at, f, failure := w.scan.search(p, end)
		if failure != nil {
			return p, false, failure
		}
		if at > p {
			reason := badRecord
			if int64(p-w.scan.base)+frameBytes > w.size {
				reason = pastTheEnd
			}
			err = w.flaw(int64(p-w.scan.base), int64(at-p), p, at, reason)
		}
		if p = at; f != nil && err == nil {
			p, sealed = at+Position(len(f)), f.kind() == KindSeal
			err = w.visit(f, at)
		}
	}
	return p, sealed, err
}

func (w *walk) plain(end Position, sealed, marked bool) error {
	base, last := w.segment.Base, end
	if sealed {
		last -= markBytes
	}
	p, metSeal, err := w.stretch(base+segmentHeaderBytes, last)
	switch {
	case err != nil:
		return err
	case metSeal && p+markBytes < end:
		return w.flaw(int64(p+markBytes-base), 0, p+markBytes, end, "the next segment is missing")
	case !metSeal || !marked:
		return nil
	}
	if ok, err := w.scan.marked(p - frameBytes); ok || err != nil {
		return err
	}
	return w.flaw(int64(p-base), markBytes, p, p, "the mark after the segment's seal fails its check")
}

// packed visits each run that the table vouches for, and works out the rest from the records.
func (w *walk) packed() error {
	runs, whole, err := w.runs()
	for i := 0; i+1 < len(runs) && err == nil; i++ {
		r, next := runs[i], runs[i+1]
		if !whole {
			err = w.feelThrough(r, next)
			continue
		}
		w.scan.base = r.position - Position(r.place)
		_, _, err = w.stretch(r.position, r.position+Position(next.place-r.place))
	}
	return err
}

// runs returns the table's intact runs, and whether that is all. If not, it adds runs at both ends
// of the records whose positions are only bounds.
func (w *walk) runs() (runs []run, whole bool, err error) {
	s := w.segment
	first, last := run{s.Base, segmentHeaderBytes}, run{s.End, w.size}
	f, err := w.footer(s, w.scan.file, w.size)
	if errors.Is(err, errs.Damaged) {
		return []run{first, last}, false, w.flaw(max(f.tableEnd, 0), footerBytes, s.End, s.End, badFooter)
	}
	t := table{seed: tableSeed(w.salt, s.Base)}
	if err == nil {
		t.bytes, err = vfs.ReadUpTo(w.scan.file, make([]byte, f.tableEnd-f.tableStart), f.tableStart)
	}
	last.place = f.tableStart
	before := first
	for i := 0; i < t.len() && err == nil; i++ {
		r := t.peek(i)
		inOrder := r.place >= before.place && r.place <= last.place && r.position <= s.End &&
			r.position >= before.position+Position(r.place-before.place)
		if t.valid(i) && inOrder {
			runs, before = append(runs, r), r
		} else {
			err = w.flaw(f.tableStart+int64(i)*runBytes, runBytes, s.End, s.End, badTable)
		}
	}
	if len(runs) == t.len() {
		return runs, true, err
	}
	return append(append([]run{first}, runs...), last), false, err
}

// feelThrough visits the records between two runs where the table may have lost others. A record's
// checksum holds at one position only, so trying each in turn finds it.
func (w *walk) feelThrough(from, to run) error {
	r := from
	for r.place < to.place {
		f, p, err := w.scan.identify(r.place, r.position, to.position)
		if err != nil {
			return err
		}
		if f == nil {
			return w.flaw(r.place, to.place-r.place, r.position, to.position, badRecord)
		}
		if err := w.visit(f, p); err != nil {
			return err
		}
		r = run{p + Position(len(f)), r.place + int64(len(f))}
	}
	if to.place == w.size { // the records ran into the file's end, so more may have followed
		return w.flaw(w.size, 0, r.position, to.position, pastTheEnd)
	}
	return nil
}
