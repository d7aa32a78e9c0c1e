package cleaner

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
)

// expireQueue applies a queue's retention, and drops it if it has been idle for queue.idle.ms.
func (p *planner) expireQueue(s *queueState) error {
	if err := p.retain(s); err != nil {
		return err
	}
	next, idle, err := p.isIdle(s)
	if err != nil || !idle {
		return err
	}
	return p.mark(append(erasureFor(p.views.Settings, s.name), command.DropIfIdle(s.name, next))...)
}

// isIdle reports whether a queue has been idle for queue.idle.ms with nothing scheduled, and if so its next offset.
func (p *planner) isIdle(s *queueState) (next commitlog.Offset, idle bool, err error) {
	if s.dropAfter == 0 {
		return 0, false, nil
	}
	next, err = p.views.Queues.Next(s.name, p.visible)
	if err != nil || next <= s.Dropped {
		return 0, false, err
	}
	last, err := p.lastUse(s.name, next)
	if err != nil || last.Position == 0 || !p.aged(last.StoredAt, last.Position, s.dropAfter) {
		return 0, false, err
	}
	// A scheduled message keeps the queue, and its cancellation is no record of the queue's, so the queue is visited
	// again.
	p.dueAt(p.clock.Now.Add(s.dropAfter))
	scheduled, err := p.views.HasScheduled(s.name)
	return next, !scheduled, err
}

// lastUse returns where and when a queue got its last message or, if that is dead, the stub that stands for it.
func (p *planner) lastUse(queue commitlog.QueueName, next commitlog.Offset) (last compaction.MarkRef, _ error) {
	r := query.Range{Queue: queue, From: next - 1, To: next, Below: p.visible, Expect: 1, Raw: true}
	err := p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		last = compaction.MarkRef{Location: m.Location, StoredAt: m.StoredAt}
		return false
	})
	if err != nil || last.Position != 0 {
		return last, err
	}
	err = p.views.Marks.EachRefBackward(queue, func(n compaction.MarkRef) bool {
		if n.Kind == commitlog.KindStub {
			last = n
		}
		return last.Position == 0
	})
	return last, err
}
