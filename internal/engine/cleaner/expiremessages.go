package cleaner

import (
	"errors"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

// expireOwnTimes marks dead the messages whose own expiry times have come. Queries have left them out since then, so a hold
// after a leap of the clock only keeps them from being lost. A replica that does not lead just notes how far the leader's
// marks have come.
func (j *job) expireOwnTimes() error {
	upTo := j.store.Clock().Expiry
	if j.queries.Views.Load().Expiries.Next() > upTo {
		return nil
	}
	c := j.cleaner
	if err := c.lock(j.ctx, c.expiringNow); err != nil {
		return err
	}
	defer func() { <-c.expiringNow }()
	return j.withViews(func(views *viewset.Set) error { return j.markExpired(views, upTo) })
}

func (j *job) markExpired(views *viewset.Set, upTo commitlog.Stamp) error {
	views.Expiries.BeginMarking()
	visible, err := j.queries.SnapshotOfApplied(j.ctx)
	if err != nil {
		return err
	}
	for after := (pending.Expiry{}); ; {
		page, err := firstExpiries(views, after, upTo)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			return views.Expiries.EndMarking(upTo)
		}
		after = page[len(page)-1]
		// A message of the batch that was being applied waits for the next run, and so do all that are due later.
		if i := slices.IndexFunc(page, func(e pending.Expiry) bool { return e.Position >= visible }); i >= 0 {
			upTo = page[i].Due - 1
			page = page[:i]
		}
		marks, firstAlive, err := j.expiryMarks(views, page)
		if err != nil {
			return err
		}
		if len(marks) == 0 {
			continue
		}
		if j.reclaimOnly {
			return views.Expiries.EndMarking(min(upTo, firstAlive-1))
		}
		if err := j.store.Mark(j.ctx, marks, nil); err != nil {
			return err
		}
	}
}

// firstExpiries returns enough for one batch of the expiries that come after one and are due by a time.
func firstExpiries(views *viewset.Set, after pending.Expiry, upTo commitlog.Stamp) (page []pending.Expiry, err error) {
	err = views.Expiries.Each("", after, func(e pending.Expiry) bool {
		if e.Due <= upTo {
			page = append(page, e)
		}
		return e.Due <= upTo && len(page) < marksPerBatch
	})
	return page, err
}

// expiryMarks returns the marks that kill those of some expired messages that are alive, and when the first of
// those was due.
func (j *job) expiryMarks(
	views *viewset.Set, expired []pending.Expiry,
) (marks []commitlog.Record, first commitlog.Stamp, _ error) {
	first = commitlog.Never
	byQueue := map[commitlog.QueueName][]commitlog.Position{}
	for _, e := range expired {
		queue, err := j.queueOfLive(views, e.Position)
		if err != nil {
			return nil, 0, err
		}
		if queue != "" {
			byQueue[queue] = append(byQueue[queue], e.Position)
			first = min(first, e.Due)
		}
	}
	var erasure []commitlog.Record
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		inQueue, err := j.expiryMarksIn(views, queue, byQueue[queue])
		if err != nil {
			return nil, 0, err
		}
		marks = append(marks, inQueue...)
		if erasure == nil && len(inQueue) > 0 {
			erasure = erasureFor(views.Settings, queue)
		}
	}
	return append(marks, erasure...), first, nil
}

// queueOfLive returns the queue of the message at a position, or "" if that is dead.
func (j *job) queueOfLive(views *viewset.Set, position commitlog.Position) (queue commitlog.QueueName, err error) {
	err = j.queries.Record(j.ctx, commitlog.Location{Position: position}, func(m *commitlog.Record) error {
		dead, err := views.IsDead(m.Queue, m.Offset)
		if !dead {
			queue = m.Queue
		}
		return err
	})
	switch {
	case errors.Is(err, commitlog.ErrGone):
		return "", nil
	case view.IsLogDamage(err):
		queue, _, err = views.LiveAt("", position)
	}
	return queue, err
}

func (j *job) expiryMarksIn(
	views *viewset.Set, queue commitlog.QueueName, positions []commitlog.Position,
) ([]commitlog.Record, error) {
	var longLookups []query.Lookup
	var searches []deadletter.Search // A version that has no expiry time has passed none on to its dead letters.
	dying, err := j.queries.Expiring(j.ctx, views, queue, positions, func(offset commitlog.Offset, l query.Lookup) {
		if l.Key != nil {
			searches = append(searches, deadLettersUpTo(queue, l.Key, offset))
		}
		if l.Candidates >= manyVersions {
			longLookups = append(longLookups, l)
		}
	})
	if err != nil {
		return nil, err
	}
	letters, err := j.cleaner.findDeadLetters(j.ctx, searches)
	if err != nil && !view.IsLogDamage(err) {
		return nil, err
	}
	marks := append(dying.Marks(commitlog.KindDead, queue), letters.marks()...)
	dies := func(m *commitlog.Record) bool { return m.Queue == queue && dying.Contains(m.Offset) }
	for i := range longLookups {
		deadKeys, err := deadKeyMarks(j.ctx, j.queries, &longLookups[i], dies)
		if err != nil && !view.IsLogDamage(err) {
			return nil, err
		}
		marks = append(marks, deadKeys...)
	}
	return marks, nil
}
