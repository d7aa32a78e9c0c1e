package commitlog

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Survey visits every intact record and every flaw of the log, and returns where the log ends. A
// torn tail is neither. durable is a position that the log is known to have reached on disk.
//
// It fails with ErrCleaned if another process takes a segment away meanwhile.
func (l *Log) Survey(durable Position, v Visitor) (end Position, err error) {
	if durable, err = l.provenDurable(durable); err != nil {
		return 0, err
	}
	// A live writer may have rolled since the listing, and proven durable a segment that it lacks.
	listed := l.names()
	if err := l.Relist(); err != nil {
		return 0, err
	}
	if !onlyGrew(listed, l.names()) {
		return 0, ErrCleaned
	}
	if end, err = l.endFrom(durable); err != nil {
		return 0, err
	}
	return end, l.walkAll(l.names(), end, durable, v)
}

// walkAll walks segments that should cover the log from its start to end.
func (l *Log) walkAll(segments []Segment, end, durable Position, v Visitor) error {
	w := walk{directory: &l.directory, Visitor: v}
	w.Flaw = func(f Flaw) error {
		if f.Bytes == 0 && !f.Repeats && l.cleanedSince(segments) {
			return ErrCleaned
		}
		return v.report(f)
	}
	list := slices.DeleteFunc(slices.Clone(segments), func(s Segment) bool { return s.Base >= end })
	if len(list) == 0 || list[0].Base != 0 {
		list = slices.Insert(list, 0, Segment{})
	}
	for files, next := range eachSegment(list, end) {
		if err := w.walkFiles(files, next, next < end, durable > next); err != nil {
			return err
		}
	}
	return nil
}

// provenDurable returns the furthest position that anything in the log says was durable. Later
// records know more, so it looks from the end.
func (l *Log) provenDurable(durable Position) (Position, error) {
	mark, err := l.DurableMark()
	if err != nil {
		return 0, err
	}
	durable = max(durable, mark)
	segments := l.names()
	for _, s := range segments {
		if s.Rewritten() {
			durable = max(durable, s.AsOf, s.End+segmentHeaderBytes)
		}
	}
	for _, s := range slices.Backward(segments) {
		if s.Rewritten() {
			break
		}
		proven, err := l.proofIn(s, s.Base, math.MaxInt64)
		if err != nil {
			return 0, err
		}
		durable = max(durable, proven)
		if durable > s.Base {
			return durable, nil
		}
	}
	return max(durable, Origin), nil
}

// proofIn returns how far a plain segment's records from a position on say that the log was
// durable. It stops looking once that is past enough.
func (l *Log) proofIn(s Segment, from, enough Position) (Position, error) {
	file, err := l.fs.Open(l.path(s), vfs.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil // cut off by a recovering writer, or cleaned
	}
	if err != nil {
		return 0, err
	}
	scan := scanner{file: file, base: s.Base, salt: l.salt}
	proven, err := scan.proof(from, enough)
	return proven, errors.Join(err, file.Close())
}

// endFrom returns the end of the whole batches that follow a durable position.
func (l *Log) endFrom(durable Position) (Position, error) {
	r := l.newReplay(Tail{End: durable, durable: durable}, func(*Record) error { return nil })
	r.trustHeader = true
	err := r.pass()
	if errors.Is(err, errs.Damaged) || errors.Is(err, ErrCleaned) && !l.cleanedSince(r.segments) {
		err = nil // the log stops short of the durable position, which the walk will report
	}
	return r.tail.End, err
}

// ErrNotSegment is WalkFile's answer for a file that does not start like a segment.
var ErrNotSegment = errors.New("not a segment of a commit log")

// WalkFile visits what one segment file holds, wherever it lies and whatever it is called. With no
// other file to go by, it reports a torn tail as a flaw too.
func WalkFile(fsys vfs.FS, path string, v Visitor) (err error) {
	file, err := fsys.Open(path, vfs.ReadOnly)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	w := walk{Visitor: v}
	if w.directory, w.segment, err = recognize(fsys, path, file); err != nil {
		return err
	}
	if w.segment.Sorted() {
		return w.walkSorted([]Segment{w.segment}, false)
	}
	if err := w.begin(file); err != nil {
		return err
	}
	if w.segment.Rewritten() {
		return w.packed()
	}
	w.Flaw = func(f Flaw) error {
		if f.Damage.Byte+f.Bytes == w.size { // space allocated ahead is no flaw
			end, err := w.scan.writtenTo(f.From)
			if err != nil {
				return err
			}
			if end == f.From {
				return nil
			}
		}
		return v.report(f)
	}
	_, _, err = w.visitRange(w.segment.Base+segmentHeaderBytes, w.segment.Base+Position(w.size))
	return err
}

// recognize works out from a file's own bytes which store and segment it is.
func recognize(fsys vfs.FS, path string, file vfs.File) (*directory, Segment, error) {
	b, err := vfs.ReadUpTo(file, make([]byte, segmentHeaderBytes), 0)
	if err != nil {
		return nil, Segment{}, err
	}
	h, err := decodeSegmentHeader(path, b)
	s, named := parseSegmentName(filepath.Base(path))
	if errors.Is(err, errs.Damaged) {
		if !named && (allZero(b) || !resemblesHeader(b)) {
			return nil, s, ErrNotSegment
		}
		// Its neighbours may know the identity, and its name knows the rest.
		if id, failure := Identify(fsys, filepath.Dir(path)); failure == nil && named {
			h = segmentHeader{id, s.Base}
			err = nil
		}
	}
	if err != nil {
		return nil, s, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, s, err
	}
	if s.Base != h.base || !named {
		s = Segment{Base: h.base}
	}
	if !s.Rewritten() {
		s, err = nameByFooter(s.Base, file, size)
	}
	return &directory{fs: fsys, lone: path, id: h.id, salt: saltOf(h.id)}, s, err
}

// nameByFooter returns a name for a segment's file that agrees with its footer, if it has one.
func nameByFooter(base Position, file vfs.File, size int64) (Segment, error) {
	f, packed, err := readFooter(file, size)
	if err != nil {
		return Segment{}, err
	}
	if packed && f.end > base {
		return Segment{Base: base, End: f.end, AsOf: f.asOf}, nil
	}
	p, sorted, err := readPartFooter(file, size)
	if sorted && p.end > base {
		return Segment{Base: base, End: p.end, AsOf: p.asOf, Part: p.number, Parts: p.number + 1}, nil
	}
	return Segment{Base: base}, err
}
