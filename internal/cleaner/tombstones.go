package cleaner

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/viewset"
)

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
			err = p.bury(s.name, tombstones)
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

// bury kills tombstones, and with them any older version that has outlived its own mark, as one
// may after a repair.
func (p *planner) bury(queue commitlog.QueueName, tombstones []commitlog.Offset) error {
	var dead []commitlog.Offset
	for _, offset := range tombstones {
		versions, err := withOlderVersions(p.ctx, p.queries, queue, offset)
		if err != nil {
			return err
		}
		dead = append(dead, versions...)
	}
	return p.mark(compaction.RangesOf(dead).Marks(commitlog.KindDead, queue)...)
}
