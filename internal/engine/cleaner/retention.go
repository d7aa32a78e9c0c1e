package cleaner

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// retain trims a queue's start as far as retention.ms or retention.bytes allows.
func (p *planner) retain(s *queueState) error {
	bySize, err := p.startBySize(s)
	if err != nil {
		return err
	}
	start := max(s.Start, bySize)
	if s.expires {
		// If this fails part of the way, the messages before that place are trimmed all the same.
		start, err = p.startByAge(s, start)
	}
	if start > s.Start {
		if err := p.trim(s, start); err != nil {
			return err
		}
	}
	return err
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
func (p *planner) startByAge(s *queueState, start commitlog.Offset) (commitlog.Offset, error) {
	// An earlier round may have found a first message that is still too young.
	m := p.cleaner.memos[s.name]
	if !p.forced && m.headStored != 0 && m.head >= start && m.headStored <= p.clock.Now {
		if expiry := m.headStored.Add(s.retention); expiry > p.clock.Now {
			p.dueAt(expiry)
			return start, nil
		}
	}
	var head memo
	var unstamped bool
	r := query.Range{Queue: s.name, From: start, To: commitlog.EndOffset, Below: p.visible, Expect: 1, Raw: true}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		stored, known := p.storedBy(s, m)
		if !known {
			p.dueAt(stored.Add(s.retention))
		}
		if !known || !p.aged(stored, m.Position, s.retention) {
			head = memo{head: m.Offset, headStored: m.StoredAt}
			unstamped = !known
			return false
		}
		start = m.Offset + 1
		return true
	})
	p.remember(s.name, func(m *memo) {
		m.head = head.head
		m.headStored = head.headStored
	})
	if err != nil || !unstamped {
		return start, ignoreTrimmed(err)
	}
	next, err := p.views.Queues.Next(s.name, p.visible)
	if err != nil {
		return start, err
	}
	return start, p.mark(commitlog.Record{Kind: commitlog.KindRestamp, Queue: s.name, Offset: next})
}

// storedBy returns the time from which a message's retention runs. A message that was stored while the clock stood in
// the future would hold up its queue until then. So it counts from the round that first saw it, which a restamp mark
// records. If there is no such mark yet, storedBy returns the present and false.
func (p *planner) storedBy(s *queueState, m *commitlog.Record) (stored commitlog.Stamp, known bool) {
	if m.StoredAt <= p.clock.Now || m.StoredAt <= p.store.Now() {
		return m.StoredAt, true
	}
	for _, n := range s.refs {
		if n.Kind == commitlog.KindRestamp && n.Offset > m.Offset && n.StoredAt <= p.clock.Now {
			return n.StoredAt, true
		}
	}
	return p.clock.Now, false
}
