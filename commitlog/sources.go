package commitlog

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A plain or a packed segment is sorted in so many passes, each of which holds its share of the records in memory, but
// no less than leastPassBytes. The file is only ever read in order, so it need not fit in the page cache.
const (
	sortPasses     = 16
	leastPassBytes = 8 << 20
)

// A source gives the records that a rewrite keeps of one segment, in the order of their ranks.
type source interface {
	// next returns the next record, which is lent until the next call, or nil after the last.
	next() (sortKey, *Record, error)
	close() error
}

// A partSource reads some parts of one sorted segment, one after the other.
type partSource struct {
	directory *directory
	files     []Segment // those that are yet to be opened
	keep      func(*Record) (bool, error)
	salvages  bool // it passes over flaws, and missing files

	file vfs.File
	scan blockScanner
	keys keyCache
}

func (s *partSource) next() (sortKey, *Record, error) {
	for s.file != nil || len(s.files) > 0 {
		if s.file == nil {
			if err := s.openNext(); err != nil {
				return 0, nil, err
			}
			continue
		}
		more, err := s.scan.nextRecord()
		if err == nil && !more {
			err = s.close()
		}
		if err != nil {
			return 0, nil, err
		}
		if !more {
			continue
		}
		r := &s.scan.record
		keep, err := s.keep(r)
		if err != nil {
			return 0, nil, err
		}
		if keep {
			return s.keys.keyOf(s.directory, r.Queue), r, nil
		}
	}
	return 0, nil, nil
}

func (s *partSource) openNext() error {
	name := s.files[0]
	s.files = s.files[1:]
	file, err := s.directory.fs.Open(s.directory.path(name), vfs.ReadOnly)
	switch {
	case errors.Is(err, fs.ErrNotExist) && s.salvages:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return s.directory.damageAt(name, 0, missingSegment)
	case err != nil:
		return err
	}
	s.file = file
	s.scan = blockScanner{directory: s.directory, segment: name, report: new(Visitor).report}
	if s.salvages {
		s.scan.report = func(Flaw) error { return nil }
	}
	return s.scan.begin(file, true)
}

func (s *partSource) close() error {
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	return file.Close()
}

// An unsortedSource sorts a plain or a packed segment. It lists the records to keep, and then fetches them in passes.
type unsortedSource struct {
	directory *directory
	segment   Segment
	rewrite   *Rewrite

	file      vfs.File
	places    []filePlace // in the order of the file
	runs      []run       // give their positions
	ranks     []uint64    // a sort key above an index of places, ascending; those that are yet to be returned
	passBytes int64

	fetched []byte // the frames of the first of those, back to back
	buf     []byte
	record  Record
}

// A filePlace is where a record lies in its file, which is under 4 GiB.
type filePlace struct{ fileOffset, size uint32 }

func (d *directory) openUnsorted(s SegmentInfo, r *Rewrite) (source, error) {
	u := &unsortedSource{directory: d, segment: s.Segment, rewrite: r}
	u.passBytes = max(s.Bytes/sortPasses, leastPassBytes)
	var keys keyCache
	w := walk{directory: d, lenient: true}
	w.Record = func(record *Record) error {
		if record.Kind.FrameOnly() {
			return nil
		}
		keep, err := r.Keep(record)
		if keep {
			u.add(keys.keyOf(d, record.Queue), record.Location, int64(record.Position-w.scan.base))
		}
		return err
	}
	if err := w.walkSegment(s.Segment, s.Next, true, false); err != nil {
		return nil, err
	}
	pace.Sort(r.Pacer, u.ranks)
	var err error
	u.file, err = d.open(s.Segment, vfs.ReadOnly)
	return u, err
}

func (u *unsortedSource) add(key sortKey, at Location, fileOffset int64) {
	if len(u.runs) == 0 || u.runs[len(u.runs)-1].positionAt(fileOffset) != at.Position {
		u.runs = append(u.runs, run{at.Position, fileOffset})
	}
	u.ranks = append(u.ranks, uint64(key)<<32|uint64(len(u.places)))
	u.places = append(u.places, filePlace{uint32(fileOffset), at.Size})
}

