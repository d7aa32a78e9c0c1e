package cleaner

import (
	"errors"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A segmentUsage is a segment, and how much of it is no longer needed.
type segmentUsage struct {
	commitlog.SegmentInfo
	dead        int64
	deadRecords int64
}

// kept returns the bytes that a rewrite of the segment would keep.
func (t segmentUsage) kept() int64 { return max(t.Bytes-t.dead, 0) }

// allDead reports whether every record in the segment is known to be unneeded, so that it can be replaced without being
// read. That is never known of a packed segment.
func (t segmentUsage) allDead() bool { return !t.Packed() && t.Bytes-t.dead == commitlog.SealedBytes }

// A survey is how much of the log is dead.
type survey struct {
	segments []segmentUsage
	stale    int64 // entries in the views whose records are gone
	last     int   // the index of the segment that count used last, which it tries first
}

// survey finds the dead bytes of each segment. It visits dead entries and marks, and no live message.
func (j *job) survey() (s survey, err error) {
	segments, err := j.store.Segments()
	if err != nil {
		return s, err
	}
	err = j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		s = survey{segments: make([]segmentUsage, len(segments))}
		for i, segment := range segments {
			s.segments[i].SegmentInfo = segment
		}
		err := views.EachMarked(func(queue commitlog.QueueName) error {
			stale, err := j.eachUnneeded(views, removed, queue, s.count)
			s.stale += stale
			return j.skipCorruption(err)
		})
		if err != nil || !j.scrubs {
			return err
		}
		err = j.eachRemovableSetting(views, s.count)
		return j.skipCorruption(err)
	})
	return s, err
}

// end returns the end of the log as it was surveyed.
func (s *survey) end() commitlog.Position { return s.segments[len(s.segments)-1].Next }

// count adds a record that is not needed to the usage of its segment.
func (s *survey) count(at commitlog.Location) {
	if in := &s.segments[s.last]; at.Position < in.Base || at.Position >= in.Next {
		after := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].Base > at.Position })
		s.last = max(after-1, 0)
	}
	if in := &s.segments[s.last]; at.Position < in.Next { // or else it has been appended since
		in.dead += int64(at.Size)
		in.deadRecords++
	}
}

// eachUnneeded visits the records of a queue that are still in the log and no longer needed: its dead messages, and
// the marks that kill nothing any more. It returns how many dead messages have left the log but not the views.
func (in *inspector) eachUnneeded(
	views *viewset.Set, removed *commitlog.RemovedSet, queue commitlog.QueueName, visit func(commitlog.Location),
) (stale int64, err error) {
	if err := in.queries.CheckOpen(in.ctx); err != nil {
		return 0, err
	}
	refs, err := views.Marks.Refs(queue, removed)
	if err != nil {
		return 0, err
	}
	err = views.EachDead(viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		if removed.Kept(e.Position) {
			visit(e.Location)
		} else {
			stale++
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	checker := livenessChecker{views: views, removed: removed}
	for _, n := range refs {
		if n.Kind == commitlog.KindRetire { // It stays for good, and need not be read.
			continue
		}
		err := in.queries.Record(in.ctx, n.Location, func(mark *commitlog.Record) error {
			needed, err := checker.needed(mark)
			if err != nil {
				return err
			}
			if !needed {
				visit(mark.Location)
			}
			return nil
		})
		// Measure runs beside the cleaner, which may have removed the mark.
		if err != nil && !errors.Is(err, commitlog.ErrGone) {
			return stale, err
		}
	}
	return stale, nil
}
