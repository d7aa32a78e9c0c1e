package cleaner

import (
	"errors"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A tally is a segment, and how much of it is no longer needed.
type tally struct {
	commitlog.SegmentInfo
	dead        int64
	deadRecords int64
	lastDeath   commitlog.Stamp // by which the dead messages among those had died, or zero if there are none
}

func (t tally) kept() int64 { return max(t.Bytes-t.dead, 0) }

// hollow reports whether the segment is a plain one in which each record is known to be unneeded.
func (t tally) hollow() bool { return !t.Packed() && t.Bytes-t.dead == commitlog.SealedBytes }

// A survey is how much of the log is dead.
type survey struct {
	segments []tally
	stale    int64 // entries in the views whose records are gone
	last     int   // the segment that count came to last
}

// survey finds the dead bytes of each segment. It visits dead entries and marks, and no live message.
func (j *job) survey() (s survey, err error) {
	segments, err := j.store.Segments()
	if err != nil {
		return s, err
	}
	err = j.withCensus(func(views *viewset.Set, census *commitlog.RemovedSet) error {
		s = survey{segments: make([]tally, len(segments))}
		for i, segment := range segments {
			s.segments[i].SegmentInfo = segment
		}
		err := views.EachMarked(func(queue commitlog.QueueName) error {
			stale, err := j.eachUnneeded(views, census, queue, s.count)
			s.stale += stale
			return j.tolerate(err)
		})
		if err != nil || !j.scrubs {
			return err
		}
		return j.tolerate(j.eachSpentSetting(views, func(at commitlog.Location) { s.count(at, j.store.Now()) }))
	})
	return s, err
}

// end returns the end of the log as it was surveyed.
func (s *survey) end() commitlog.Position { return s.segments[len(s.segments)-1].Next }

// count adds a record that is not needed to its segment's tally.
func (s *survey) count(at commitlog.Location, diedBy commitlog.Stamp) {
	if in := &s.segments[s.last]; at.Position < in.Base || at.Position >= in.Next {
		after := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].Base > at.Position })
		s.last = max(after-1, 0)
	}
	if in := &s.segments[s.last]; at.Position < in.Next { // or else it has been appended since
		in.dead += int64(at.Size)
		in.deadRecords++
		in.lastDeath = max(in.lastDeath, diedBy)
	}
}

// eachUnneeded visits a queue's dead messages and spent marks that are still in the log, and returns
// how many dead ones are in the views alone. diedBy is the time of the queue's last mark, or zero if a restore
// would not miss its records.
func (j *job) eachUnneeded(views *viewset.Set, census *commitlog.RemovedSet, queue commitlog.QueueName, visit func(at commitlog.Location, diedBy commitlog.Stamp)) (stale int64, err error) {
	if err := j.queries.CheckOpen(j.ctx); err != nil {
		return 0, err
	}
	notes, err := views.Marks.Notes(queue, census)
	if err != nil {
		return 0, err
	}
	var diedBy commitlog.Stamp
	if len(notes) > 0 && holdsMessages(queue) {
		diedBy = notes[len(notes)-1].StoredAt
	}
	err = views.EachDead(viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		if census.Has(e.Position) {
			visit(e.Location, diedBy)
		} else {
			stale++
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	judge := judge{views: views, census: census}
	for i := 0; i < len(notes) && err == nil; i++ {
		if notes[i].Kind == commitlog.KindRetire { // which stays for good, and need not be read
			continue
		}
		err = j.queries.Record(j.ctx, notes[i].Location, func(mark *commitlog.Record) error {
			needed, err := judge.needed(mark)
			if !needed && err == nil {
				visit(mark.Location, diedBy)
			}
			return err
		})
		if errors.Is(err, commitlog.ErrGone) { // only for those who are not the cleaner
			err = nil
		}
	}
	return stale, err
}
