package cleaner

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A dirtyQueue is due for compaction of its records below a position.
type dirtyQueue struct {
	name  commitlog.QueueName
	below commitlog.Position
	ratio float64
	// plan is the batches that compact it, if measuring it has worked them all out.
	plan [][]commitlog.Record
}

// ignoreTrimmed returns nil for the error of a read that a trim has overtaken, and any other error as it is.
func ignoreTrimmed(err error) error {
	if errors.Is(err, errs.Trimmed) {
		return nil
	}
	return err
}

// dueForCompaction returns a queue if it is due for compaction, or else nil. It is due if the job is forced or space is
// short, if its oldest uncompacted message has waited max.compaction.lag.ms, or if it has reached the dirty ratio.
func (p *planner) dueForCompaction(s *queueState) (*dirtyQueue, error) {
	from := max(s.Compacted, s.Start)
	var oldest *commitlog.Stamp
	r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: p.visible, Expect: 1, Raw: true}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		oldest = new(m.StoredAt)
		return false
	})
	switch {
	case oldest == nil || err != nil:
		delete(p.cleaner.dirtyCounts, s.name)
		return nil, err
	case p.forced || p.lowSpace || oldest.Add(s.maxLag) <= p.clock.Now:
		return &dirtyQueue{name: s.name, below: p.visible, ratio: 1}, nil
	}
	p.dueAt(oldest.Add(s.maxLag))
	if s.name == cursors.Queue {
		if dirty, err := p.cursorsMayBeDirty(from); !dirty {
			return nil, err
		}
	}
	return p.measureDirtyRatio(s)
}

// cursorsMayBeDirty reports whether the cursors' records, which are compacted up to an offset, may have reached their
// dirty ratio. It goes by their number, since measuring would take a lookup for each cursor that has moved.
func (p *planner) cursorsMayBeDirty(compacted commitlog.Offset) (bool, error) {
	records, err := p.views.Queues.Count(cursors.Queue, 0, commitlog.EndOffset, p.visible)
	if err != nil {
		return false, err
	}
	commits, err := p.views.Queues.Count(cursors.Queue, compacted, commitlog.EndOffset, p.visible)
	if err != nil {
		return false, err
	}
	distinct, err := p.views.Cursors.CountInLargestFile()
	if err != nil {
		return false, err
	}
	superseded := min(commits, records-distinct) // at most
	return compaction.DirtyRatio(superseded, superseded+distinct) >= cursorDirtyRatio, nil
}

// measureDirtyRatio returns a queue if its sealed part has reached the dirty ratio, or else nil.
//
// It goes on from the count of earlier rounds, and reads only the messages that are new. That count is too high if
// superseded messages have been trimmed or deleted since, so in that case it counts afresh before it says yes.
func (p *planner) measureDirtyRatio(s *queueState) (*dirtyQueue, error) {
	fresh := dirtyCount{compacted: s.Compacted, to: s.Compacted}
	if len(s.refs) > 0 {
		fresh.lastMark = s.refs[len(s.refs)-1].Position
	}
	d := p.cleaner.dirtyCounts[s.name]
	if d.compacted != s.Compacted || d.to <= max(s.Start, s.Compacted) {
		d = fresh
	}
	for {
		planned := p.planned
		q, err := p.dirtyBy(s, &d)
		if q != nil && d.lastMark == fresh.lastMark {
			return q, nil
		}
		p.planned = planned // The queue's plan is discarded.
		if q == nil {
			return nil, err
		}
		d = fresh
	}
}

// dirtyBy brings a count up to date, and returns the queue if it has reached the dirty ratio by that count.
func (p *planner) dirtyBy(s *queueState, d *dirtyCount) (*dirtyQueue, error) {
	q := &dirtyQueue{name: s.name, below: p.sealed}
	if s.eager {
		q.below = p.visible
	}
	if err := p.count(s, d, q); err != nil {
		return nil, err
	}
	if d.to <= s.Compacted || d.superseded == 0 && s.dirtyRatio > 0 {
		return nil, nil
	}
	var all int64
	counted := consumequeue.Query{Queue: s.name, From: s.Start, To: d.to, Below: p.visible}
	err := p.eachLive(p.views, counted, func(e consumequeue.Entry) bool {
		all += int64(e.Size)
		return true
	})
	if err != nil {
		return nil, err
	}
	q.ratio = compaction.DirtyRatio(d.superseded, all)
	if q.ratio < s.dirtyRatio {
		return nil, nil
	}
	return q, nil
}