func (r run) positionAt(fileOffset int64) Position {
	return r.position + Position(fileOffset-r.fileOffset)
}

func (u *unsortedSource) positionOf(place filePlace) Position {
	fileOffset := int64(place.fileOffset)
	i, exact := slices.BinarySearchFunc(u.runs, fileOffset, func(r run, at int64) int { return int(r.fileOffset - at) })
	if !exact {
		i--
	}
	return u.runs[i].positionAt(fileOffset)
}

func (u *unsortedSource) next() (sortKey, *Record, error) {
	if len(u.ranks) == 0 {
		return 0, nil, nil
	}
	if len(u.fetched) == 0 {
		if err := u.fetch(); err != nil {
			return 0, nil, err
		}
	}
	key, place := sortKey(u.ranks[0]>>32), u.places[uint32(u.ranks[0])]
	u.ranks = u.ranks[1:]
	f, p := frame(u.fetched[:place.size]), u.positionOf(place)
	u.fetched = u.fetched[place.size:]
	if !f.intact(u.directory.salt, p) || u.record.decode(f, p) != nil {
		return 0, nil, u.directory.damageAt(u.segment, int64(place.fileOffset), atPosition(badRecord, p))
	}
	return key, &u.record, nil
}

// fetch reads the next records in the order of the file, and puts them down in the order of their ranks.
func (u *unsortedSource) fetch() error {
	var moves []uint64 // an index of places above where in buf the record goes
	var bytes int64
	for _, ranked := range u.ranks {
		if bytes >= u.passBytes {
			break
		}
		moves = append(moves, ranked<<32|uint64(bytes))
		bytes += int64(u.places[uint32(ranked)].size)
	}
	pace.Sort(u.rewrite.Pacer, moves)
	u.buf = slices.Grow(u.buf[:0], int(bytes))[:bytes]
	scan := scanner{file: u.file}
	for _, move := range moves {
		place := u.places[move>>32]
		b, err := scan.bytes(Position(place.fileOffset), int(place.size))
		if err != nil {
			return err
		}
		copy(u.buf[uint32(move):][:place.size], b)
		if err := u.rewrite.moved(int64(place.size)); err != nil {
			return err
		}
	}
	u.fetched = u.buf
	return nil
}

func (u *unsortedSource) close() error { return u.file.Close() }

// A merge gives the records of several sources, which are in the order of the log, in the order of their ranks.
type merge struct {
	sources []source
	heads   []mergeHead // nil before the first record
	last    int         // the source of the record that was returned last
}

type mergeHead struct {
	key    sortKey
	record *Record // nil once the source has ended
}

func (m *merge) advance(i int) (err error) {
	m.heads[i].key, m.heads[i].record, err = m.sources[i].next()
	return err
}

func (m *merge) next() (sortKey, *Record, error) {
	if len(m.sources) == 0 {
		return 0, nil, nil
	}
	if m.heads == nil {
		m.heads = make([]mergeHead, len(m.sources))
		for i := 1; i < len(m.sources); i++ {
			if err := m.advance(i); err != nil {
				return 0, nil, err
			}
		}
	}
	before := m.heads[m.last]
	if err := m.advance(m.last); err != nil {
		return 0, nil, err
	}
	if now := m.heads[m.last]; before.record == nil || now.record == nil || now.key != before.key {
		m.last = m.least()
	}
	return m.heads[m.last].key, m.heads[m.last].record, nil
}

// least returns the first source whose record has the lowest key.
func (m *merge) least() (least int) {
	for i, h := range m.heads {
		if h.record != nil && (m.heads[least].record == nil || h.key < m.heads[least].key) {
			least = i
		}
	}
	return least
}

func (m *merge) close() (err error) {
	for _, s := range m.sources {
		err = errors.Join(err, s.close())
	}
	return err
}
