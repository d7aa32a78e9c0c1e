package commitlog

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A Flaw is a range of a segment file that is corrupt or missing.
type Flaw struct {
	Segment  Segment
	Damage   *errs.Damage // its Byte is where the range starts
	Bytes    int64        // of the file in the range; zero if they are missing
	From, To Position     // where records may have been lost; equal if none were
	// Repeats says that the flaw has been reported before, and only adds positions. A sorted segment's bad bytes may
	// have held records from anywhere in its range, so such a flaw follows for each gap between two intact records.
	Repeats bool
}

// A Visitor receives all that a walk finds, in order. An error from either function ends the walk.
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
	lenient bool // accept a header that has one bad byte
	segment Segment
	size    int64
	scan    scanner
	record  Record
	frame   frame // of record
}

// walkFiles is walkSegment for a segment of any kind, given all its files.
func (w *walk) walkFiles(files []Segment, end Position, sealed, wantTrailer bool) error {
	s := files[0]
	if !s.Sorted() {
		return w.walkSegment(s, end, sealed, wantTrailer)
	}
	if err := w.walkSorted(files, true); err != nil {
		return err
	}
	if s.End >= end {
		return nil
	}
	return w.report(Flaw{Segment: s, Damage: w.damageAt(Segment{Base: s.End}, 0, missingSegment), From: s.End, To: end})
}

// walkSegment visits what a plain or a packed segment holds below end, up to which the log was written whole. sealed says that the next
// segment starts at end. wantTrailer says that the next segment is known to be durable, so that this one must have
// its trailer.
func (w *walk) walkSegment(s Segment, end Position, sealed, wantTrailer bool) (err error) {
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
	if !s.Rewritten() {
		return w.plain(end, sealed, wantTrailer)
	}
	if err := w.packed(); err != nil {
		return err
	}
	if s.End < end {
		return w.flaw(w.size, 0, s.End, end, "the next segment is missing")
	}
	return nil
}

// begin starts the walk of a file, and checks its header. Each record has its own checksum, so a walk can go on past
// a bad header.
func (w *walk) begin(file vfs.File) (err error) {
	if w.size, err = file.Size(); err != nil {
		return err
	}
	w.scan = scanner{file: file, base: w.segment.Base, salt: w.salt, buf: w.scan.buf[:0]}
	err = w.checkHeader(file, w.segment, w.lenient)
	if damage, ok := errors.AsType[*errs.Damage](err); ok {
		base := w.segment.Base
		return w.report(Flaw{w.segment, damage, min(w.size, segmentHeaderBytes) - damage.Byte, base, base, false})
	}
	return err
}

func (v *Visitor) report(f Flaw) error {
	if v.Flaw == nil {
		return f.Damage
	}
	return v.Flaw(f)
}

// flaw reports so many bad bytes at a file offset, where the records in from..to-1 may have been lost.
func (w *walk) flaw(fileOffset, bytes int64, from, to Position, reason string) error {
	if from < to {
		reason = fmt.Sprintf("%s (log positions %d to %d)", reason, from, to)
	}
	fileOffset = min(fileOffset, w.size)
	damage := w.damageAt(w.segment, fileOffset, reason)
	return w.report(Flaw{w.segment, damage, min(bytes, w.size-fileOffset), min(from, to), to, false})
}

// visit decodes and passes on an intact record.
func (w *walk) visit(f frame, p Position) error {
	if err := w.record.decode(f, p); err != nil {
		return w.flaw(int64(p-w.scan.base), int64(len(f)), p, p+Position(len(f)), err.Error())
	}
	w.frame = f
	return w.Record(&w.record)
}

// visitRange visits the records from p up to end, or up to a seal, and returns where it stopped.
func (w *walk) visitRange(p, end Position) (_ Position, sealed bool, _ error) {
	for p < end && !sealed {
		at, f, err := w.scan.search(p, end)
		if err != nil {
			return p, false, err
		}
		if at > p {
			fileOffset := int64(p - w.scan.base)
			reason := badRecord
			if fileOffset+frameBytes > w.size {
				reason = pastTheEnd
			}
			if err := w.flaw(fileOffset, int64(at-p), p, at, reason); err != nil {
				return at, false, err
			}
		}
		if f == nil {
			return at, false, nil
		}
		p = at + Position(len(f))
		sealed = f.kind() == kindSeal
		if err := w.visit(f, at); err != nil {
			return p, sealed, err
		}
	}
	return p, sealed, nil
}

// plain visits the records of a plain segment, and checks its seal and trailer against walkSegment's arguments.
func (w *walk) plain(end Position, sealed, wantTrailer bool) error {
	base, last := w.segment.Base, end
	if sealed {
		last -= trailerBytes
	}
	p, metSeal, err := w.visitRange(base+segmentHeaderBytes, last)
	switch {
	case err != nil:
		return err
	case metSeal && p+trailerBytes < end:
		return w.flaw(int64(p+trailerBytes-base), 0, p+trailerBytes, end, "the next segment is missing")
	case !metSeal || !wantTrailer:
		return nil
	}
	ok, err := w.scan.hasTrailer(p - frameBytes)
	if err != nil {
		return err
	}
	if ok {
		return nil
	}
	return w.flaw(int64(p-base), trailerBytes, p, p, "the trailer after the segment's seal fails its check")
}

