package engine

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/timeline"
)

// This file has the record with which a writer's first batch begins a timeline. In a cluster, it is each leader's first
// command that brings the record.

// errNoParent means that the parent of a new timeline has to be looked up before the next append.
var errNoParent = errors.New("the last timeline has not been looked up")

// A parentTimeline is what a new timeline has to know of the one before it.
type parentTimeline struct {
	asOf   commitlog.Position // how far the log had been applied when the rest was looked up
	number timeline.Number
	end    commitlog.Position
}

// mayBeginTimeline reports whether a command's batch, if it has one, is the first of a timeline.
func (p *commitPipeline) mayBeginTimeline(c *command.Command) bool {
	if c.Order == nil {
		return !p.timelineBegun.Load()
	}
	return len(c.Records) > 0 && c.Records[0].Kind == commitlog.KindTimeline
}

// findParentTimeline looks up the last timeline. It may read the disk, so it runs outside the append lock.
func (p *commitPipeline) findParentTimeline() (*parentTimeline, error) {
	store := p.current()
	last, err := store.Views.Timelines.Last()
	if err != nil {
		return nil, err
	}
	end, err := store.Log.BeforeSeal(store.Applied)
	if err != nil {
		return nil, err
	}
	return &parentTimeline{asOf: store.Applied, number: last.Number, end: end}, nil
}

// beginTimeline makes the batch start with the record of the timeline that follows another. It fails with
// errNoParent if that has yet to be looked up. The caller holds mu.
func (p *commitPipeline) beginTimeline(parent *parentTimeline) error {
	if parent == nil || parent.asOf != p.applied.Load() {
		return errNoParent
	}
	if r := &p.batch.Records[0]; r.Kind != commitlog.KindTimeline {
		first := timeline.Timeline{ID: timeline.ID(p.config.Random())}.Record()
		first.StoredAt = r.StoredAt
		first.Time = first.StoredAt.Time()
		p.batch.Records = slices.Insert(p.batch.Records, 0, first)
	}
	r := &p.batch.Records[0]
	numbered := timeline.Timeline{Number: parent.number + 1, ID: timeline.Of(r).ID, ParentEnd: parent.end}.Record()
	r.Offset = numbered.Offset
	r.Body = numbered.Body
	if parent.number == 0 {
		p.writer().LeaveFormat1(parent.end)
	}
	return nil
}
