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

// A memo is what earlier rounds have learned of a queue, so that a round reads only what is new.
type memo struct {
	// The offset and the stored time of the oldest message that retention has kept.
	head       commitlog.Offset
	headStored commitlog.Stamp // zero if not known

	dirtyCount dirtyCount
}

// dirtyCount is how much of a queue is superseded, as far as it has been read.
type dirtyCount struct {
	compacted, to commitlog.Offset   // the messages at compacted..to-1 have been counted
	superseded    int64              // the bytes that they supersede
	lastMark      commitlog.Position // the queue's last when counting began; later ones may make the count too high
}

// A planner decides what dies, under one state of the settings and one reading of the clock.
type planner struct {
	*job
	views    *viewset.Set
	removed  *commitlog.RemovedSet
	settings *commitlog.Position // where the settings last changed, or nil if the marks depend on no setting
	clock    command.Clock
	visible  commitlog.Position // the planner reads no record at or past this
	sealed   commitlog.Position // the records below this are in sealed segments

	marks     []commitlog.Record // the batch that is yet to be written
	markBytes int
	planned   int64 // the bytes of the plans that dirty queues hold

	deferred []func() error // the steps that have had to keep a tombstone, which finish repeats
}

// A queueState is a queue with its policy and its marks, as the planner has found them.
type queueState struct {
	name commitlog.QueueName
	policy
	compaction.State
	refs []compaction.MarkRef
}

// plan appends the marks that the policies call for in the queues whose names have a prefix. It starts again if the
// settings change meanwhile. It does nothing on a replica that does not lead.
func (j *job) plan(prefix commitlog.QueueName) error {
	for !j.reclaimOnly {
		err := j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
			changed := views.Settings.Changed()
			p := planner{job: j, views: views, removed: removed, settings: &changed, clock: j.store.Clock()}
			return p.run(prefix)
		})
		if !errors.Is(err, command.ErrOutdated) {
			return err
		}
	}
	return nil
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

// run applies retention to each queue, and then compacts those that are due, dirtiest first.
func (p *planner) run(prefix commitlog.QueueName) (err error) {
	prefixes := policyPrefixes(p.views.Settings, prefix)
	if len(prefixes) == 0 {
		return nil
	}
	segments, err := p.store.Segments()
	if err != nil {
		return err
	}
	p.visible, err = p.queries.Snapshot(p.ctx)
	if err != nil {
		return err
	}
	p.sealed = min(segments[len(segments)-1].Base+1, p.visible)
	var dirty []dirtyQueue
	for _, prefix := range prefixes {
		err := p.views.EachQueue(prefix, func(name commitlog.QueueName) error {
			d, err := p.planQueue(name)
			if d != nil {
				dirty = append(dirty, *d)
			}
			return p.skipCorruption(err)
		})
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(dirty, func(a, b dirtyQueue) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, d := range dirty {
		if err := p.skipCorruption(p.compact(d)); err != nil {
			return err
		}
	}
	return p.finish()
}

// planQueue applies retention to a queue and removes its expired tombstones, and returns it if it is
// due for compaction.
func (p *planner) planQueue(name commitlog.QueueName) (_ *dirtyQueue, err error) {
	s := queueState{name: name, policy: policyOf(p.views.Settings, name)}
	if err := p.checkOpen(); err != nil {
		return nil, err
	}
	if s.idle() {
		return nil, nil
	}
	if s.State, err = p.views.Marks.State(name); err != nil {
		return nil, err
	}
	if s.refs, err = p.views.Marks.Refs(name, p.removed); err != nil {
		return nil, err
	}
	if err := p.retain(&s); err != nil {
		return nil, err
	}
	if !s.compacts {
		return nil, nil
	}
	if err := p.expireTombstones(&s); err != nil {
		return nil, err
	}
	return p.dueForCompaction(&s)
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

// flush writes the planner's batch. It fails with command.ErrOutdated if the settings have changed.
func (p *planner) flush() error {
	marks := p.marks
	p.marks = nil
	p.markBytes = 0
	return p.store.Mark(p.ctx, marks, p.settings)
}

// remember changes a queue's memo.
func (p *planner) remember(name commitlog.QueueName, change func(*memo)) {
	memos := p.cleaner.memos
	m := memos[name]
	change(&m)
	if m == (memo{}) {
		delete(memos, name)
	} else {
		memos[name] = m
	}
}
