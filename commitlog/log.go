package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/vfs"
)

// A Cache keeps copies of records that had to be read from the disk. It may forget any of them.
type Cache interface {
	// Get returns the bytes that were put at p.
	Get(p Position) ([]byte, bool)
	// Has reports whether Get would find p, without counting as a use.
	Has(p Position) bool
	// Put offers a record, whose bytes will not change.
	Put(p Position, record []byte)
}

// Config is what a Log needs from its owner.
type Config struct {
	FS              vfs.FS
	Dir             string
	ID              StoreID
	MaxOpenSegments int   // how many segments stay open and mapped between reads
	Cache           Cache // may be nil
	Logger          *slog.Logger
}

// A Log is the reading side of the commit log. It is safe for concurrent use.
type Log struct {
	folder
	segments segmentSet
	cache    Cache
}

// Identify returns the identity of the log in dir, and writes nothing. It fails with fs.ErrNotExist
// if there is no segment, and with errs.NotStore if the files are another program's.
func Identify(fsys vfs.FS, dir string) (StoreID, error) {
	bases, err := listSegments(fsys, dir)
	if err != nil {
		return StoreID{}, err
	}
	failure := fmt.Errorf("no segment in %s: %w", dir, fs.ErrNotExist)
	for _, base := range bases {
		path := segmentPath(dir, base)
		b, err := vfs.ReadPrefix(fsys, path, segmentHeaderBytes)
		if err != nil {
			return StoreID{}, err
		}
		h, err := decodeSegmentHeader(path, b)
		switch {
		case !errors.Is(err, errs.Damaged):
			return h.id, err
		case base != bases[0]: // the first segment's failure is the one to report
		case resemblesHeader(b):
			failure = err
		default:
			failure = fmt.Errorf("%w: %s is not a Braid segment", errs.NotStore, path)
		}
	}
	return StoreID{}, failure
}

// Create makes an empty log in dir, durably. After a crash there is a whole log or none.
func Create(fsys vfs.FS, dir string, id StoreID) error {
	if err := vfs.MakeDir(fsys, dir); err != nil {
		return err
	}
	return vfs.WriteFile(fsys, segmentPath(dir, 0), segmentHeader{id: id}.encode())
}

// Open lists the segments of a log. It opens none of them.
func Open(c Config) (*Log, error) {
	l := &Log{folder: folder{c.FS, c.Dir, c.ID, saltOf(c.ID)}, cache: c.Cache}
	l.segments.init(&l.folder, c.MaxOpenSegments, c.Logger)
	if err := l.Relist(); err != nil {
		return nil, err
	}
	return l, nil
}

// Relist learns of the segments that another process has added.
func (l *Log) Relist() error {
	bases, err := listSegments(l.fs, l.dir)
	l.segments.add(bases...)
	return err
}

// Usage returns how many segments hold the log up to its end, and their bytes. If a file stops
// short of the next, the counts come with an *errs.Damage.
func (l *Log) Usage(end Position) (segments int, bytes int64, damage error) {
	list := l.segments.all()
	n, _ := searchSegments(list, end)
	if n == 0 || list[0].base != 0 {
		damage = l.damage(0, 0, "the segment is missing")
	}
	for i, seg := range list[:n] {
		want := int64(end - seg.base)
		if i+1 < n {
			want = int64(list[i+1].base - seg.base)
		}
		size, err := vfs.FileSize(l.fs, l.path(seg.base))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, 0, err
		}
		if size < want && damage == nil {
			damage = l.damage(seg.base, seg.base+Position(size), pastTheEnd)
		}
		bytes += min(size, want)
	}
	return n, bytes, damage
}

// Close turns new reads away. A segment that a Reader is using stays mapped until it moves on.
func (l *Log) Close() { l.segments.close() }
