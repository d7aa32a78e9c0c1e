package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Config is what a Log needs from its owner.
type Config struct {
	FS              vfs.FS
	Dir             string
	ID              StoreID
	MaxOpenSegments int   // how many segments stay open and mapped between reads
	MapAheadBytes   int64 // how far past its end to map a segment that another process is writing
	Cache           Cache // may be nil
	Logger          *slog.Logger
}

// A Log is the reading side of the commit log. It is safe for concurrent use.
type Log struct {
	directory
	segments segmentSet
	cache    Cache
	mapAhead int64
}

// Identify returns the identity of the log in dir, and writes nothing. It fails with fs.ErrNotExist
// if there is no segment, and with errs.NotStore if the files are another program's.
//
// Every store has a first segment of the same name, so one is easily copied into the wrong store.
// If the first and the last disagree, the majority of all segments decides, together with the
// identities in others, such as the checkpoint's.
func Identify(fsys vfs.FS, dir string, others ...StoreID) (StoreID, error) {
	found, err := list(fsys, dir)
	if err != nil {
		return StoreID{}, err
	}
	d := directory{fs: fsys, dir: dir}
	first, err := d.firstIdentity(slices.All(found.current))
	if err != nil {
		return first, err
	}
	last, err := d.firstIdentity(slices.Backward(found.current))
	if err != nil {
		return first, err
	}
	if last == first {
		return first, nil
	}
	for _, s := range found.current {
		if id, err := d.firstIdentity(slices.All([]Segment{s})); err == nil {
			others = append(others, id)
		}
	}
	votes := map[StoreID]int{}
	winner := first
	for _, id := range others {
		votes[id]++
		if votes[id] >= votes[winner] {
			winner = id
		}
	}
	return winner, nil
}

// firstIdentity returns the identity in the first of some segments whose header can be read.
func (d *directory) firstIdentity(segments iter.Seq2[int, Segment]) (StoreID, error) {
	failure := fmt.Errorf("no segment in %s: %w", d.dir, fs.ErrNotExist)
	for _, s := range segments {
		b, err := vfs.ReadPrefix(d.fs, d.path(s), segmentHeaderBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue // cleaned just now, by another process
		}
		if err != nil {
			return StoreID{}, err
		}
		h, err := decodeSegmentHeader(d.path(s), b)
		switch {
		case !errors.Is(err, errs.Damaged):
			return h.id, err
		case correctable(b, &h):
			return h.id, nil
		case !errors.Is(failure, fs.ErrNotExist): // the first failure is the one to report
		case resemblesHeader(b):
			failure = err
		default:
			failure = fmt.Errorf("%w: %s is not a Braid segment", errs.NotStore, d.path(s))
		}
	}
	return StoreID{}, failure
}

// Create makes an empty log in dir, durably. After a crash there is a whole log or none.
func Create(fsys vfs.FS, dir string, id StoreID) error {
	if err := vfs.MakeDir(fsys, dir); err != nil {
		return err
	}
	d := directory{fs: fsys, dir: dir}
	return vfs.WriteFile(fsys, d.path(Segment{}), segmentHeader{id: id}.encode())
}

// Open lists the segments of a log. It opens none of them.
func Open(c Config) (*Log, error) {
	l := &Log{
		directory: directory{fs: c.FS, dir: c.Dir, id: c.ID, salt: saltOf(c.ID)},
		cache:     c.Cache,
		mapAhead:  c.MapAheadBytes,
	}
	l.segments.init(&l.directory, c.Cache, c.MaxOpenSegments, c.Logger)
	if err := l.Relist(); err != nil {
		return nil, err
	}
	return l, nil
}

// Relist reads the directory again, to learn which segments another process has added or cleaned.
func (l *Log) Relist() error { return l.segments.relist() }

// Replace calls install, which puts another directory in the log's place, and then lists that. The new log must hold
// the same records at the same positions, apart from cleaning. Readers may run meanwhile; a Writer may not.
func (l *Log) Replace(install func() error) error { return l.segments.replaceAll(install) }

// names returns the current segments, in order.
func (l *Log) names() []Segment { return l.segments.list.Load().names }

// cleanedSince reports whether any of some segments has been replaced on disk.
func (l *Log) cleanedSince(segments []Segment) bool { return l.cleanedPast(0, segments) }

// cleanedPast is cleanedSince for the part of the log that follows a position.
func (l *Log) cleanedPast(p Position, segments []Segment) bool {
	found, err := list(l.fs, l.dir)
	if err != nil {
		return false
	}
	for _, s := range found.current {
		if s.Rewritten() && s.End > p && indexOfName(segments, s) < 0 {
			return true
		}
	}
	return false
}

