package cleaner

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/pending"
)

// rememberedDeaths bounds the memory of a deathLog, in ranges.
const rememberedDeaths = 1 << 18

// stampInterval is how far the stored time has to advance for a deathLog to take another sample.
const stampInterval = time.Minute

// holdsMessages reports whether a restore has to refuse a time at which a removed record of a queue was alive.
// It can do without receipts and the old commits of cursors.
func holdsMessages(queue commitlog.QueueName) bool {
	return !queue.Internal() || queue == pending.Scheduled || queue == pending.Prepared || queue == pending.Transactions
}

// A deathLog says when the records that a rewrite removes died, from the marks that killed them.
type deathLog struct {
	*job
	checker *livenessChecker

	queues map[commitlog.QueueName]*deaths
	ranges int               // how many ranges those hold in all
	stamps []commitlog.Stamp // a sample of the stored times of the records so far, in the order of the log
}

// deaths is what a queue's marks have killed.
type deaths struct {
	trims []compaction.Note // in order, and so ascending
	dead  []death           // ascending by From
}

// A death is some offsets and the time of a mark that lists them.
type death struct {
	compaction.Range
	at commitlog.Stamp
}

// addLifetime adds the times at which a restore would miss a record that is being removed.
func (d *deathLog) addLifetime(to *commitlog.Lifetimes, r *commitlog.Record) (err error) {
	life := commitlog.Lifetime{From: r.StoredAt, To: r.StoredAt}
	switch {
	case r.Kind == commitlog.KindSettings:
		life.To = d.store.Now()
	case !holdsMessages(r.Queue):
	case r.Kind.Queued():
		life.To, err = d.diedAt(r.Queue, r.Offset)
	case r.Kind == commitlog.KindTrim || r.Kind == commitlog.KindDrop:
		life.To, err = d.neededUntil(r)
	}
	if err != nil {
		return err
	}
	if life.From != life.To {
		to.Add(d.corrected(life))
	}
	return nil
}

// observe samples the stored time of each record that the rewrite reads, whether it is kept or not.
func (d *deathLog) observe(r *commitlog.Record) {
	if n := len(d.stamps); n > 0 {
		if last := d.stamps[n-1]; r.StoredAt >= last && r.StoredAt < last.Add(stampInterval) {
			return
		}
	}
	d.stamps = append(d.stamps, r.StoredAt)
}

// corrected returns a lifetime without the times that a wrong clock has given it. The record is dead by now, whatever
// its mark says. If it was stored after its death, it is taken to be as old as the last record before it that was not.
func (d *deathLog) corrected(life commitlog.Lifetime) commitlog.Lifetime {
	life.To = min(life.To, d.store.Now())
	if life.From <= life.To {
		return life
	}
	for _, stamp := range slices.Backward(d.stamps) {
		if stamp <= life.To {
			return commitlog.Lifetime{From: stamp, To: life.To}
		}
	}
	return commitlog.Until(life.To)
}

// neededUntil returns the time until which a trim was needed. That is when a later trim took over, if any message that
// it killed stays in the log. Otherwise a restore never needs it, and the result is its own stored time.
func (d *deathLog) neededUntil(trim *commitlog.Record) (commitlog.Stamp, error) {
	q := consumequeue.Query{Queue: trim.Queue, To: trim.Offset, Below: consumequeue.Unbounded, Backward: true}
	var buf [64]consumequeue.Entry
	hides := false
	err := d.checker.views.Queues.Each(q, buf[:], func(e consumequeue.Entry) bool {
		hides = d.checker.stays(e.Position)
		return !hides
	})
	if !hides || err != nil {
		return trim.StoredAt, err
	}
	return d.diedAt(trim.Queue, trim.Offset)
}

// diedAt returns the time of the first mark that the log still has for an offset, or else the present.
func (d *deathLog) diedAt(queue commitlog.QueueName, offset commitlog.Offset) (commitlog.Stamp, error) {
	q, err := d.deathsOf(queue)
	if err != nil {
		return 0, err
	}
	at := commitlog.Never
	if i := sort.Search(len(q.trims), func(i int) bool { return q.trims[i].Offset > offset }); i < len(q.trims) {
		at = q.trims[i].StoredAt
	}
	i := sort.Search(len(q.dead), func(i int) bool { return q.dead[i].From > offset }) - 1
	if i >= 0 && offset < q.dead[i].To {
		at = min(at, q.dead[i].at)
	}
	if at == commitlog.Never {
		return d.store.Now(), nil
	}
	return at, nil
}

// deathsOf reads the marks of a queue, unless it has them cached.
func (d *deathLog) deathsOf(queue commitlog.QueueName) (*deaths, error) {
	if q := d.queues[queue]; q != nil {
		return q, nil
	}
	notes, err := d.checker.views.Marks.Notes(queue, d.checker.removed)
	if err != nil {
		return nil, err
	}
	q := new(deaths)
	for _, n := range notes {
		switch n.Kind {
		case commitlog.KindTrim, commitlog.KindDrop:
			q.trims = append(q.trims, n)
		case commitlog.KindDead:
			if err := d.addListed(q, n); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(q.dead, func(a, b death) int { return cmp.Compare(a.From, b.From) })
	if d.queues == nil || d.ranges > rememberedDeaths {
		d.queues = map[commitlog.QueueName]*deaths{}
		d.ranges = 0
	}
	d.queues[queue] = q
	d.ranges += 1 + len(q.trims) + len(q.dead)
	return q, nil
}

// addListed adds what a mark lists. One that cannot be read only makes its messages seem to have lived longer.
func (d *deathLog) addListed(q *deaths, n compaction.Note) error {
	err := d.queries.Record(d.ctx, n.Location, func(mark *commitlog.Record) error {
		for r := range compaction.Listed(mark.Body) {
			q.dead = append(q.dead, death{r, n.StoredAt})
		}
		return nil
	})
	if errors.Is(err, commitlog.ErrGone) || errors.Is(err, errs.Damaged) {
		return nil
	}
	return err
}

// lifetimeOfAll returns one lifetime for all records of a plain segment that is replaced without being read. It reads
// only the first record. The lifetime has no start if that cannot be read, or was stored under a wrong clock.
func (j *job) lifetimeOfAll(t segmentUsage) commitlog.Lifetime {
	if t.lastDeath == 0 {
		return commitlog.Lifetime{}
	}
	life := commitlog.Until(min(t.lastDeath, j.store.Now()))
	start := commitlog.Location{Position: t.Base + commitlog.Origin}
	_ = j.queries.Record(j.ctx, start, func(first *commitlog.Record) error {
		if first.StoredAt <= life.To {
			life.From = first.StoredAt
		}
		return nil
	})
	return life
}