// A tableSpan is the records between two runs of a packed segment.
type tableSpan struct {
	from, to run
	exact    bool // the runs are neighbours in the table; otherwise their positions are only bounds
}

// packed visits the records of a packed segment. It takes their positions from the table where that is intact, and
// works them out from the records' own checksums elsewhere.
func (w *walk) packed() error {
	t, start, err := w.table()
	if err != nil {
		return err
	}
	spans, err := w.tableSpans(t, start)
	if err != nil {
		return err
	}
	for _, s := range spans {
		if s.exact {
			w.scan.base = s.from.position - Position(s.from.fileOffset)
			_, _, err = w.visitRange(s.from.position, s.from.position+Position(s.to.fileOffset-s.from.fileOffset))
		} else {
			err = w.salvageWithoutTable(s.from, s.to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// table returns a packed segment's table and its file offset. Without a footer, the table's last run says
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
		found, err := w.findTable(&f)
		if !found {
			return table{}, w.size, err
		}
	case err != nil:
		return t, 0, err
	default:
		if err := w.checkLifetimes(f); err != nil {
			return t, 0, err
		}
	}
	t.bytes, err = vfs.ReadUpTo(w.scan.file, make([]byte, f.tableEnd-f.tableStart), f.tableStart)
	return t, f.tableStart, err
}

// checkLifetimes reports a flaw if a packed segment's lifetimes fail their checksum.
func (w *walk) checkLifetimes(f footer) error {
	s := w.segment
	_, err := w.lifetimes(s, w.scan.file, f)
	if errors.Is(err, errs.Damaged) {
		return w.flaw(f.tableEnd, f.start-f.tableEnd, s.End, s.End, badLifetimes)
	}
	return err
}

// findTable looks back from a damaged footer, past the lifetimes, for the table's last run. It reports whether
// it has found that, and set the table's file offsets by it.
func (w *walk) findTable(f *footer) (found bool, _ error) {
	last := table{bytes: make([]byte, runBytes)}
	lowest := max(segmentHeaderBytes+1, f.start-maxLifetimes*lifetimeBytes)
	for f.tableEnd = f.start; f.tableEnd >= lowest; f.tableEnd -= lifetimeBytes {
		if _, err := vfs.ReadUpTo(w.scan.file, last.bytes, f.tableEnd-runBytes); err != nil {
			return false, err
		}
		if r := last.peek(0); r.position == w.segment.End {
			f.tableStart = r.fileOffset
			length := f.tableEnd - f.tableStart
			return f.tableStart >= segmentHeaderBytes && length > 0 && length%runBytes == 0, nil
		}
	}
	return false, nil
}

// tableSpans divides the records, which end where the table starts, at the table's intact runs. It reports each
// other run as a flaw.
func (w *walk) tableSpans(t table, start int64) (spans []tableSpan, _ error) {
	s := w.segment
	before := run{s.Base, segmentHeaderBytes}
	exact := t.len() > 0
	for i := range t.len() {
		r := t.peek(i)
		inOrder := r.fileOffset >= before.fileOffset && r.fileOffset <= start && r.position <= s.End &&
			r.position >= before.position+Position(r.fileOffset-before.fileOffset)
		if !t.valid(i) || !inOrder {
			if err := w.flaw(start+int64(i)*runBytes, runBytes, s.End, s.End, badTable); err != nil {
				return nil, err
			}
			exact = false
			continue
		}
		spans = append(spans, tableSpan{before, r, exact})
		before = r
		exact = true
	}
	if !exact {
		spans = append(spans, tableSpan{before, run{s.End, start}, false})
	}
	return spans, nil
}

// longestGuess bounds the positions that are tried for one record, to some seconds' work.
const longestGuess = 1 << 32

// salvageWithoutTable visits the records between two runs where the table has lost the runs in between. A record's
// checksum holds at one position only, so trying each position in turn finds it.
func (w *walk) salvageWithoutTable(r, to run) error {
	for r.fileOffset < to.fileOffset {
		f, p, err := w.scan.identify(r.fileOffset, r.position, min(to.position, r.position+longestGuess))
		if err != nil {
			return err
		}
		if f == nil { // the bytes here are bad, so look for the next record within the same run
			w.scan.base = r.position - Position(r.fileOffset)
			p, f, err = w.scan.search(r.position, min(to.position, r.position+Position(to.fileOffset-r.fileOffset)))
			if err != nil {
				return err
			}
			if f == nil {
				return w.flaw(r.fileOffset, to.fileOffset-r.fileOffset, r.position, to.position, badRecord)
			}
			if err := w.flaw(r.fileOffset, int64(p-r.position), r.position, p, badRecord); err != nil {
				return err
			}
		}
		if err := w.visit(f, p); err != nil {
			return err
		}
		end := p + Position(len(f))
		r = run{end, int64(end - w.scan.base)}
	}
	if to.fileOffset == w.size { // the records ran into the file's end, so more may have followed
		return w.flaw(w.size, 0, r.position, to.position, pastTheEnd)
	}
	return nil
}
