package cleaner

import (
	"errors"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/viewset"
)

// A tally is a segment, and how much of it is no longer needed.
type tally struct {
	commitlog.Sized
	dead        int64
	deadRecords int64
}

func (t tally) kept() int64 { return max(t.Bytes-t.dead, 0) }

// hollow reports whether the segment is a plain one in which each record is known to be unneeded.
func (t tally) hollow() bool { return !t.Packed() && t.Bytes-t.dead == commitlog.SealedBytes }

// A survey is how much of the log is dead.
type survey struct {
	segments []tally
	stale    int64 // entries in the views whose records are gone
}

// survey finds the dead bytes of each segment. It visits dead entries and marks, and no live message.
func (j *job) survey() (s survey, err error) {
	segments, err := j.store.Segments()
	if err != nil {
		return s, err
	}
	err = j.withCensus(func(views *viewset.Set, census *commitlog.Census) error {
		s = survey{segments: make([]tally, len(segments))}
		for i, segment := range segments {
			s.segments[i].Sized = segment
		}
		in := &s.segments[0]
		return views.EachMarked(func(queue commitlog.QueueName) error {
			stale, err := j.eachUnneeded(views, census, queue, func(at commitlog.Location) {
				if at.Position < in.Base || at.Position >= in.Next {
					after := sort.Search(len(segments), func(i int) bool { return segments[i].Base > at.Position })
					in = &s.segments[max(after-1, 0)]
				}
				if at.Position < in.Next { // or else it has been appended since
					in.dead, in.deadRecords = in.dead+int64(at.Size), in.deadRecords+1
				}
			})
			s.stale += stale
			return j.tolerate(err)
		})
	})
	return s, err
}

// eachUnneeded visits a queue's dead messages and spent marks that are still in the log, and returns
// how many dead ones are in the views alone.
func (j *job) eachUnneeded(views *viewset.Set, census *commitlog.Census, queue commitlog.QueueName, visit func(commitlog.Location)) (stale int64, err error) {
	if err := j.queries.Admit(j.ctx); err != nil {
		return 0, err
	}
	err = views.EachDead(viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
		if census.Has(e.Position) {
			visit(e.Location)
		} else {
			stale++
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	notes, err := views.Marks.Notes(queue, census)
	judge := judge{views: views, census: census}
	for i := 0; i < len(notes) && err == nil; i++ {
		err = j.queries.Record(j.ctx, notes[i].Location, func(mark *commitlog.Record) error {
			needed, err := judge.needed(mark)
			if !needed && err == nil {
				visit(mark.Location)
			}
			return err
		})
		if errors.Is(err, commitlog.ErrGone) { // only for those who are not the cleaner
			err = nil
		}
	}
	return stale, err
}
