package cleaner

import (
	"errors"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A survey visits all that is dead. So a routine round adds what the new marks have killed to the last survey, and
// takes another only if the log's files have changed or that estimate calls for a rewrite. The estimate may count a
// message twice, and counts each new mark as dead itself. All that it misses are older marks that have become needless.

// needsSurvey brings the estimate up to date, and reports whether it leaves open that a share of some segment is dead.
func (j *job) needsSurvey(share deadShare) (bool, error) {
	s := j.cleaner.estimate
	j.cleaner.estimate = nil // unless this succeeds
	files, err := j.store.Segments()
	if err != nil {
		return false, err
	}
	sameFile := func(t segmentUsage, f commitlog.SegmentInfo) bool { return t.Segment == f.Segment }
	marked, all := j.cleaner.marked.take(1)
	if s == nil || all || !slices.EqualFunc(s.segments, files, sameFile) {
		return true, nil
	}
	active := &s.segments[len(files)-1]
	active.SegmentInfo = files[len(files)-1]
	err = j.withViews(func(views *viewset.Set) error {
		for _, queue := range slices.Sorted(maps.Keys(marked)) {
			place := j.queries.Log.PlaceOf(queue)
			err := j.eachKilledSince(views, queue, marked[queue], func(at commitlog.Location) { s.count(place, at) })
			if err != nil {
				return err
			}
		}
		return nil
	})
	if view.IsLogDamage(err) { // The survey works around it.
		return true, nil
	}
	if err != nil {
		return false, err
	}
	j.cleaner.estimate = s
	return share.seals(*active) || len(choose(s.segments[:len(files)-1], share, j.fileLimit())) > 0, nil
}

// eachKilledSince visits a queue's marks from a position on, and the records that those have made needless.
func (in *inspector) eachKilledSince(
	views *viewset.Set, queue commitlog.QueueName, since commitlog.Position, visit func(commitlog.Location),
) error {
	if err := in.checkOpen(); err != nil {
		return err
	}
	var lists []commitlog.Location
	var trimmed compaction.Range
	err := views.Marks.EachRefBackward(queue, func(n compaction.MarkRef) bool {
		trims := n.Kind == commitlog.KindTrim || n.Kind == commitlog.KindDrop
		switch {
		case n.Position < since && trims && trimmed.To > 0: // the one that the new trims supersede
			trimmed.From = n.Offset
			visit(n.Location)
			return false
		case n.Position < since:
			return trimmed.To > 0
		case trims:
			trimmed.To = max(trimmed.To, n.Offset)
		case n.Kind == commitlog.KindDead:
			lists = append(lists, n.Location)
		}
		visit(n.Location)
		return true
	})
	if err != nil {
		return err
	}
	killed := []compaction.Range{trimmed}
	for _, at := range lists {
		err := in.queries.Record(in.ctx, at, func(mark *commitlog.Record) error {
			killed = slices.AppendSeq(killed, compaction.Listed(mark.Body))
			return nil
		})
		if err != nil && !errors.Is(err, commitlog.ErrGone) {
			return err
		}
	}
	var buf [64]consumequeue.Entry
	for _, r := range killed {
		q := consumequeue.Query{Queue: queue, From: r.From, To: r.To, Below: consumequeue.Unbounded}
		err := views.Queues.Each(q, buf[:], func(e consumequeue.Entry) bool {
			in.pacer.Count(1)
			visit(e.Location)
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
