package cleaner

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view/viewset"
)

// rememberedStretches bounds a judge's memory where a segment holds very many queues.
const rememberedStretches = 1 << 16

// A judge says which records a rebuild could not do without. A record that is not needed never
// becomes so again, so its verdicts may be old, but what they rest on must be durable before one is
// acted on.
type judge struct {
	views  *viewset.Set
	census *commitlog.RemovedSet
	// Dead records from..to-1 are going in the same swap, so no mark has to stay for their sake.
	from, to commitlog.Position
	erases   bool
	// spentResets are settings records that are in force, and that a rebuild can do without all the same.
	spentResets map[commitlog.Position]bool

	stretches map[commitlog.QueueName]compaction.Stretch // the last that was looked up in each
}

func (j *judge) needed(r *commitlog.Record) (bool, error) {
	if r.Kind.Queued() {
		dead, err := j.dead(r)
		return !dead, err
	}
	switch r.Kind {
	case commitlog.KindSettings:
		// A restore to an earlier time needs the settings of that time, so only an erasure removes them.
		return !j.erases || j.views.Settings.InForce(r) && !j.spentResets[r.Position], nil
	case commitlog.KindDead:
		return j.hidesAny(r)
	case commitlog.KindStub:
		return j.showsNext(r)
	case commitlog.KindRetire, commitlog.KindTimeline:
		return true, nil
	case commitlog.KindErase, commitlog.KindErased:
		return j.erasureNeeds(r)
	}
	state, err := j.views.Marks.State(r.Queue)
	switch {
	case err != nil:
		return true, err
	case r.Kind == commitlog.KindTrim || r.Kind == commitlog.KindDrop:
		if r.Offset != state.Start { // a later one says as much, and more
			return false, nil
		}
		return j.showsStart(r)
	case r.Offset <= state.Start:
		return false, nil
	case r.Kind == commitlog.KindCompacted && r.Offset < state.Compacted:
		waiting := false // a tombstone whose time to stay it has started
		err = eachListedLive(j.views, r, func(consumequeue.Entry) bool {
			waiting = true
			return false
		})
		return waiting, err
	}
	return true, nil
}

func (j *judge) dead(m *commitlog.Record) (bool, error) {
	at := j.stretches[m.Queue]
	if m.Offset >= at.From && m.Offset < at.To {
		return at.Dead, nil
	}
	err := j.views.Marks.With(m.Queue, func(c *compaction.Iterator) (err error) {
		at, err = c.At(m.Offset)
		return err
	})
	if j.stretches == nil || len(j.stretches) == rememberedStretches {
		j.stretches = map[commitlog.QueueName]compaction.Stretch{}
	}
	j.stretches[m.Queue] = at
	return at.Dead, err
}

// showsNext reports whether a stub is all that shows its queue's next offset.
func (j *judge) showsNext(stub *commitlog.Record) (bool, error) {
	next, err := j.views.Queues.Next(stub.Queue, consumequeue.Unbounded)
	if next != stub.Offset || err != nil {
		return false, err
	}
	retired, err := j.views.Retired.Next(stub.Queue)
	return retired < stub.Offset, err
}

// showsStart reports whether the mark of a queue's start has to stay. Once the queue has been retired, it
// stays only as long as any record that it killed, since the cleaner finds those through their marks.
func (j *judge) showsStart(mark *commitlog.Record) (bool, error) {
	retired, err := j.views.Retired.Next(mark.Queue)
	if retired < mark.Offset || err != nil {
		return true, err
	}
	return j.anyStays(mark.Queue, compaction.Range{To: mark.Offset})
}

// stays reports whether a dead record will still be in the log after the swap.
func (j *judge) stays(p commitlog.Position) bool { return (p < j.from || p >= j.to) && j.census.Has(p) }

// hidesAny reports whether any message that a mark lists would come back without it.
func (j *judge) hidesAny(mark *commitlog.Record) (bool, error) {
	for r := range compaction.Listed(mark.Body) {
		if hides, err := j.anyStays(mark.Queue, r); hides || err != nil {
			return hides, err
		}
	}
	return false, nil
}

// anyStays reports whether any record in a dead range of a queue will still be in the log after the swap.
func (j *judge) anyStays(queue commitlog.QueueName, r compaction.Range) (stays bool, err error) {
	q := consumequeue.Query{Queue: queue, From: r.From, To: r.To, Below: consumequeue.Unbounded}
	var buf [64]consumequeue.Entry
	err = j.views.Queues.Each(q, buf[:], func(e consumequeue.Entry) bool {
		stays = j.stays(e.Position)
		return !stays
	})
	return stays, err
}

// erasureNeeds keeps the start of an unfinished erasure, and the end of one whose start is kept.
func (j *judge) erasureNeeds(r *commitlog.Record) (needed bool, err error) {
	notes, err := j.views.Marks.Notes(compaction.StoreQueue, j.census)
	if r.Kind == commitlog.KindErase {
		return r.Position == unfinished(notes), err
	}
	return slices.ContainsFunc(notes, func(n compaction.Note) bool {
		return n.Kind == commitlog.KindErase && n.Position < r.Position && j.stays(n.Position)
	}), err
}