// CleanedWithin reports whether cleaning may have removed a message or a mark from from..to-1.
func (l *Log) CleanedWithin(from, to Position) bool {
	segments := l.names()
	for i := indexOf(segments, to-1); from < to && i >= 0; i-- {
		s := segments[i]
		if s.cleaned() && s.End > from {
			return true
		}
		if s.Base <= from && (!s.Sorted() || s.Part == 0) {
			break
		}
	}
	return false
}

// A SegmentInfo is a file with the extent of its segment.
type SegmentInfo struct {
	Segment
	Next  Position // where the next segment starts, or the log ends
	Bytes int64    // in the file, not counting space allocated ahead
}

// Segments describes the files that hold the log up to its end. It opens only rewritten ones, once.
func (l *Log) Segments(end Position) ([]SegmentInfo, error) {
	var infos []SegmentInfo
	list := l.segments.list.Load()
	for _, s := range list.segments {
		next := end
		if i := indexOf(list.names, s.Base) + 1; i < len(list.names) {
			next = min(list.names[i].Base, end)
		}
		if s.Base >= end {
			break
		}
		bytes := int64(next - s.Base)
		if s.Rewritten() && s.bytes.Load() == 0 {
			size, err := vfs.FileSize(l.fs, l.path(s.Segment))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			s.bytes.Store(size)
		}
		if s.Rewritten() {
			bytes = s.bytes.Load()
		}
		infos = append(infos, SegmentInfo{s.Segment, next, bytes})
	}
	return infos, nil
}

// FileBytes returns about how much there is to read in all segments.
func (l *Log) FileBytes() (bytes int64) {
	for _, s := range l.names() {
		size, _ := vfs.FileSize(l.fs, l.path(s)) // a file that cannot be opened has nothing to read
		bytes += size
	}
	return bytes
}

// InFormat1 reports whether every segment was begun by a release of format 1.
func (l *Log) InFormat1() (bool, error) {
	for _, s := range slices.Backward(l.names()) { // The last is the likeliest to be newer.
		f, err := l.fs.Open(l.path(s), vfs.ReadOnly)
		if errors.Is(err, fs.ErrNotExist) { // A writer has replaced it, perhaps in a newer format.
			return false, nil
		}
		if err != nil {
			return false, err
		}
		old, err := inFormat1(f)
		if err := errors.Join(err, f.Close()); err != nil || !old {
			return false, err
		}
	}
	return true, nil
}

// CheckLengths looks at every file's length, and fails with an *errs.Damage for the first segment
// that is missing or stops short of the next.
func (l *Log) CheckLengths(segments []SegmentInfo) error {
	if len(segments) == 0 || segments[0].Base != 0 {
		return l.damageAt(Segment{}, 0, missingSegment)
	}
	for i, s := range segments {
		if s.Sorted() && !hasNeighbourParts(segments, i) {
			return l.damageAt(s.Segment, 0, missingPart)
		}
		size, err := vfs.FileSize(l.fs, l.path(s.Segment))
		switch {
		case errors.Is(err, fs.ErrNotExist) && l.cleanedSince([]Segment{s.Segment}):
		case errors.Is(err, fs.ErrNotExist):
			return l.damageAt(s.Segment, 0, missingSegment)
		case err != nil:
			return err
		case size < s.Bytes-trailerBytes || s.Rewritten() && s.End < s.Next:
			return l.damageAt(s.Segment, size, pastTheEnd)
		}
	}
	return nil
}

// hasNeighbourParts reports whether a part comes with the one before it and the one after it, where those exist.
func hasNeighbourParts(segments []SegmentInfo, i int) bool {
	s := segments[i]
	has := func(j int) bool {
		number := s.Part + j - i
		return number < 0 || number == s.Parts || j >= 0 && j < len(segments) &&
			segments[j].sameSegment(s.Segment) && segments[j].Part == number
	}
	return has(i-1) && has(i+1)
}

// Contents describes a current part of a sorted segment.
func (l *Log) Contents(s Segment) (*Contents, error) {
	list := l.segments.list.Load()
	i := indexOfName(list.names, s)
	if i < 0 {
		return nil, ErrCleaned
	}
	return l.segments.contents(list.segments[i])
}

// A Place finds the part that has a record of one queue.
type Place struct{ key sortKey }

// PlaceOf returns the place of a queue in the order of sorted segments.
func (l *Log) PlaceOf(queue QueueName) Place { return Place{l.sortKeyOf(queue)} }

// Holds reports whether the part is the one that has a record, given that its segment does.
func (c *Contents) Holds(queue Place, p Position) bool { return c.holds(rank{queue.key, p}) }

// Close makes new reads fail. A segment that a Reader is using stays mapped until that Reader moves on.
func (l *Log) Close() { l.segments.close() }
