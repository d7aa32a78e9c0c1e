package cleaner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Marks for many queues share a batch, and so a sync, up to these bounds.
const (
	marksPerBatch     = 4096
	markBytesPerBatch = 4 << 20
)

// dirtyCount is how much of a queue is superseded, as far as it has been read.
type dirtyCount struct {
	compacted, to commitlog.Offset   // the messages at compacted..to-1 have been counted
	superseded    int64              // the bytes that they supersede
	lastMark      commitlog.Position // the queue's last when counting began; later ones may make the count too high
}

// A planner decides what dies, under one state of each topic's settings and one reading of the clock.
type planner struct {
	*job
	views    *viewset.Set
	removed  *commitlog.RemovedSet
	settings *commitlog.Position // where they had last changed at the start, or nil if the marks depend on none
	clock    command.Clock
	visible  commitlog.Position // the planner reads no record at or past this
	sealed   commitlog.Position // the records below this are in sealed segments

	marks     []commitlog.Record // the batch that is yet to be written
	markBytes int
	planned   int64 // the bytes of the plans that dirty queues hold

	deferred []deferredStep
}

// A deferredStep has had to keep a tombstone, and is repeated when the plan finishes.
type deferredStep struct {
	queue commitlog.QueueName
	run   func() error
}

// A queueState is a queue with its policy and its marks, as the planner has found them.
type queueState struct {
	name commitlog.QueueName
	policy
	compaction.State
	refs []compaction.MarkRef // of a compacted queue
}

// plan appends the marks that the policies call for in the queues whose names have a prefix. It does nothing on a
// replica that does not lead.
func (j *job) plan(prefix commitlog.QueueName) error {
	if j.reclaimOnly {
		return nil
	}
	if err := j.expireOwnTimes(); err != nil {
		return err
	}
	return j.withPlanner(func(p *planner) error { return p.run(prefix) })
}

// withPlanner calls plan with a new planner, and again if the store changes under it.
func (j *job) withPlanner(plan func(*planner) error) error {
	for {
		err := j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) (err error) {
			changed := views.Settings.Changed()
			p := planner{job: j, views: views, removed: removed, settings: &changed, clock: j.store.Clock()}
			p.visible, err = j.queries.SnapshotOfApplied(j.ctx)
			if err != nil {
				return err
			}
			p.sealed = min(j.store.ActiveBase()+1, p.visible)
			return plan(&p)
		})
		if !errors.Is(err, command.ErrOutdated) {
			return err
		}
	}
}

// planEachTopic is plan with separate batches for each topic. On a full disk, a topic whose dedupe keys do not fit then
// does not keep the others from making room.
func (j *job) planEachTopic() error {
	refusal := j.plan(commitlog.InternalPrefix)
	for from := commitlog.FirstUserName; refusal == nil || errors.Is(refusal, errs.NoSpace); {
		var topic string
		err := j.queries.WithViews(j.ctx, func(views *viewset.Set) (err error) {
			topic, err = views.FirstTopic("", from, consumequeue.Unbounded)
			return err
		})
		if err != nil {
			return err
		}
		if topic == "" {
			break
		}
		if err := j.plan(commitlog.JoinName(topic, "")); err != nil {
			refusal = fmt.Errorf("topic %q: %w", topic, err)
		}
		from = commitlog.PastTopic(topic)
	}
	return refusal
}

