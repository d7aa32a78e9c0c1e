package commitlog

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A repair gives the log a new last segment, and packs each flawed one without its bad bytes. The
// new segment is written first, under pendingName, and renamed last. While it waits there the log
// does not open, and a repair that starts again knows from it where the old log ends.
const pendingName = "repair-in-progress"

func (d *directory) pendingPath() string { return filepath.Join(d.dir, pendingName) }

// UnfinishedRepair returns where the log ended when an unfinished repair began, or zero if there is none.
func (l *Log) UnfinishedRepair() (end Position, err error) {
	b, err := vfs.ReadPrefix(l.fs, l.pendingPath(), segmentHeaderBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	h, err := decodeSegmentHeader(l.pendingPath(), b)
	return h.base, err
}

// CheckRepairComplete fails with an *errs.Damage while a repair is unfinished.
func (l *Log) CheckRepairComplete() error {
	end, err := l.UnfinishedRepair()
	if err != nil {
		return err
	}
	if end != 0 {
		return &errs.Damage{File: l.pendingPath(), Reason: "a repair was begun and not finished; run it again"}
	}
	return nil
}

// lastRepairName is a file that says where the log ended when it was last repaired. Cleaning leaves the same
// traces as a repair, so without it a backup would replace its good copy of what the repair has lost.
const lastRepairName = "last-repair"

// LastRepair returns where the log ended when it was last repaired, or zero if it never was.
func (l *Log) LastRepair() (Position, error) {
	text, err := vfs.ReadPrefix(l.fs, filepath.Join(l.dir, lastRepairName), nameDigits)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if s, ok := parseSegmentName(string(text)); ok {
		return s.Base, nil
	}
	return Origin, nil // the file is corrupt, but shows that there has been a repair
}

// BeginRepair commits the log to a repair. end is what Survey returned, and records are to follow
// the repaired log.
func (l *Log) BeginRepair(end Position, records []Record) error {
	if err := vfs.WriteFile(l.fs, filepath.Join(l.dir, lastRepairName), []byte(padded(end))); err != nil {
		return err
	}
	return vfs.WriteFile(l.fs, l.pendingPath(), l.encodeSegment(end, records))
}

// encodeSegment returns a plain segment in which each of some records is a batch, and sets their locations.
func (l *Log) encodeSegment(base Position, records []Record) []byte {
	b := segmentHeader{l.id, base}.encode()
	for i := range records {
		r := &records[i]
		r.Location = Location{base + Position(len(b)), uint32(r.EncodedBytes())}
		b = append(b, make([]byte, r.Size)...)
		r.encode(b[r.Position-base:], l.salt, r.Position, true)
	}
	return b
}

// FinishRepair carries out the repair that has been begun. It may be interrupted and called again.
// The caller has put aside the bad bytes, and has removed the checkpoint.
func (l *Log) FinishRepair(end Position, now Stamp, progress func(*Record) error) error {
	segments := l.names()
	past := indexFrom(segments, end)
	if err := l.removeAll(segments[past:]); err != nil {
		return err
	}
	segments = segments[:past]
	if len(segments) == 0 || segments[0].Base != 0 {
		segments = slices.Insert(segments, 0, Segment{})
	}
	for files, next := range eachSegment(segments, end) {
		s := files[0]
		if s.Sorted() {
			if err := l.repairParts(files, end, now, progress); err != nil {
				return err
			}
			s = Segment{Base: s.End} // which is missing, if there is room for it
		}
		if s.Base >= next {
			continue
		}
		if err := l.repairSegment(s, next, end, now, progress); err != nil {
			return err
		}
	}
	if err := vfs.UnlessInUse(l.RemoveObsolete()); err != nil {
		return err
	}
	if err := l.fs.Rename(l.pendingPath(), l.path(Segment{Base: end})); err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir)
}

// repairParts writes each flawed part of a sorted segment again with its intact records, and each missing one empty.
func (l *Log) repairParts(files []Segment, end Position, now Stamp, progress func(*Record) error) error {
	for _, s := range slices.Concat(files, missingParts(files)) {
		w := walk{directory: &l.directory, Visitor: Visitor{Record: progress}}
		err := w.walkSorted([]Segment{s}, false)
		if err == nil {
			continue
		}
		if !errors.Is(err, errs.Damaged) {
			return err
		}
		var lifetimes Lifetimes
		lifetimes.Add(LifetimeOfAll(s)) // since nothing is known of the lost records
		_, err = l.rewritePart(l, Rewrite{
			Base: s.Base, End: s.End, Part: s, Sources: []SegmentInfo{{Segment: s}},
			Lifetimes: &lifetimes, inherited: true,
			Keep:    func(r *Record) (bool, error) { return true, progress(r) },
			Barrier: func() (Position, Stamp, error) { return end, now, nil },
		}, true)
		if err != nil {
			return err
		}
	}
	return nil
}

// repairSegment packs the intact records of a segment, unless it is whole and sealed as it is.
func (l *Log) repairSegment(s Segment, next, end Position, now Stamp, progress func(*Record) error) error {
	w := walk{directory: &l.directory, Visitor: Visitor{Record: progress}}
	if s.Rewritten() || next < end {
		if err := w.walkSegment(s, next, true, true); !errors.Is(err, errs.Damaged) {
			return err
		}
	}
	barrier := func() (Position, Stamp, error) { return end, now, nil }
	_, err := l.pack(s.Base, next, barrier, func(p *packer) error {
		p.lifetimes.Add(LifetimeOfAll(s)) // since nothing is known of the lost records
		w.Flaw = func(Flaw) error { return nil }
		w.Record = func(r *Record) error {
			if r.Kind.FrameOnly() {
				return nil
			}
			return errors.Join(progress(r), p.add(r.Position, w.frame))
		}
		return w.walkSegment(s, next, false, false)
	})
	return err
}