// count adds to d the superseded bytes of the messages that it has not counted yet. If it reads all of the
// uncompacted part, it keeps the marks that it works out on the way in q.plan, so that compacting need not read it
// again. It gives up on that once the plans of all queues fill a quarter of the cleaner's buffer.
func (p *planner) count(s *queueState, d *dirtyCount, q *dirtyQueue) error {
	const recordBytes = 256 // about what a mark takes in memory, besides its body
	whole := d.to == s.Compacted
	defer p.remember(s, d)
	return p.passes(s, max(d.to, s.Start), q.below, p.tooYoung, func(pass *compaction.Pass) error {
		d.to = pass.Span.To
		d.superseded += pass.Superseded
		whole = whole && p.planned < s.bufferBytes/4
		if !whole {
			q.plan = nil
			return nil
		}
		marks := pass.Marks(s.name)
		for i := range marks {
			p.planned += recordBytes + int64(len(marks[i].Body))
		}
		q.plan = append(q.plan, marks)
		return nil
	})
}

// remember keeps a queue's count for the next round, if it has counted anything.
func (p *planner) remember(s *queueState, d *dirtyCount) {
	if d.to > s.Compacted {
		p.cleaner.dirtyCounts[s.name] = *d
	} else {
		delete(p.cleaner.dirtyCounts, s.name)
	}
}

// compact kills the superseded messages of a queue, with one batch of marks for each pass.
func (p *planner) compact(d dirtyQueue) error {
	state, err := p.views.Marks.State(d.name)
	if err != nil {
		return err
	}
	s := queueState{name: d.name, policy: policyOf(p.views.Settings, d.name), State: state}
	delete(p.cleaner.dirtyCounts, d.name)
	write := func(marks []commitlog.Record) error {
		if keepsTombstones := marks[len(marks)-1].Body != nil; keepsTombstones {
			p.dueAt(p.clock.Now.Add(s.deleteRetention))
		}
		return p.mark(marks...)
	}
	if d.plan == nil {
		return p.passes(&s, s.Compacted, d.below, p.tooYoung, func(pass *compaction.Pass) error {
			if kept := pass.Kept(); p.forced && len(kept) > 0 {
				p.repeatLater(d.name, func() error { return p.expire(d.name, kept) })
			}
			return write(pass.Marks(d.name))
		})
	}
	for _, marks := range d.plan {
		if err := write(marks); err != nil {
			return err
		}
	}
	return nil
}

// passes reads a queue from an offset on, up to a position or the first message that is too young. It divides the
// messages into passes that fit the cleaner's buffer, and calls done with each.
//
// A pass finds all that its own messages supersede, earlier messages included, since the index gives each key's last
// version before the pass. So no round reads the compacted part of a queue again.
func (in *inspector) passes(
	s *queueState, from commitlog.Offset, below commitlog.Position,
	tooYoung func(*queueState, *commitlog.Record) bool, done func(*compaction.Pass) error,
) error {
	for {
		pass := compaction.NewPass(from, s.bufferBytes)
		full := false
		r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: below, Raw: true}
		err := in.queries.Read(in.ctx, &r, func(m *commitlog.Record) bool {
			in.pacer.Count(1)
			if tooYoung(s, m) {
				return false
			}
			full = !pass.Add(m)
			return !full
		})
		if err != nil {
			return ignoreTrimmed(err)
		}
		if pass.First == 0 { // It has been given no message.
			return nil
		}
		if err := in.findEarlier(s, pass); err != nil {
			return err
		}
		if err := in.keepHidingTombstones(s.name, pass); err != nil {
			return err
		}
		if err := done(pass); err != nil {
			return err
		}
		if !full {
			return nil
		}
		from = pass.Span.To
	}
}

// tooYoung reports whether min.compaction.lag.ms keeps a message out of compaction.
func (p *planner) tooYoung(s *queueState, m *commitlog.Record) bool {
	if s.minLag == 0 || p.erases {
		return false
	}
	if m.StoredAt >= p.clock.Now.Add(s.minLag) { // A time so far in the future is the clock's error.
		return false
	}
	return !p.aged(m.StoredAt, m.Position, s.minLag)
}

// findEarlier gives a pass the last version that each of its keys had before it.
func (in *inspector) findEarlier(s *queueState, pass *compaction.Pass) error {
	if pass.Span.From <= s.Start {
		return nil
	}
	key := []byte{}
	for name := range pass.Keys() {
		if err := in.checkOpen(); err != nil {
			return err
		}
		key = append(key[:0], name...)
		earlier := query.Lookup{Queue: s.name, Key: key, Below: pass.First, Raw: true}
		err := in.queries.Lookup(in.ctx, &earlier, func(m *commitlog.Record) bool {
			pass.Supersede(m)
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}
