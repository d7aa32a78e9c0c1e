package cleaner

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/pending"
)

// rememberedDeaths bounds the memory of a deathLog, in ranges.
const rememberedDeaths = 1 << 18

// hasMessages reports whether a restore has to refuse a time at which a removed record of a queue was alive.
// It can do without receipts and the old commits of cursors.
func hasMessages(queue commitlog.QueueName) bool {
	return !queue.Internal() || queue == pending.Scheduled || queue == pending.Prepared || queue == pending.Transactions
}

// A deathLog says when the records that a rewrite removes died, from the marks that killed them.
type deathLog struct {
	*job
	checker *livenessChecker

	queues map[commitlog.QueueName]*deaths
	ranges int // how many ranges those hold in all
}

// deaths is what a queue's marks have killed.
type deaths struct {
	trims []compaction.MarkRef // in order, and so ascending
	dead  []death              // ascending, and apart
}

// A death is some offsets and the moment of a mark that lists them.
type death struct {
	compaction.Range
	at commitlog.Moment
}

// addLifetime adds the part of the log's history in which a restore would miss a record that is being removed.
func (d *deathLog) addLifetime(to *commitlog.Lifetimes, r *commitlog.Record) (err error) {
	stored := commitlog.MomentOf(r.Position, r.StoredAt)
	died := stored
	switch {
	case r.Kind == commitlog.KindSettings:
		died, err = d.supersededAt(r)
	case !hasMessages(r.Queue):
	case r.Kind.Queued():
		died, err = d.diedAt(r.Queue, r.Offset)
	case r.Kind == commitlog.KindTrim || r.Kind == commitlog.KindDrop:
		died, err = d.neededUntil(r)
	}
	if err != nil {
		return err
	}
	if died.Length > stored.Length {
		to.Add(commitlog.Lifetime{From: stored, To: died})
	}
	return nil
}

// supersededAt returns a moment by which a settings record was no longer in force: that of its topic's last change.
func (d *deathLog) supersededAt(r *commitlog.Record) (commitlog.Moment, error) {
	at := commitlog.AtRewrite
	last := d.checker.views.Settings.LastChangeOf(r.Queue.Topic())
	if last < r.Position {
		return at, nil
	}
	err := d.queries.Record(d.ctx, commitlog.Location{Position: last}, func(change *commitlog.Record) error {
		at = commitlog.MomentOf(last, change.StoredAt)
		return nil
	})
	return at, unlessUnreadable(err)
}

// neededUntil returns the moment until which a trim was needed. That is when a later trim took over, if any message
// that it killed stays in the log. Otherwise a restore never needs it, and the result is when it was stored.
func (d *deathLog) neededUntil(trim *commitlog.Record) (commitlog.Moment, error) {
	q := consumequeue.Query{Queue: trim.Queue, To: trim.Offset, Below: consumequeue.Unbounded, Backward: true}
	var buf [64]consumequeue.Entry
	hides := false
	err := d.checker.views.Queues.Each(q, buf[:], func(e consumequeue.Entry) bool {
		hides = d.checker.stays(e.Position)
		return !hides
	})
	if !hides || err != nil {
		return commitlog.MomentOf(trim.Position, trim.StoredAt), err
	}
	return d.diedAt(trim.Queue, trim.Offset)
}

// diedAt returns the moment of the first mark that the log still has for an offset, or else that of the rewrite.
func (d *deathLog) diedAt(queue commitlog.QueueName, offset commitlog.Offset) (commitlog.Moment, error) {
	q, err := d.deathsOf(queue)
	if err != nil {
		return commitlog.Moment{}, err
	}
	at := commitlog.AtRewrite
	if i := sort.Search(len(q.trims), func(i int) bool { return q.trims[i].Offset > offset }); i < len(q.trims) {
		at = commitlog.MomentOf(q.trims[i].Position, q.trims[i].StoredAt)
	}
	i := sort.Search(len(q.dead), func(i int) bool { return q.dead[i].From > offset }) - 1
	if i >= 0 && offset < q.dead[i].To && q.dead[i].at.Length < at.Length {
		at = q.dead[i].at
	}
	return at, nil
}

// deathsOf reads the marks of a queue, unless it has them cached.
func (d *deathLog) deathsOf(queue commitlog.QueueName) (*deaths, error) {
	if q := d.queues[queue]; q != nil {
		return q, nil
	}
	refs, err := d.checker.views.Marks.Refs(queue, d.checker.removed)
	if err != nil {
		return nil, err
	}
	q := new(deaths)
	for _, n := range refs {
		switch n.Kind {
		case commitlog.KindTrim, commitlog.KindDrop:
			q.trims = append(q.trims, n)
		case commitlog.KindDead:
			if err := d.addListed(q, n); err != nil {
				return nil, err
			}
		}
	}
	q.dead = firstDeaths(q.dead)
	if d.queues == nil || d.ranges > rememberedDeaths {
		d.queues = map[commitlog.QueueName]*deaths{}
		d.ranges = 0
	}
	d.queues[queue] = q
	d.ranges += 1 + len(q.trims) + len(q.dead)
	return q, nil
}

// addListed adds what a mark lists. One that cannot be read only makes its messages seem to have lived longer.
func (d *deathLog) addListed(q *deaths, n compaction.MarkRef) error {
	err := d.queries.Record(d.ctx, n.Location, func(mark *commitlog.Record) error {
		for r := range compaction.Listed(mark.Body) {
			q.dead = append(q.dead, death{Range: r, at: commitlog.MomentOf(n.Position, n.StoredAt)})
		}
		return nil
	})
	return unlessUnreadable(err)
}

func unlessUnreadable(err error) error {
	if errors.Is(err, commitlog.ErrGone) || errors.Is(err, errs.Damaged) {
		return nil
	}
	return err
}

// firstDeaths returns deaths that are in order and apart, and give each offset the first mark that lists it. Marks
// overlap, because a compaction's range may span offsets that are dead already.
func firstDeaths(listed []death) (apart []death) {
	slices.SortFunc(listed, func(a, b death) int { return cmp.Compare(a.From, b.From) })
	var open []death // those that list the offset from
	var from commitlog.Offset
	for len(listed) > 0 || len(open) > 0 {
		if len(open) == 0 {
			from = listed[0].From
		}
		for len(listed) > 0 && listed[0].From <= from {
			open = append(open, listed[0])
			listed = listed[1:]
		}
		first := slices.MinFunc(open, func(a, b death) int { return cmp.Compare(a.at.Length, b.at.Length) })
		first.From = from
		if len(listed) > 0 {
			first.To = min(first.To, listed[0].From)
		}
		apart = append(apart, first)
		from = first.To
		open = slices.DeleteFunc(open, func(d death) bool { return d.To <= from })
	}
	return apart
}