// run applies retention to each queue with a prefix, and then compacts those that are due.
func (p *planner) run(prefix commitlog.QueueName) error {
	var dirty []dirtyQueue
	err := p.eachVisited(visitsTo(prefix), func(name commitlog.QueueName) error {
		s, err := p.stateOf(name)
		if err != nil || s.keepsAll() {
			return err
		}
		d, err := p.planQueue(&s)
		if d != nil {
			dirty = append(dirty, *d)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := p.compactAll(dirty); err != nil {
		return err
	}
	return p.finish(func(commitlog.QueueName) {})
}

// eachVisited visits some queues, but no topic that has no policy. It goes on after corruption in one.
func (p *planner) eachVisited(v visits, visit func(commitlog.QueueName) error) error {
	tolerant := func(name commitlog.QueueName) error {
		if err := p.checkOpen(); err != nil {
			return err
		}
		return p.skipCorruption(visit(name))
	}
	for _, wide := range v.prefixes {
		for _, prefix := range policyPrefixes(p.views.Settings, wide) {
			if err := p.views.EachQueue(prefix, tolerant); err != nil {
				return err
			}
		}
	}
	return eachOf(v.names, tolerant)
}

// visitFor applies a step to a queue that has a policy, and puts it on an agenda for when the step has more to do.
// A queue in which the step fails is due again at once.
func (p *planner) visitFor(a *agenda, name commitlog.QueueName, step func(*queueState) error) error {
	s, err := p.stateOf(name)
	if err != nil || s.keepsAll() {
		return err
	}
	others := p.next // The step says through dueAt when it has more to do.
	p.next = commitlog.Never
	err = step(&s)
	if err != nil {
		p.next = 0
	}
	a.add(name, p.next)
	a.noteHold(p.clock)
	p.next = others
	return err
}

// stateOf returns a queue's policy and, unless that keeps all, its state.
func (p *planner) stateOf(name commitlog.QueueName) (s queueState, err error) {
	s = queueState{name: name, policy: policyOf(p.views.Settings, name)}
	if !s.keepsAll() {
		s.State, err = p.views.Marks.State(name)
	}
	return s, err
}

// planQueue applies retention to a queue and removes its expired tombstones, and returns it if it is
// due for compaction.
func (p *planner) planQueue(s *queueState) (_ *dirtyQueue, err error) {
	if err := p.expireQueue(s); err != nil || !s.compacts {
		return nil, err
	}
	s.refs, err = p.views.Marks.Refs(s.name, p.removed)
	if err != nil {
		return nil, err
	}
	if err := p.expireTombstones(s); err != nil {
		return nil, err
	}
	return p.dueForCompaction(s)
}

// compactAll compacts some queues, dirtiest first.
func (p *planner) compactAll(dirty []dirtyQueue) error {
	slices.SortStableFunc(dirty, func(a, b dirtyQueue) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, d := range dirty {
		err := p.compact(d)
		if err != nil {
			p.cleaner.planned.add(d.name, 0)
		}
		if err := p.skipCorruption(err); err != nil {
			return err
		}
	}
	return nil
}

// aged reports whether a record, stored at a time and a position, has reached an age. If it has yet to, the job
// notes when it will. A hold keeps the records from before the leap at the age that they had then.
func (p *planner) aged(stored commitlog.Stamp, position commitlog.Position, age time.Duration) bool {
	due := stored.Add(age)
	if due > p.clock.Now {
		p.dueAt(due)
		return false
	}
	return due <= p.clock.ExpiryFor(stored) || position < p.unheldBelow
}

// mark adds marks to the planner's batch, and writes that once it is full. The marks of one call stay together.
func (p *planner) mark(marks ...commitlog.Record) error {
	for i := range marks {
		p.markBytes += len(marks[i].Body)
	}
	p.marks = append(p.marks, marks...)
	if len(p.marks) < marksPerBatch && p.markBytes < markBytesPerBatch {
		return nil
	}
	return p.flush()
}

// flush writes the planner's batch. It fails with command.ErrOutdated if the settings of one of the batch's queues have
// changed. A change to another topic does not count, or a steady stream of those would keep any long plan from ending.
func (p *planner) flush() error {
	marks := p.marks
	p.marks = nil
	p.markBytes = 0
	if p.settings == nil {
		return p.store.Mark(p.ctx, marks, nil)
	}
	for {
		checked := p.views.Settings.Changed()
		if checked != *p.settings && slices.ContainsFunc(marks, p.isOutdated) {
			return command.ErrOutdated
		}
		err := p.store.Mark(p.ctx, marks, &checked)
		if !errors.Is(err, command.ErrOutdated) || p.views.Settings.Changed() == checked {
			return err
		}
	}
}

func (p *planner) isOutdated(mark commitlog.Record) bool {
	return p.views.Settings.ChangedFor(governingTopic(mark.Queue)) > *p.settings
}
