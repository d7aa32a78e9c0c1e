package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

const packBufferBytes = 256 << 10

// A Rewrite replaces neighbouring sealed segments by one packed segment.
type Rewrite struct {
	Base, End Position
	// Sources are those of the segments that may hold something to keep. The rest are not read.
	Sources []SegmentInfo
	// Keep decides on each record. Witnesses and seals go without asking.
	Keep func(*Record) (bool, error)
	// Lifetimes, if set, has those of the records that go by the time of the last decision. The segments that
	// were packed before add theirs.
	Lifetimes *Lifetimes
	// Settle is called after the last decision. It makes durable all that they rested on, and
	// returns how far that is, and the time.
	Settle func() (asOf Position, now Stamp, err error)
}

// Rewrite builds the packed segment under a temporary name, syncs it, reads it back, and only then
// gives it the name that puts it in force. The files that it replaces stay until RemoveObsolete. One
// runs at a time. It returns the new file's size.
func (l *Log) Rewrite(r Rewrite) (int64, error) {
	return l.pack(r.Base, r.End, r.Settle, func(p *packer) error {
		w := walk{directory: &l.directory, forgiving: true}
		w.Record = func(record *Record) error {
			if record.Kind.FrameOnly() {
				return nil
			}
			if keep, err := r.Keep(record); !keep || err != nil {
				return err
			}
			return p.add(record.Position, w.frame)
		}
		for _, s := range r.Sources {
			if err := w.walkSegment(s.Segment, s.Next, true, false); err != nil {
				return err
			}
		}
		if r.Lifetimes != nil {
			p.lifetimes = *r.Lifetimes
		}
		return l.inheritLifetimes(p, r.Sources)
	})
}

func (l *Log) inheritLifetimes(p *packer, sources []SegmentInfo) error {
	for _, s := range sources {
		if !s.Packed() {
			continue
		}
		c, err := l.Cleaning(s.Segment)
		if err != nil {
			return err
		}
		for _, life := range c.Lifetimes {
			p.lifetimes.Add(life)
		}
	}
	return nil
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

func (p *packer) add(at Position, f frame) error {
	if p.size()+int64(len(f)) > math.MaxUint32 {
		return errors.New("a packed segment has outgrown 4 GiB")
	}
	if at != p.next {
		p.table.add(run{at, p.size()})
	}
	p.buf, p.next = append(p.buf, f...), at+Position(len(f))
	if p.records++; len(p.buf) < packBufferBytes {
		return nil
	}
	return p.flush()
}

func (p *packer) flush() error {
	_, err := p.file.WriteAt(p.buf, p.flushed)
	p.flushed, p.buf = p.size(), p.buf[:0]
	return err
}

func (p *packer) finish(s Segment, now Stamp) error {
	p.table.add(run{s.End, p.size()})
	lifetimes := p.lifetimes.encode()
	p.buf = append(p.buf, p.table.bytes...)
	p.buf = append(p.buf, lifetimes...)
	p.buf = append(p.buf, encodeFooter(s, now, p.table.len(), lifetimes)...)
	if err := p.flush(); err != nil {
		return err
	}
	return p.file.Sync()
}

// pack puts in force a packed segment of what fill adds, and returns its size.
func (l *Log) pack(base, end Position, settle func() (Position, Stamp, error), fill func(*packer) error) (int64, error) {
	s := Segment{Base: base}
	temp := l.path(s) + vfs.TempSuffix
	file, err := l.fs.Create(temp)
	if err != nil {
		return 0, err
	}
	p := packer{file: file, buf: segmentHeader{l.id, base}.encode(), table: table{seed: tableSeed(l.salt, base)}}
	var now Stamp
	if s.End, err = end, fill(&p); err == nil {
		s.AsOf, now, err = settle()
	}
	if err == nil {
		err = p.finish(s, now)
	}
	if err == nil {
		err = l.readBack(temp, s, &p)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = l.fs.Rename(temp, l.path(s))
	}
	if err != nil {
		return 0, errors.Join(err, l.fs.Remove(temp))
	}
	if err := l.fs.SyncDir(l.dir); err != nil {
		return 0, err
	}
	l.segments.replace(s)
	return p.size(), nil
}

// readBack checks a packed segment before it becomes the only copy of its records.
func (l *Log) readBack(path string, s Segment, p *packer) error {
	var records int64
	w := walk{directory: &directory{fs: l.fs, lone: path, id: l.id, salt: l.salt}, segment: s}
	w.Record = func(*Record) error {
		records++
		return nil
	}
	err := w.begin(p.file)
	if err == nil {
		err = w.packed()
	}
	if err == nil && records != p.records {
		err = fmt.Errorf("it has %d records of %d", records, p.records)
	}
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
	if err != nil || len(found.spent) == 0 {
		return err
	}
	// The writer before this one may have died before the replacement's name was durable.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	for _, name := range found.spent {
		if failure := l.fs.Remove(filepath.Join(l.dir, name)); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return errors.Join(err, l.fs.SyncDir(l.dir))
}
