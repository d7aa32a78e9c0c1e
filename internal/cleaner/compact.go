package cleaner

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/query"
)

// A dirtyQueue is due for compaction of its records below a position.
type dirtyQueue struct {
	name  commitlog.QueueName
	below commitlog.Position
	ratio float64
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
	r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: p.visible, Expect: 1}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		oldest = new(m.StoredAt)
		return false
	})
	switch {
	case oldest == nil || err != nil:
		return nil, err
	case p.forced || p.urgent || oldest.Add(s.maxLag) <= p.now:
		return &dirtyQueue{s.name, p.visible, 1}, nil
	}
	p.dueAt(oldest.Add(s.maxLag))
	ratio, reached, err := p.dirtyRatio(s)
	if !reached || err != nil {
		return nil, err
	}
	return &dirtyQueue{s.name, p.sealed, ratio}, nil
}

// dirtyRatio measures a queue's sealed part, and reads only what earlier rounds have not. Their count
// is too high if superseded messages have been trimmed or deleted since, so then it counts again
// before it says that the threshold is reached.
func (p *planner) dirtyRatio(s *subject) (ratio float64, reached bool, err error) {
	fresh := dirt{compacted: s.Compacted, to: s.Compacted}
	if len(s.notes) > 0 {
		fresh.lastMark = s.notes[len(s.notes)-1].Position
	}
	d := p.memos[s.name].dirt
	if d.compacted != s.Compacted || d.to <= s.Start {
		d = fresh
	}
	for {
		err = p.passes(s, max(d.to, s.Start), p.sealed, func(pass *compaction.Pass) error {
			d.to, d.superseded = pass.Span.To, d.superseded+pass.Superseded
			return nil
		})
		p.remember(s.name, func(m *memo) { m.dirt = d })
		if err != nil || d.to == s.Compacted || d.superseded == 0 && s.dirtyRatio > 0 {
			return 0, false, err
		}
		var all int64
		err = p.eachLive(p.views, consumequeue.Query{Queue: s.name, From: s.Start, To: d.to, Below: p.visible}, func(e consumequeue.Entry) bool {
			all += int64(e.Size)
			return true
		})
		if ratio = compaction.DirtyRatio(d.superseded, all); ratio < s.dirtyRatio || d.lastMark == fresh.lastMark || err != nil {
			return ratio, ratio >= s.dirtyRatio, err
		}
		d = fresh
	}
}

// compact kills what is superseded in a queue, a pass at a time.
func (p *planner) compact(d dirtyQueue) (err error) {
	s := subject{name: d.name, policy: policyOf(p.views.Settings, d.name.Topic())}
	if s.State, err = p.views.Marks.State(d.name); err != nil {
		return err
	}
	p.remember(d.name, func(m *memo) { m.dirt = dirt{} })
	return p.passes(&s, s.Compacted, d.below, func(pass *compaction.Pass) error {
		marks := pass.Marks(d.name)
		if marks[len(marks)-1].Body != nil {
			p.dueAt(p.now.Add(s.deleteRetention))
		}
		return p.mark(marks...)
	})
}

// passes runs passes over a queue from an offset on, up to a position or the first message that is
// too young. Each finds all that its own messages supersede, earlier ones included: for each key,
// the last version before the pass, which the index has. So no round reads the clean part again.
func (p *planner) passes(s *subject, from commitlog.Offset, below commitlog.Position, done func(*compaction.Pass) error) error {
	for full := true; full; {
		pass := compaction.NewPass(from, s.bufferBytes)
		full = false
		r := query.Range{Queue: s.name, From: from, To: commitlog.EndOffset, Below: below}
		err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
			// A time far in the future is the clock's error, and not youth.
			if s.minLag > 0 && !p.erases && p.now < m.StoredAt.Add(s.minLag) && m.StoredAt < p.now.Add(s.minLag) {
				p.dueAt(m.StoredAt.Add(s.minLag))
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
		if err := done(pass); err != nil {
			return err
		}
		from = pass.Span.To
	}
	return nil
}

func (p *planner) findEarlier(s *subject, pass *compaction.Pass) error {
	if pass.Span.From <= s.Start {
		return nil
	}
	key := []byte{}
	for name := range pass.Keys() {
		key = append(key[:0], name...)
		err := p.queries.Lookup(p.ctx, &query.Lookup{Queue: s.name, Key: key, Below: pass.First}, func(m *commitlog.Record) bool {
			pass.Supersede(m)
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}
