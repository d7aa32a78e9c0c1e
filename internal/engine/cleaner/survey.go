package cleaner

import (
	"errors"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A segmentUsage is a file of the log, and how much of it is no longer needed.
type segmentUsage struct {
	commitlog.SegmentInfo
	contents    *commitlog.Contents // of a sorted segment's part, unless that cannot be read
	dead        int64               // in bytes of records as they were written
	deadRecords int64
	erasable    bool // it holds something that the erasure which is under way has to remove
}

// recordBytes returns about what the file's records took as they were written.
func (t segmentUsage) recordBytes() int64 {
	if t.contents != nil {
		return t.contents.RecordBytes
	}
	return t.Bytes
}

// freed returns the bytes of the file that a rewrite would give back.
func (t segmentUsage) freed() int64 {
	if t.contents == nil || t.dead == 0 {
		return t.dead
	}
	return int64(float64(t.Bytes) * float64(t.dead) / float64(max(t.contents.RecordBytes, t.dead)))
}

// kept returns the bytes that a rewrite of the file would keep.
func (t segmentUsage) kept() int64 { return max(t.Bytes-t.freed(), 0) }

// allDead reports whether every record in the file is known to be unneeded, so that it can be replaced without being
// read. That is never known of a packed segment.
func (t segmentUsage) allDead() bool {
	if c := t.contents; c != nil {
		return t.deadRecords == c.Records && t.dead == c.RecordBytes
	}
	return !t.Rewritten() && t.Bytes-t.dead == commitlog.SealedBytes
}

// usages describes some of the log's files, with nothing counted as dead.
func (in *inspector) usages(files []commitlog.SegmentInfo) ([]segmentUsage, error) {
	usages := make([]segmentUsage, len(files))
	for i, s := range files {
		usages[i].SegmentInfo = s
		if !s.Sorted() {
			continue
		}
		contents, err := in.queries.Log.Contents(s.Segment)
		if err := in.skipCorruption(err); err != nil {
			return nil, err
		}
		usages[i].contents = contents
	}
	return usages, nil
}

// A survey is how much of the log is dead.
type survey struct {
	segments []segmentUsage
	stale    int64 // entries in the views whose records are gone
	last     int   // the index of the file that count used last, which it tries first
}

// survey finds the dead bytes of each file. It visits dead entries and marks, and no live message.
func (j *job) survey() (s survey, err error) {
	files, err := j.store.Segments()
	if err != nil {
		return s, err
	}
	usages, err := j.usages(files)
	if err != nil {
		return s, err
	}
	log := j.queries.Log
	err = j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		s = survey{segments: slices.Clone(usages)}
		err := views.EachMarked(func(queue commitlog.QueueName) error {
			return j.skipCorruption(j.surveyQueue(&s, views, removed, queue))
		})
		if err != nil {
			return err
		}
		if err := j.surveyDeadKeys(&s, views, removed); err != nil || !j.scrubs {
			return err
		}
		err = j.eachRemovableSetting(views, func(r *commitlog.Record) {
			if t := s.count(log.PlaceOf(r.Queue), r.Location); t != nil {
				t.erasable = true
			}
		})
		return j.skipCorruption(err)
	})
	return s, err
}

// surveyQueue adds a queue's needless records to a survey.
func (j *job) surveyQueue(s *survey, views *viewset.Set, removed *commitlog.RemovedSet, queue commitlog.QueueName) error {
	place := j.queries.Log.PlaceOf(queue)
	stale, err := j.eachUnneeded(views, removed, queue, func(at commitlog.Location, isMark bool) (err error) {
		if t := s.count(place, at); j.scrubs && t != nil && !t.erasable {
			t.erasable, err = j.isErasable(views, queue, at, isMark)
		}
		return err
	})
	s.stale += stale
	return err
}

// end returns the end of the log as it was surveyed.
func (s *survey) end() commitlog.Position { return s.segments[len(s.segments)-1].Next }

