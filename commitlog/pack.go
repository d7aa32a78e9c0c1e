package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/base/vfs"
)

const packBufferBytes = 256 << 10

// A Rewrite replaces neighbouring sealed segments by a packed or a sorted one, or one part of a sorted segment by
// another.
type Rewrite struct {
	Base, End Position
	// PartBytes, if set, asks for a sorted segment, with no file that is larger unless one record is.
	PartBytes int64
	// Part, if set, is the one part that is replaced.
	Part Segment
	// Sources are those of the replaced files that may hold something to keep. The rest are not read. For a sorted
	// segment, they are all.
	Sources []SegmentInfo
	// Keep decides on each record. Witnesses and seals go without asking.
	Keep func(*Record) (bool, error)
	// Lifetimes, if set, must hold the lifetimes of the removed records once Keep has been called for the last
	// time. Rewrite adds those that the packed ones among the Sources had recorded.
	Lifetimes *Lifetimes
	// Barrier is called after the last decision. It syncs the log as far as the decisions relied on it, and
	// returns that position and the time.
	Barrier func() (asOf Position, now Stamp, err error)
	// Moved, if set, is told of the bytes that sorting moves after Keep has decided on them. It may wait, or fail.
	Moved func(bytes int64) error
	// Pacer, if set, paces the long computations between those calls.
	Pacer *pace.Pacer

	inherited bool // Lifetimes has those of the Sources already
}

func (r *Rewrite) moved(bytes int64) error {
	if r.Moved == nil {
		return nil
	}
	return r.Moved(bytes)
}

// Rewrite builds the new files under temporary names, syncs them, reads them back, and only then
// gives them the names that put them in force. The files that it replaces stay until RemoveObsolete. One
// runs at a time. It returns the new files' size.
func (l *Log) Rewrite(r Rewrite) (int64, error) {
	switch {
	case r.PartBytes != 0:
		return l.sort(r)
	case r.Part.Sorted():
		return l.rewritePart(l, r, false)
	}
	return l.pack(r.Base, r.End, r.Barrier, func(p *packer) error {
		w := walk{directory: &l.directory, lenient: true}
		w.Record = func(record *Record) error {
			if record.Kind.FrameOnly() {
				return nil
			}
			keep, err := r.Keep(record)
			if err != nil {
				return err
			}
			if !keep {
				return nil
			}
			return p.add(record.Position, w.frame)
		}
		for _, s := range r.Sources {
			if err := w.walkSegment(s.Segment, s.Next, true, false); err != nil {
				return err
			}
		}
		var err error
		p.lifetimes, err = l.lifetimesAfter(&r)
		return err
	})
}

// lifetimesAfter returns the lifetimes of all that a rewrite has removed, and that its sources had.
func (l *Log) lifetimesAfter(r *Rewrite) (all Lifetimes, _ error) {
	if r.Lifetimes != nil {
		all = *r.Lifetimes
	}
	for _, s := range r.Sources {
		if !s.Rewritten() || r.inherited {
			continue
		}
		c, err := l.Cleaning(s.Segment)
		if err != nil {
			return all, err
		}
		for _, life := range c.Lifetimes {
			all.Add(life)
		}
	}
	return all, nil
}

// A packer writes a packed segment.
type packer struct {
	file    vfs.File
	buf     []byte
	flushed int64
	table   table
	next    Position // at which a record would continue the last run
	records int64

	lifetimes Lifetimes
}

func (p *packer) size() int64 { return p.flushed + int64(len(p.buf)) }

// add appends a record's bytes, and starts a new run unless the record followed the last one in the log.
func (p *packer) add(at Position, f frame) error {
	if p.size()+int64(len(f)) > math.MaxUint32 {
		return errors.New("a packed segment has outgrown 4 GiB")
	}
	if at != p.next {
		p.table.add(run{at, p.size()})
	}
	p.buf = append(p.buf, f...)
	p.next = at + Position(len(f))
	p.records++
	if len(p.buf) < packBufferBytes {
		return nil
	}
	return p.flush()
}

