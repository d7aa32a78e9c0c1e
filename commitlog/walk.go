package commitlog

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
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
	*directory
	Visitor
	forgiving bool // of one bad byte in a header
	segment   Segment
	size      int64
	scan      scanner
	record    Record
	frame     frame // of record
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
	err = w.checkHeader(file, w.segment, w.forgiving)
	if damage, ok := errors.AsType[*errs.Damage](err); ok {
		return w.report(Flaw{w.segment, damage, min(w.size, segmentHeaderBytes) - damage.Byte, w.segment.Base, w.segment.Base})
	}
	return err
}

func (v *Visitor) report(f Flaw) error {
	if v.Flaw == nil {
		return f.Damage
	}
	return v.Flaw(f)
}

func (w *walk) flaw(place, bytes int64, from, to Position, reason string) error {
	if from < to {
		reason = fmt.Sprintf("%s (log positions %d to %d)", reason, from, to)
	}
	place = min(place, w.size)
	return w.report(Flaw{w.segment, w.damageAt(w.segment, place, reason), min(bytes, w.size-place), min(from, to), to})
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
			p, sealed = at+Position(len(f)), f.kind() == kindSeal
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

// A leg is the records between two runs of a packed segment.
type leg struct {
	from, to run
	exact    bool // they are neighbours in the table; or else their positions are only bounds
}

// packed visits each run that the table vouches for, and works out the rest from the records.
func (w *walk) packed() error {
	t, start, err := w.table()
	if err != nil {
		return err
	}
	legs, err := w.legs(t, start)
	for i := 0; i < len(legs) && err == nil; i++ {
		if l := legs[i]; l.exact {
			w.scan.base = l.from.position - Position(l.from.place)
			_, _, err = w.stretch(l.from.position, l.from.position+Position(l.to.place-l.from.place))
		} else {
			err = w.feelThrough(l.from, l.to)
		}
	}
	return err
}

// table returns a packed segment's table and its place. Without a footer, the table's last run says
// where it starts. Without that either, the table is empty, and at the file's end.
func (w *walk) table() (t table, start int64, err error) {
	s := w.segment
	t.seed = tableSeed(w.salt, s.Base)
	f, err := w.footer(s, w.scan.file, w.size)
	switch {
	case errors.Is(err, errs.Damaged):
		if err := w.flaw(max(f.start, 0), footerBytes, s.End, s.End, badFooter); err != nil {
			return t, 0, err
		}
		var found bool
		if found, err = w.findTable(&f); !found {
			return table{}, w.size, err
		}
	case err == nil:
		if _, err = w.lifetimes(s, w.scan.file, f); errors.Is(err, errs.Damaged) {
			err = w.flaw(f.tableEnd, f.start-f.tableEnd, s.End, s.End, badLifetimes)
		}
	}
	if err == nil {
		t.bytes, err = vfs.ReadUpTo(w.scan.file, make([]byte, f.tableEnd-f.tableStart), f.tableStart)
	}
	return t, f.tableStart, err
}

// findTable looks back from a damaged footer, past the lifetimes, for the table's last run. It reports whether
// it has found that, and set the table's places by it.
func (w *walk) findTable(f *footer) (found bool, _ error) {
	last := table{bytes: make([]byte, runBytes)}
	for f.tableEnd = f.start; f.tableEnd > segmentHeaderBytes && f.start-f.tableEnd <= maxLifetimes*lifetimeBytes; f.tableEnd -= lifetimeBytes {
		if _, err := vfs.ReadUpTo(w.scan.file, last.bytes, f.tableEnd-runBytes); err != nil {
			return false, err
		}
		if r := last.peek(0); r.position == w.segment.End {
			f.tableStart = r.place
			return f.tableStart >= segmentHeaderBytes && f.tableStart < f.tableEnd && (f.tableEnd-f.tableStart)%runBytes == 0, nil
		}
	}
	return false, nil
}

// legs cuts the records, which end where the table starts, at the table's intact runs.
func (w *walk) legs(t table, start int64) (legs []leg, err error) {
	s := w.segment
	before, exact := run{s.Base, segmentHeaderBytes}, t.len() > 0
	for i := 0; i < t.len() && err == nil; i++ {
		r := t.peek(i)
		inOrder := r.place >= before.place && r.place <= start && r.position <= s.End &&
			r.position >= before.position+Position(r.place-before.place)
		if t.valid(i) && inOrder {
			legs, before, exact = append(legs, leg{before, r, exact}), r, true
		} else {
			err, exact = w.flaw(start+int64(i)*runBytes, runBytes, s.End, s.End, badTable), false
		}
	}
	if !exact {
		legs = append(legs, leg{before, run{s.End, start}, false})
	}
	return legs, err
}

// longestGuess bounds the positions that are tried for one record, to some seconds' work.
const longestGuess = 1 << 32

// feelThrough visits the records between two runs where the table has lost others. A record's
// checksum holds at one position only, so trying each in turn finds it.
func (w *walk) feelThrough(r, to run) error {
	for r.place < to.place {
		f, p, err := w.scan.identify(r.place, r.position, min(to.position, r.position+longestGuess))
		if f == nil && err == nil { // then look on within the same run
			w.scan.base = r.position - Position(r.place)
			if p, f, err = w.scan.search(r.position, min(to.position, r.position+Position(to.place-r.place))); f == nil && err == nil {
				return w.flaw(r.place, to.place-r.place, r.position, to.position, badRecord)
			}
			if err == nil {
				err = w.flaw(r.place, int64(p-r.position), r.position, p, badRecord)
			}
		}
		if err == nil {
			err = w.visit(f, p)
		}
		if err != nil {
			return err
		}
		end := p + Position(len(f))
		r = run{end, int64(end - w.scan.base)}
	}
	if to.place == w.size { // the records ran into the file's end, so more may have followed
		return w.flaw(w.size, 0, r.position, to.position, pastTheEnd)
	}
	return nil
}
