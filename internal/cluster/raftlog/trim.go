package raftlog

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Bytes returns about how much of the log its entries span.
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

// Trim drops the entries up to an index, and gives back the segments that hold no later one.
func (l *Log) Trim(index uint64) error { return l.trim(index, false) }

// Erase is Trim that returns once no file holds a byte of any entry but those that are left.
func (l *Log) Erase(index uint64) error { return l.trim(index, true) }

func (l *Log) trim(index uint64, erase bool) error {
	l.reclaiming.Lock()
	defer l.reclaiming.Unlock()
	// Saying again all that is in force spares reading the old segments for it.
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
	r, err := l.plan(erase)
	if r.End == 0 || err != nil {
		return err
	}
	if _, err := l.log.Rewrite(r); err != nil {
		return err
	}
	if err = l.log.RemoveObsolete(); erase {
		return err
	}
	return vfs.UnlessInUse(err)
}

// plan returns the rewrite of the first segments that hold nothing that is needed, or else of all.
// It judges as of one moment, so that the records which follow replay as they were written.
func (l *Log) plan(all bool) (r commitlog.Rewrite, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if all {
		if err := l.writer.Roll(context.Background(), l.config.Now()); err != nil {
			return r, err
		}
	}
	segments, err := l.log.Segments(l.writer.Written())
	if err != nil {
		return r, err
	}
	needed := slices.Collect(maps.Values(l.inForce))
	for i := 0; i < len(l.slots) && (all || i == 0); i++ {
		needed = append(needed, l.slots[i].position)
	}
	slices.Sort(needed)
	for _, s := range segments[:len(segments)-1] {
		if s.Next <= needed[0] {
			r.End = s.Next
		} else if all {
			r.End, r.Sources = s.Next, append(r.Sources, s)
		}
	}
	kept := false
	r.Keep = func(record *commitlog.Record) (bool, error) {
		if record.Queue != moreQueue { // which goes as its entry does
			_, kept = slices.BinarySearch(needed, record.Position)
		}
		return kept, nil
	}
	r.Settle = func() (commitlog.Position, commitlog.Stamp, error) {
		end := l.writer.Written()
		return end, l.config.Now(), l.writer.Sync(context.Background(), end)
	}
	return r, nil
}
