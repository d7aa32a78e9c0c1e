package cleaner

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Compaction works within a queue, but Latest looks in all of a topic's. So a tombstone may be all that
// hides an older value in another queue, and no policy removes it while that value is alive.

// expireTombstones kills the tombstones that a compaction first kept delete.retention.ms ago.
func (p *planner) expireTombstones(s *subject) error {
	restarted := map[commitlog.Offset]bool{} // the Offsets of later marks whose time is running
	for _, n := range slices.Backward(s.notes) {
		if n.Kind != commitlog.KindCompacted {
			continue
		}
		horizon, future := n.StoredAt.Add(s.deleteRetention), n.StoredAt > p.store.Now().Add(s.deleteRetention)
		if horizon > p.now && !future {
			restarted[n.Offset] = true
			p.dueAt(horizon)
			continue
		}
		if future && restarted[n.Offset] {
			continue
		}
		tombstones, err := p.liveListed(n)
		switch {
		case err != nil || len(tombstones) == 0:
		case future: // the clock was wrong, so their time starts again
			p.dueAt(p.now.Add(s.deleteRetention))
			err = p.restart(s.name, n.Offset, compaction.RangesOf(tombstones))
		default:
			err = p.expire(s.name, tombstones)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// liveListed returns the live offsets among those that a mark lists.
func (p *planner) liveListed(n compaction.Note) (offsets []commitlog.Offset, err error) {
	err = p.queries.Record(p.ctx, n.Location, func(mark *commitlog.Record) error {
		return eachListedLive(p.views, mark, func(e consumequeue.Entry) bool {
			offsets = append(offsets, e.Offset)
			return true
		})
	})
	return offsets, err
}

func eachListedLive(views *viewset.Set, mark *commitlog.Record, visit func(consumequeue.Entry) (more bool)) error {
	more := true
	for r := range compaction.Listed(mark.Body) {
		q := consumequeue.Query{Queue: mark.Queue, From: r.From, To: r.To, Below: consumequeue.Unbounded}
		err := views.EachLive(q, func(e consumequeue.Entry) bool {
			more = visit(e)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (p *planner) restart(queue commitlog.QueueName, compacted commitlog.Offset, tombstones compaction.Ranges) error {
	marks := tombstones.Marks(commitlog.KindCompacted, queue)
	for i := range marks {
		marks[i].Offset = compacted
	}
	return p.mark(marks...)
}

// expire kills the tombstones that hide no value in another queue, and with them any older version that has
// outlived its own mark, as one may after a repair.
func (p *planner) expire(queue commitlog.QueueName, tombstones []commitlog.Offset) error {
	var dead, held []commitlog.Offset
	for _, offset := range tombstones {
		hiding, err := p.hidingTombstones(queue, offset, offset+1)
		if err != nil {
			return err
		}
		if len(hiding) > 0 {
			held = append(held, offset)
			continue
		}
		versions, _, err := withOlderVersions(p.ctx, p.queries, queue, offset)
		if err != nil {
			return err
		}
		dead = append(dead, versions...)
	}
	if len(held) > 0 {
		p.deferred = append(p.deferred, func() error { return p.expire(queue, held) })
	}
	return p.mark(compaction.RangesOf(dead).Marks(commitlog.KindDead, queue)...)
}

// trim kills a queue's messages below an offset, for retention. A tombstone that has to stay holds the
// queue's start back, but none of the messages after it.
func (p *planner) trim(s *subject, before commitlog.Offset) error {
	var held []commitlog.Offset
	if s.compacts {
		var err error
		held, err = p.hidingTombstones(s.name, s.Start, before)
		if err != nil {
			return err
		}
	}
	if len(held) == 0 {
		s.Start = before
		return p.mark(commitlog.Record{Kind: commitlog.KindTrim, Queue: s.name, Offset: before})
	}
	var dead compaction.Ranges
	q := consumequeue.Query{Queue: s.name, From: held[0], To: before, Below: p.visible}
	err := p.eachLive(p.views, q, func(e consumequeue.Entry) bool {
		if _, stays := slices.BinarySearch(held, e.Offset); !stays {
			dead = dead.Add(compaction.Range{From: e.Offset, To: e.Offset + 1})
		}
		return true
	})
	if err != nil {
		return err
	}
	marks := dead.Marks(commitlog.KindDead, s.name)
	if held[0] > s.Start {
		s.Start = held[0]
		marks = append(marks, commitlog.Record{Kind: commitlog.KindTrim, Queue: s.name, Offset: s.Start})
	}
	again := *s
	p.deferred = append(p.deferred, func() error { return p.trim(&again, before) })
	return p.mark(marks...)
}

// finish writes a plan's last marks. The plan may have killed the values that tombstones were hiding, so
// it then tries once more the steps that those have held up.
func (p *planner) finish() error {
	if err := p.flush(); err != nil {
		return err
	}
	for _, step := range slices.Clone(p.deferred) {
		if err := p.tolerate(step()); err != nil {
			return err
		}
	}
	return p.flush()
}

// hidingTombstones returns in order the tombstones in from..to-1 that hide an older value in another queue.
func (p *planner) hidingTombstones(queue commitlog.QueueName, from, to commitlog.Offset) (hiding []commitlog.Offset, err error) {
	if queue.Internal() {
		return nil, nil
	}
	var failure error
	r := query.Range{Queue: queue, From: from, To: to, Below: p.visible, Raw: true}
	err = p.queries.Read(p.ctx, &r, func(m *commitlog.Record) bool {
		if m.Key == nil || m.Body != nil {
			return true
		}
		var hides bool
		older := query.Lookup{Queue: commitlog.JoinName(queue.Topic(), ""), Key: m.Key, Below: m.Position, Raw: true}
		failure = p.queries.Lookup(p.ctx, &older, func(version *commitlog.Record) bool {
			hides = version.Queue != queue && version.Body != nil
			return !hides
		})
		if hides {
			hiding = append(hiding, m.Offset)
		}
		return failure == nil
	})
	if errors.Is(err, errs.Trimmed) { // A deletion has overtaken the reading, which has not seen the rest.
		return nil, command.ErrOutdated
	}
	return hiding, errors.Join(err, failure)
}
