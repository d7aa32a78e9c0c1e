package cleaner

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
)

// A dirtyQueue is due for compaction of its records below a position.
type dirtyQueue struct {
	name  commitlog.QueueName
	below commitlog.Position
	ratio float64
	// plan is the batches that compact it, if measuring it has worked them all out.
	plan [][]commitlog.Record
}

// ignoreTrimmed ends a reading early, and without error, when a deletion has overtaken it.
func ignoreTrimmed(err error) error {
	if errors.Is(err, errs.Trimmed) {
		return nil
	}
	return err
}

// assess returns a queue if it is due for compaction.
func (p *planner) assess(s *subject) (*dirtyQueue, error) {
	from := max(s.Compacted, s.Start)
	var oldest *commitlog.Stamp
	r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: p.visible, Expect: 1, Raw: true}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		oldest = new(m.StoredAt)
		return false
	})
	switch {
	case oldest == nil || err != nil:
		return nil, err
	case p.forced || p.urgent || oldest.Add(s.maxLag) <= p.clock.Now:
		return &dirtyQueue{name: s.name, below: p.visible, ratio: 1}, nil
	}
	p.dueAt(oldest.Add(s.maxLag))
	return p.measureDirt(s)
}

// measureDirt returns a queue if its sealed part has reached the dirty ratio. It reads only what
// earlier rounds have not. Their count is too high if superseded messages have been trimmed or deleted
// since, so then it counts again before it says yes.
func (p *planner) measureDirt(s *subject) (*dirtyQueue, error) {
	fresh := dirt{compacted: s.Compacted, to: s.Compacted}
	if len(s.notes) > 0 {
		fresh.lastMark = s.notes[len(s.notes)-1].Position
	}
	d := p.memos[s.name].dirt
	if d.compacted != s.Compacted || d.to <= max(s.Start, s.Compacted) {
		d = fresh
	}
	for ; ; d = fresh {
		q := &dirtyQueue{name: s.name, below: p.sealed}
		if s.eager {
			q.below = p.visible
		}
		planned := p.planned
		err := p.count(s, &d, q)
		if err == nil && d.to > s.Compacted && (d.superseded > 0 || s.dirtyRatio == 0) {
			var all int64
			err = p.eachLive(p.views, consumequeue.Query{Queue: s.name, From: s.Start, To: d.to, Below: p.visible}, func(e consumequeue.Entry) bool {
				all += int64(e.Size)
				return true
			})
			q.ratio = compaction.DirtyRatio(d.superseded, all)
		}
		reached := err == nil && d.to > s.Compacted && q.ratio >= s.dirtyRatio
		if reached && d.lastMark == fresh.lastMark {
			return q, nil
		}
		if p.planned = planned; !reached {
			return nil, err
		}
	}
}

// count reads on in a queue's sealed part. If it starts at the start, it keeps the marks that it has
// worked out on the way, while there is room, so that compacting need not read it all again.
func (p *planner) count(s *subject, d *dirt, q *dirtyQueue) error {
	const recordBytes = 256 // about what a mark takes in memory, besides its body
	whole := d.to == s.Compacted
	defer p.remember(s.name, func(m *memo) { m.dirt = *d })
	return p.passes(s, max(d.to, s.Start), q.below, func(pass *compaction.Pass) error {
		d.to, d.superseded = pass.Span.To, d.superseded+pass.Superseded
		if whole = whole && p.planned < s.bufferBytes/4; !whole {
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

// compact kills what is superseded in a queue, a pass at a time.
func (p *planner) compact(d dirtyQueue) (err error) {
	s := subject{name: d.name, policy: policyOf(p.views.Settings, d.name)}
	if s.State, err = p.views.Marks.State(d.name); err != nil {
		return err
	}
	p.remember(d.name, func(m *memo) { m.dirt = dirt{} })
	carryOut := func(marks []commitlog.Record) error {
		if marks[len(marks)-1].Body != nil {
			p.dueAt(p.clock.Now.Add(s.deleteRetention))
		}
		return p.mark(marks...)
	}
	if d.plan == nil {
		return p.passes(&s, s.Compacted, d.below, func(pass *compaction.Pass) error { return carryOut(pass.Marks(d.name)) })
	}
	for i := 0; i < len(d.plan) && err == nil; i++ {
		err = carryOut(d.plan[i])
	}
	return err
}

// passes runs passes over a queue from an offset on, up to a position or the first message that is
// too young. Each finds all that its own messages supersede, earlier ones included: for each key,
// the last version before the pass, which the index has. So no round reads the clean part again.
func (p *planner) passes(s *subject, from commitlog.Offset, below commitlog.Position, done func(*compaction.Pass) error) error {
	for full := true; full; {
		pass := compaction.NewPass(from, s.bufferBytes)
		full = false
		r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: below, Raw: true}
		err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
			if p.tooYoung(s, m) {
				return false
			}
			full = !pass.Add(m)
			return !full
		})
		if err != nil || pass.First == 0 {
			return ignoreTrimmed(err)
		}
		if err := p.findEarlier(s, pass); err != nil {
			return err
		}
		if err := p.spareTombstones(s.name, pass); err != nil {
			return err
		}
		if err := done(pass); err != nil {
			return err
		}
		from = pass.Span.To
	}
	return nil
}

// tooYoung reports whether min.compaction.lag.ms keeps a message out of compaction.
func (p *planner) tooYoung(s *subject, m *commitlog.Record) bool {
	if s.minLag == 0 || p.erases {
		return false
	}
	if m.StoredAt >= p.clock.Now.Add(s.minLag) { // A time so far in the future is the clock's error.
		return false
	}
	return !p.aged(m.StoredAt, m.Position, s.minLag)
}

// findEarlier gives a pass the last version that each of its keys had before it.
func (p *planner) findEarlier(s *subject, pass *compaction.Pass) error {
	if pass.Span.From <= s.Start {
		return nil
	}
	key := []byte{}
	for name := range pass.Keys() {
		key = append(key[:0], name...)
		err := p.queries.Lookup(p.ctx, &query.Lookup{Queue: s.name, Key: key, Below: pass.First, Raw: true}, func(m *commitlog.Record) bool {
			pass.Supersede(m)
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}
