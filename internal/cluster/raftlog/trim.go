package raftlog

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Bytes returns the approximate size of the log from its first entry to its end.
func (l *Log) Bytes() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.slots) == 0 {
		return 0
	}
	return int64(l.writer.Written() - l.slots[0].position)
}

// IndexKeeping returns the index to trim to so that the entries span at most so many bytes.
func (l *Log) IndexKeeping(bytes int64) uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	from := l.writer.Written() - commitlog.Position(bytes)
	return l.base.Index + uint64(sort.Search(len(l.slots), func(i int) bool { return l.slots[i].position >= from }))
}

// Trim drops the entries up to an index, and deletes the segments that hold no later entry.
func (l *Log) Trim(index uint64) error { return l.trim(index, false) }

// Erase drops the entries up to an index, and rewrites the segments so that no file holds a byte of a dropped or
// superseded entry.
func (l *Log) Erase(index uint64) error { return l.trim(index, true) }

func (l *Log) trim(index uint64, erase bool) error {
	l.trimMu.Lock()
	defer l.trimMu.Unlock()
	// Write the vote and the members again, so that the old segments need not be kept or read for them.
	err := l.write(func() []commitlog.Record {
		base, vote, members := l.Saved()
		if term, err := l.Term(index); err == nil {
			base = Point{index, term}
		}
		return append(l.recordsOf(Update{Vote: &vote, Members: members}), trimRecord(base, false))
	})
	if err != nil {
		return err
	}
	r, err := l.planRewrite(erase)
	if err != nil {
		return err
	}
	if r.End == 0 { // No segment can go.
		return nil
	}
	if _, err := l.log.Rewrite(r); err != nil {
		return err
	}
	err = l.log.RemoveObsolete()
	if erase {
		return err
	}
	return vfs.UnlessInUse(err)
}

// planRewrite plans a rewrite that drops the leading segments in which nothing is needed. If all is set, it seals the
// active segment and also rewrites the others, keeping only the records that are needed. It holds writeMu so that it
// decides as of one moment, and the records that follow replay as they were written.
func (l *Log) planRewrite(all bool) (r commitlog.Rewrite, err error) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if all {
		if err := l.writer.Roll(context.Background(), l.config.Now()); err != nil {
			return r, err
		}
	}
	segments, err := l.log.Segments(l.writer.Written())
	if err != nil {
		return r, err
	}
	needed := slices.Collect(maps.Values(l.latest))
	for i := 0; i < len(l.slots) && (all || i == 0); i++ {
		needed = append(needed, l.slots[i].position)
	}
	slices.Sort(needed)
	for _, s := range segments[:len(segments)-1] {
		if s.Next <= needed[0] {
			r.End = s.Next
		} else if all {
			r.End = s.Next
			r.Sources = append(r.Sources, s)
		}
	}
	kept := false
	r.Keep = func(record *commitlog.Record) (bool, error) {
		if record.Queue != moreQueue { // The later parts of an entry are kept if its first part is.
			_, kept = slices.BinarySearch(needed, record.Position)
		}
		return kept, nil
	}
	r.Barrier = func() (commitlog.Position, commitlog.Stamp, error) {
		end := l.writer.Written()
		return end, l.config.Now(), l.writer.Sync(context.Background(), end)
	}
	return r, nil
}