func (p *packer) flush() error {
	_, err := p.file.WriteAt(p.buf, p.flushed)
	p.flushed = p.size()
	p.buf = p.buf[:0]
	return err
}

// finish writes the table, the lifetimes and the footer, and syncs the file.
func (p *packer) finish(s Segment, now Stamp) error {
	p.table.add(run{s.End, p.size()})
	lifetimes := p.lifetimes.encode(Moment{Length: s.AsOf, At: now})
	p.buf = append(p.buf, p.table.bytes...)
	p.buf = append(p.buf, lifetimes...)
	p.buf = append(p.buf, encodeFooter(s, now, p.table.len(), lifetimes)...)
	if err := p.flush(); err != nil {
		return err
	}
	return p.file.Sync()
}

// A barrierFunc syncs the log as far as a packed segment relies on it, and returns that position and the time.
type barrierFunc func() (asOf Position, now Stamp, err error)

// pack writes a packed segment of the records that fill adds, and renames it into place, which replaces the
// segments in base..end-1. It returns the file's size.
func (l *Log) pack(base, end Position, barrier barrierFunc, fill func(*packer) error) (int64, error) {
	temp := l.path(Segment{Base: base}) + vfs.TempSuffix
	file, err := l.fs.Create(temp)
	if err != nil {
		return 0, err
	}
	p := packer{file: file, buf: segmentHeader{l.id, base}.encode(), table: table{seed: tableSeed(l.salt, base)}}
	s := Segment{Base: base, End: end}
	write := func() (err error) {
		if err := fill(&p); err != nil {
			return err
		}
		var now Stamp
		if s.AsOf, now, err = barrier(); err != nil {
			return err
		}
		if err := p.finish(s, now); err != nil {
			return err
		}
		return l.readBack(temp, s, &p)
	}
	err = write()
	if err := errors.Join(err, file.Close()); err != nil {
		return 0, errors.Join(err, l.fs.Remove(temp))
	}
	s = s.after(l.names())
	if err := l.fs.Rename(temp, l.path(s)); err != nil {
		return 0, errors.Join(err, l.fs.Remove(temp))
	}
	return p.size(), l.commit(s)
}

// commit makes the names of some rewritten files durable, and lists them. They are in force even if that fails, and
// RemoveObsolete syncs the directory again before it removes what they replace.
func (l *Log) commit(files ...Segment) error {
	err := l.fs.SyncDir(l.dir)
	l.segments.replace(files...)
	return err
}

// readBack checks a packed segment before it becomes the only copy of its records.
func (l *Log) readBack(path string, s Segment, p *packer) error {
	var records int64
	w := walk{directory: &directory{fs: l.fs, lone: path, id: l.id, salt: l.salt}, segment: s}
	w.Record = func(*Record) error {
		records++
		return nil
	}
	check := func() error {
		if err := w.begin(p.file); err != nil {
			return err
		}
		if err := w.packed(); err != nil {
			return err
		}
		if records != p.records {
			return fmt.Errorf("it has %d records of %d", records, p.records)
		}
		return nil
	}
	err := check()
	if errors.Is(err, errs.Damaged) || err != nil && records != p.records {
		// The store itself is not damaged, so the error must not say that it is.
		return fmt.Errorf("%s does not read back as it was written: %s", path, err.Error())
	}
	return err
}

// RemoveObsolete removes, durably, the segments that have been replaced and those that a crash left
// unfinished. Readers that have one mapped are not disturbed; on systems that refuse to remove such
// a file, it fails until they let go. It must not run beside Rewrite.
func (l *Log) RemoveObsolete() error {
	found, err := list(l.fs, l.dir)
	if err != nil {
		return err
	}
	if len(found.obsolete) == 0 {
		return nil
	}
	// The writer before this one may have died before the replacement's name was durable.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	for _, name := range found.obsolete { // in order, so a sorted segment's first source is the first to go
		if failure := l.fs.Remove(filepath.Join(l.dir, name)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return errors.Join(err, l.fs.SyncDir(l.dir))
}
