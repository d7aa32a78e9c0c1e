package cleaner

import (
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// retain trims a queue's start as far as retention.ms or retention.bytes allows.
func (p *planner) retain(s *queueState) error {
	// If this fails part of the way, the messages before that place are trimmed all the same.
	start, unstamped, err := p.retainedFrom(s)
	if unstamped && err == nil {
		err = p.restamp(s.name)
	}
	if start > s.Start {
		if err := p.trim(s, start); err != nil {
			return err
		}
	}
	return err
}

// retainedFrom returns the start that retention gives a queue, and whether the message there needs a restamp mark.
func (p *planner) retainedFrom(s *queueState) (start commitlog.Offset, unstamped bool, _ error) {
	bySize, err := p.startBySize(s)
	if err != nil {
		return s.Start, false, err
	}
	start = max(s.Start, bySize)
	if !s.expires {
		return start, false, nil
	}
	return p.startByAge(s, start)
}

// startBySize returns the start that retention.bytes gives a queue, or zero. It lets the oldest messages go for as long
// as the rest still come to the limit, as Kafka does with segments.
func (p *planner) startBySize(s *queueState) (start commitlog.Offset, err error) {
	if s.maxBytes == settings.Unlimited {
		return 0, nil
	}
	q := viewset.Everything(s.name, p.visible)
	q.Backward = true
	var kept int64
	err = p.eachLive(p.views, q, func(e consumequeue.Entry) bool {
		if kept >= int64(s.maxBytes) {
			start = e.Offset + 1
		}
		kept += int64(e.Size)
		return start == 0
	})
	return start, err
}

// startByAge returns the offset after the expired messages that a queue starts with. It reads each,
// since stored times need not be in order, and bisecting them could kill a young message.
func (p *planner) startByAge(s *queueState, start commitlog.Offset) (_ commitlog.Offset, unstamped bool, _ error) {
	var failure error
	r := query.Range{Queue: s.name, From: start, To: commitlog.EndOffset, Below: p.visible, Expect: 1, Raw: true}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		var stored commitlog.Stamp
		stored, unstamped, failure = p.storedBy(m)
		if unstamped {
			p.dueAt(stored.Add(s.retention))
		}
		if unstamped || failure != nil || !p.aged(stored, m.Position, s.retention) {
			return false
		}
		start = m.Offset + 1
		return true
	})
	if errors.Is(err, errs.Trimmed) { // A deletion has overtaken the reading, which has not seen what is left.
		p.dueAt(0)
	}
	return start, unstamped, errors.Join(ignoreTrimmed(err), failure)
}

// storedBy returns the time from which a message's retention runs. A message that was stored while the clock stood in
// the future would hold up its queue until then. So it counts from the round that first saw it, which a restamp mark
// records. If there is no such mark yet, storedBy returns the present.
func (p *planner) storedBy(m *commitlog.Record) (stored commitlog.Stamp, unstamped bool, _ error) {
	if m.StoredAt <= p.clock.Now || m.StoredAt <= p.store.Now() {
		return m.StoredAt, false, nil
	}
	p.dueAt(m.StoredAt) // From then on its own time counts again.
	refs, err := p.views.Marks.Refs(m.Queue, p.removed)
	for _, n := range refs {
		if n.Kind == commitlog.KindRestamp && n.Offset > m.Offset && n.StoredAt <= p.clock.Now {
			return n.StoredAt, false, err
		}
	}
	return p.clock.Now, true, err
}

// restamp says that all of a queue's messages have been stored by now.
func (p *planner) restamp(queue commitlog.QueueName) error {
	next, err := p.views.Queues.Next(queue, p.visible)
	if err != nil {
		return err
	}
	return p.mark(commitlog.Record{Kind: commitlog.KindRestamp, Queue: queue, Offset: next})
}