// holds reports whether the file is the one that has a record of a queue.
func (t *segmentUsage) holds(queue commitlog.Place, p commitlog.Position) bool {
	return p >= t.Base && p < t.Next && (!t.Sorted() || t.contents != nil && t.contents.Holds(queue, p))
}

// count adds a record that is not needed to the usage of its file, and returns that, or nil.
func (s *survey) count(queue commitlog.Place, at commitlog.Location) *segmentUsage {
	if !s.segments[s.last].holds(queue, at.Position) {
		first := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].Next > at.Position })
		i := slices.IndexFunc(firstSegment(s.segments[first:]), func(t segmentUsage) bool {
			return t.holds(queue, at.Position)
		})
		if i < 0 { // It has been appended since, or its part cannot be read.
			return nil
		}
		s.last = first + i
	}
	s.segments[s.last].dead += int64(at.Size)
	s.segments[s.last].deadRecords++
	return &s.segments[s.last]
}

// A segmentFiles is the files of one segment, of which only a sorted one has several.
type segmentFiles []segmentUsage

// firstSegment returns the files of the first segment in a list, if it has one.
func firstSegment(files []segmentUsage) segmentFiles {
	n := 0
	for n < len(files) && files[n].Base == files[0].Base {
		n++
	}
	return files[:n]
}

// bySegment groups a list of files.
func bySegment(files []segmentUsage) (segments []segmentFiles) {
	for len(files) > 0 {
		segments = append(segments, firstSegment(files))
		files = files[len(segments[len(segments)-1]):]
	}
	return segments
}

// sum adds up a measure of the files.
func (s segmentFiles) sum(measure func(segmentUsage) int64) (total int64) {
	for _, t := range s {
		total += measure(t)
	}
	return total
}

func (s segmentFiles) bytes() int64 { return s.sum(func(t segmentUsage) int64 { return t.Bytes }) }

// rowEntries is about how many entries take as much room in the consume queue as the row of a queue does.
const rowEntries = 5

// eachUnneeded visits the records of a queue that are still in the log and no longer needed: its dead messages, and
// the marks that kill nothing any more. It returns how many dead messages have left the log but not the views. The row
// of a queue that has left the log altogether counts as several.
func (in *inspector) eachUnneeded(
	views *viewset.Set, removed *commitlog.RemovedSet, queue commitlog.QueueName,
	visit func(at commitlog.Location, isMark bool) error,
) (stale int64, err error) {
	if err := in.checkOpen(); err != nil {
		return 0, err
	}
	refs, err := views.Marks.Refs(queue, removed)
	if err != nil {
		return 0, err
	}
	var failure error
	err = views.EachDead(viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		in.pacer.Count(1)
		if removed.KeptIn(queue, e.Position) {
			failure = visit(e.Location, false)
		} else {
			stale++
		}
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return 0, err
	}
	if len(refs) == 0 {
		retired, err := views.IsRetired(queue)
		if retired {
			stale += rowEntries
		}
		return stale, err
	}
	return stale, in.eachUnneededMark(&livenessChecker{views: views, removed: removed}, refs, visit)
}

func (in *inspector) eachUnneededMark(
	checker *livenessChecker, refs []compaction.MarkRef, visit func(at commitlog.Location, isMark bool) error,
) error {
	for _, n := range refs {
		if n.Kind == commitlog.KindRetire { // It stays for good, and need not be read.
			continue
		}
		var needed bool
		err := in.queries.Record(in.ctx, n.Location, func(mark *commitlog.Record) (err error) {
			needed, err = checker.needed(mark)
			return err
		})
		if err == nil && !needed {
			err = visit(n.Location, true)
		}
		// Measure runs beside the cleaner, which may have removed the mark.
		if err != nil && !errors.Is(err, commitlog.ErrGone) {
			return err
		}
	}
	return nil
}
