package cleaner

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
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
	// The oldest message that retention has kept.
	head       commitlog.Offset
	headStored commitlog.Stamp // zero if not known

	dirt dirt
}

// dirt is how much of a queue is superseded, as far as it has been read.
type dirt struct {
	compacted, to commitlog.Offset // the offsets compacted..to-1 supersede so many bytes
	superseded    int64
	lastMark      commitlog.Position // of the queue when counting began; later ones may have killed some
}

// A planner decides what dies, under one state of the settings and one reading of the clock.
type planner struct {
	*job
	views    *viewset.Set
	census   *commitlog.RemovedSet
	settings *commitlog.Position // nil if the marks depend on none
	clock    command.Clock
	visible  commitlog.Position
	sealed   commitlog.Position

	marks     []commitlog.Record
	markBytes int
	planned   int64 // the bytes of the plans that dirty queues hold

	deferred []func() error // steps that a tombstone has held up: see finish
}

// A subject is a queue as the planner finds it.
type subject struct {
	name commitlog.QueueName
	policy
	compaction.State
	notes []compaction.Note
}

// plan applies the policies of the queues that have a prefix.
func (j *job) plan(prefix commitlog.QueueName) error {
	for !j.follows {
		err := j.withCensus(func(views *viewset.Set, census *commitlog.RemovedSet) error {
			p := planner{job: j, views: views, census: census, settings: new(views.Settings.Changed()), clock: j.store.Clock()}
			return p.run(prefix)
		})
		if !errors.Is(err, command.ErrOutdated) {
			return err
		}
	}
	return nil
}

func (p *planner) run(prefix commitlog.QueueName) (err error) {
	prefixes := governed(p.views.Settings, prefix)
	if len(prefixes) == 0 {
		return nil
	}
	segments, err := p.store.Segments()
	if err != nil {
		return err
	}
	if p.visible, err = p.queries.Snapshot(p.ctx); err != nil {
		return err
	}
	p.sealed = min(segments[len(segments)-1].Base+1, p.visible)
	var dirty []dirtyQueue
	for _, prefix := range prefixes {
		err := p.views.EachQueue(prefix, func(name commitlog.QueueName) error {
			d, err := p.examine(name)
			if d != nil {
				dirty = append(dirty, *d)
			}
			return p.tolerate(err)
		})
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(dirty, func(a, b dirtyQueue) int { return cmp.Compare(b.ratio, a.ratio) })
	for _, d := range dirty {
		if err := p.tolerate(p.compact(d)); err != nil {
			return err
		}
	}
	return p.finish()
}

// examine applies retention to a queue and removes its expired tombstones, and returns it if it is
// due for compaction.
func (p *planner) examine(name commitlog.QueueName) (_ *dirtyQueue, err error) {
	s := subject{name: name, policy: policyOf(p.views.Settings, name)}
	if err := p.queries.CheckOpen(p.ctx); err != nil || s.idle() {
		return nil, err
	}
	if s.State, err = p.views.Marks.State(name); err != nil {
		return nil, err
	}
	if s.notes, err = p.views.Marks.Notes(name, p.census); err != nil {
		return nil, err
	}
	if err := p.retain(&s); err != nil || !s.compacts {
		return nil, err
	}
	if err := p.expireTombstones(&s); err != nil {
		return nil, err
	}
	return p.assess(&s)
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

// mark adds marks that belong in one batch.
func (p *planner) mark(marks ...commitlog.Record) error {
	for i := range marks {
		p.markBytes += len(marks[i].Body)
	}
	if p.marks = append(p.marks, marks...); len(p.marks) < marksPerBatch && p.markBytes < markBytesPerBatch {
		return nil
	}
	return p.flush()
}

func (p *planner) flush() error {
	marks := p.marks
	p.marks, p.markBytes = nil, 0
	return p.store.Mark(p.ctx, marks, p.settings)
}

// remember changes a queue's memo.
func (p *planner) remember(name commitlog.QueueName, change func(*memo)) {
	m := p.memos[name]
	change(&m)
	if p.memos[name] = m; m == (memo{}) {
		delete(p.memos, name)
	}
}
