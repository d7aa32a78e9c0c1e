package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
)

// sort replaces whole segments of any kind by a sorted one.
func (l *Log) sort(r Rewrite) (_ int64, err error) {
	if r.End-r.Base > MaxSortedSpan {
		return 0, fmt.Errorf("a sorted segment cannot cover %d positions", r.End-r.Base)
	}
	// Parts that a crash has left of another attempt must not complete this one.
	if err := l.RemoveObsolete(); err != nil {
		return 0, err
	}
	s := sorting{log: l, Rewrite: &r, name: Segment{Base: r.Base, End: r.End, KeepsAll: true}, limit: r.PartBytes}
	r.Keep = s.noteRemovals(r.Keep)
	if err := s.survey(l); err != nil {
		return 0, err
	}
	var m merge
	defer func() { err = errors.Join(err, m.close()) }()
	for rest := r.Sources; len(rest) > 0; {
		n := max(rest[0].Parts, 1)
		source, err := l.openSource(rest[:min(n, len(rest))], &r)
		if err != nil {
			return 0, err
		}
		m.sources = append(m.sources, source)
		rest = rest[n:]
	}
	return s.run(&m)
}

// openSource opens the segment that some files are the whole of.
func (l *Log) openSource(files []SegmentInfo, r *Rewrite) (source, error) {
	first := files[0]
	if !first.Sorted() {
		return l.openUnsorted(first, r)
	}
	names := make([]Segment, len(files))
	for i, s := range files {
		names[i] = s.Segment
	}
	last := files[len(files)-1]
	if len(files) < first.Parts || !last.sameSegment(first.Segment) {
		return nil, l.damageAt(first.Segment, 0, missingPart)
	}
	if last.End < last.Next {
		return nil, l.damageAt(Segment{Base: last.End}, 0, missingSegment)
	}
	return &partSource{directory: &l.directory, files: names, keep: r.Keep}, nil
}

// rewritePart writes a part of a sorted segment again, with new symbols, and leaves the other parts as they are. It
// reads the part from a log that may be another.
func (l *Log) rewritePart(from *Log, r Rewrite, salvages bool) (_ int64, err error) {
	part := r.Part
	name := part
	name.End = min(part.End, r.End)
	name.KeepsAll = part.KeepsAll && !salvages && len(r.Sources) > 0
	s := sorting{log: l, Rewrite: &r, name: name, limit: math.MaxInt64}
	keep := s.noteRemovals(r.Keep)
	read := func(keep func(*Record) (bool, error)) *partSource {
		source := &partSource{directory: &from.directory, keep: keep, salvages: salvages}
		if len(r.Sources) > 0 {
			source.files = []Segment{part}
		}
		return source
	}

	// The records have to fit one file again, so the symbols are trained on a sample of all that stay.
	var removed []Position
	s.sample, err = sampleOf(read(func(record *Record) (bool, error) {
		kept, err := keep(record)
		if !kept {
			removed = append(removed, record.Position)
		}
		return kept, err
	}))
	if err != nil {
		return 0, err
	}
	source := read(func(record *Record) (bool, error) {
		if len(removed) == 0 || removed[0] != record.Position {
			return true, nil
		}
		removed = removed[1:]
		return false, nil
	})
	defer func() { err = errors.Join(err, source.close()) }()
	return s.run(source)
}

// A sorting writes the parts of one sorted segment, or one part again.
type sorting struct {
	*Rewrite
	log   *Log
	name  Segment // of the part that comes next, as far as it is known
	limit int64
	// sample is set if one part is written again, and is of its records. Otherwise each part takes its own.
	sample *bodySample

	expectedBytes int64 // of the records that are yet to be written
	written       []Segment
	bytes         int64
}

// noteRemovals returns keep, changed so that the parts' names say whether it has refused a user's record.
func (s *sorting) noteRemovals(keep func(*Record) (bool, error)) func(*Record) (bool, error) {
	return func(r *Record) (bool, error) {
		kept, err := keep(r)
		if !kept && !r.Queue.Internal() && r.Position < s.name.End {
			s.name.KeepsAll = false
		}
		return kept, err
	}
}

// survey learns from the sources how much there is to write, and whether they lack anything.
func (s *sorting) survey(l *Log) error {
	for _, source := range s.Sources {
		s.name.KeepsAll = s.name.KeepsAll && !source.cleaned()
		if !source.Sorted() {
			s.expectedBytes += source.Bytes
			continue
		}
		c, err := l.Contents(source.Segment)
		if err != nil {
			return err
		}
		s.expectedBytes += c.RecordBytes
	}
	return nil
}

// run writes the parts, and then gives them the names that put them in force. It returns their size.
func (s *sorting) run(records source) (int64, error) {
	if err := s.writeParts(records); err != nil {
		return 0, errors.Join(err, s.discard())
	}
	for i := range s.written {
		name := &s.written[i]
		name.KeepsAll = s.name.KeepsAll
		if s.sample == nil {
			name.Parts = len(s.written)
		}
		*name = name.after(s.log.names())
	}
	for _, name := range s.written {
		if err := s.log.fs.Rename(s.log.tempPath(name), s.log.path(name)); err != nil {
			return 0, errors.Join(err, s.discard()) // What has been renamed lacks a part, and so is obsolete.
		}
	}
	return s.bytes, s.log.commit(s.written...)
}

// discard removes the temporary files.
func (s *sorting) discard() (err error) {
	for _, name := range slices.Concat(s.written, []Segment{s.name}) {
		if failure := s.log.fs.Remove(s.log.tempPath(name)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s *sorting) writeParts(records source) error {
	key, r, err := records.next()
	if err != nil {
		return err
	}
	for len(s.written) == 0 || r != nil {
		if len(s.written) == maxParts {
			return fmt.Errorf("a sorted segment cannot have more than %d parts", maxParts)
		}
		w, err := s.log.createPart(s.name, s.limit, min(s.expectedBytes, s.limit), s.Pacer)
		if err != nil {
			return err
		}
		if s.sample != nil {
			w.useSymbols(s.sample)
		}
		key, r, err = s.fill(w, records, key, r)
		if err == nil {
			err = s.finish(w, r == nil)
		}
		if err := errors.Join(err, w.file.Close()); err != nil {
			return err
		}
		s.written = append(s.written, w.name)
		s.bytes += w.flushed
		s.name.Part++
	}
	return nil
}

// fill gives a part records, starting with one that has been read, and returns the first that it has no room for.
func (s *sorting) fill(w *partWriter, records source, key sortKey, r *Record) (_ sortKey, _ *Record, err error) {
	for r != nil && (s.sample != nil || !w.endsBefore(key, r, s.limit)) {
		if err := w.add(key, r); err != nil {
			return 0, nil, err
		}
		s.expectedBytes -= int64(r.Size)
		if err := s.moved(int64(r.Size)); err != nil {
			return 0, nil, err
		}
		if key, r, err = records.next(); err != nil {
			return 0, nil, err
		}
	}
	return key, r, nil
}

// finish completes and checks a part. The last one takes the lifetimes, which are known only by then.
func (s *sorting) finish(w *partWriter, last bool) error {
	var lifetimes Lifetimes
	if last {
		var err error
		if lifetimes, err = s.log.lifetimesAfter(s.Rewrite); err != nil {
			return err
		}
	}
	asOf, now, err := s.Barrier()
	if err != nil {
		return err
	}
	if err := w.finish(Moment{Length: asOf, At: now}, &lifetimes); err != nil {
		return err
	}
	return w.readBack(s.moved)
}
