package engine

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
)

// NewTimelineID returns a random identity for a timeline.
func (e *Engine) NewTimelineID() timeline.ID { return timeline.ID(e.config.Random()) }

// beginTimeline puts a new timeline in front of the first batch since Open. In a cluster, each leader's first
// command has one instead. The caller holds mu.
func (e *Engine) beginTimeline(views *viewset.Set) error {
	if e.timelineBegun || len(e.batch.Records) == 0 {
		return nil
	}
	r := timeline.Timeline{ID: e.NewTimelineID()}.Record()
	r.StoredAt = e.batch.Records[0].StoredAt
	r.Time = r.StoredAt.Time()
	e.batch.Records = slices.Insert(e.batch.Records, 0, r)
	return e.placeTimeline(views)
}

// placeTimeline gives the timeline that the batch starts with, if it does, its number and its parent's end. The
// caller holds mu.
func (e *Engine) placeTimeline(views *viewset.Set) error {
	if len(e.batch.Records) == 0 || e.batch.Records[0].Kind != commitlog.KindTimeline {
		return nil
	}
	r := &e.batch.Records[0]
	parent, err := views.Timelines.Last()
	if err != nil {
		return err
	}
	parentEnd, err := e.Log.BeforeSeal(e.appliedTo())
	if err != nil {
		return err
	}
	placed := timeline.Timeline{Number: parent.Number + 1, ID: timeline.Of(r).ID, ParentEnd: parentEnd}.Record()
	r.Offset, r.Body = placed.Offset, placed.Body
	if parent.Number == 0 {
		e.writer().LeaveFormat1(parentEnd)
	}
	return nil
}
