package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/keyorder"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/viewset"
)

// An audit compares the views' files with the log, in both directions: each live message must be
// found through every view, and the views must hold nothing that the log does not say. Checksums
// cannot show that; it is the check against a bug.
type audit struct {
	report  *Report
	views   *viewset.Set // the saved ones, brought up to end; nil once there is nothing to trust
	fresh   *viewset.Set // of the settings and marks that the log holds
	removed *commitlog.RemovedSet

	saved, end commitlog.Position // how far the views' files go, and their memory
	live       int64              // messages below saved
}

func newAudit(parts *engine.Parts, saved engine.Saved, r *Report) (*audit, error) {
	a := &audit{report: r, fresh: parts.Views.Empty(), removed: parts.Log.Removed(), saved: saved.Views.Start}
	if errors.Is(saved.Unusable, view.ErrOlderFormat) { // The next writer rebuilds them.
		return a, nil
	}
	damage := errors.Join(saved.Unusable, saved.Views.Check())
	if damage != nil || a.saved == commitlog.Origin {
		return a, r.add(damage)
	}
	// Marks past the checkpoint may have killed what its files list, and the cleaner removed it.
	tail, err := parts.Log.Replay(a.saved, a.saved, saved.Views.Replay)
	switch {
	case err == nil:
		a.views = saved.Views
		a.end = tail.End
	case errors.Is(err, errs.Damaged): // which the survey will report
	case errors.Is(err, commitlog.ErrCleaned): // so no Open will use these files
	default:
		return nil, err
	}
	return a, nil
}

func (a *audit) close() {
	a.fresh.Close()
	_ = a.removed.Close() // only read, and the report is complete
}

// disagree reports a view that differs from the log. One such report is enough to call for a rebuild.
func (a *audit) disagree(v view.View, format string, args ...any) error {
	a.views = nil
	reason := "the view differs from the log: " + fmt.Sprintf(format, args...)
	return a.report.add(&errs.Damage{File: v.Directory().Dir(), Reason: reason})
}

// record checks that every view finds a record, if it is alive and the saved views cover it. Settings and marks are
// applied to the fresh views instead, which finish compares with the saved ones.
func (a *audit) record(r *commitlog.Record) error {
	switch {
	case a.views == nil || r.Position >= a.end:
		return nil
	case !r.Kind.Queued():
		a.fresh.Apply(view.One(r))
		return nil
	case r.Position >= a.saved:
		return nil
	}
	dead, err := a.views.IsDead(r.Queue, r.Offset)
	if err != nil {
		return err
	}
	if dead {
		return nil
	}
	a.live++
	checks := []viewCheck{a.inQueue, a.inTimes, a.inKeys, a.inKeyOrder, a.inExpiries, a.inCursors, a.inPending}
	for _, check := range checks {
		v, found, err := check(r)
		if err != nil {
			return err
		}
		if !found {
			return a.disagree(v, "it lacks the message at log position %d", r.Position)
		}
	}
	return nil
}

// A viewCheck reports whether one view has a live record, or does not need to have it.
type viewCheck func(*commitlog.Record) (v view.View, found bool, err error)

func (a *audit) inQueue(r *commitlog.Record) (view.View, bool, error) {
	v := a.views.Queues
	var buf [1]consumequeue.Entry
	found, err := v.Find(&consumequeue.Query{
		Queue: r.Queue, From: r.Offset, To: r.Offset + 1, Below: a.end, ByTag: true, Tag: r.Tag,
	}, buf[:0])
	want := consumequeue.Entry{Location: r.Location, Offset: r.Offset, KeyIsDedupeKey: r.KeyIsDedupeKey}
	return v.Lifecycle(), len(found) == 1 && found[0] == want, err
}

func (a *audit) inTimes(r *commitlog.Record) (view.View, bool, error) {
	if r.Kind != commitlog.KindMessage {
		return nil, true, nil
	}
	span, found, err := a.views.Times.Find(r.Queue, r.Time, r.Offset)
	return a.views.Times.Lifecycle(), found && span.First <= r.Offset, err
}

func (a *audit) inKeys(r *commitlog.Record) (_ view.View, found bool, err error) {
	q := indexfile.Query{Queue: r.Queue, Key: r.Key, Below: r.Position + 1, Since: &r.Time, Until: &r.Time}
	q.DedupeKeysOnly = r.KeyIsDedupeKey
	has := func() bool {
		var buf [1]indexfile.Hit
		var hits []indexfile.Hit
		hits, err = a.views.Keys.Find(&q, buf[:0])
		return len(hits) == 1 && hits[0].Position == r.Position
	}
	found = r.Key == nil || has()
	for i := 0; i < len(r.LookupKeys) && found; i++ {
		q.Key = r.LookupKeys[i]
		q.LookupKeys = true
		q.DedupeKeysOnly = false
		found = has()
	}
	return a.views.Keys.Lifecycle(), found, err
}

// inKeyOrder checks a message of a compacted topic, unless the view knows that it lacks that one.
func (a *audit) inKeyOrder(r *commitlog.Record) (_ view.View, found bool, _ error) {
	v := a.views.KeyOrder
	if r.Kind != commitlog.KindMessage || r.Key == nil || !a.views.Settings.Compacts(r.Queue) {
		return nil, true, nil
	}
	from, err := v.CompleteFrom(r.Queue.Topic())
	if err != nil || r.Position < from {
		return nil, true, err
	}
	err = v.EachVersion(r.Queue, r.Key, func(version keyorder.Version) (bool, error) {
		// To search for each of a key's versions would take the square of their number.
		found = version.Position > r.Position || version == keyorder.VersionOf(r)
		return false, nil
	})
	return v.Lifecycle(), found, err
}

func (a *audit) inExpiries(r *commitlog.Record) (view.View, bool, error) {
	v := a.views.Expiries
	if r.Kind != commitlog.KindMessage || r.Expires == 0 {
		return nil, true, nil
	}
	want := pending.Expiry{Due: r.Expires, Position: r.Position}
	for _, scope := range []commitlog.QueueName{"", r.Queue} { // The view has an order for each.
		var first pending.Expiry
		err := v.Each(scope, pending.Expiry{Due: want.Due, Position: want.Position - 1}, func(e pending.Expiry) bool {
			first = e
			return false
		})
		if err != nil || first != want {
			return v.Lifecycle(), false, err
		}
	}
	return v.Lifecycle(), true, nil
}

// inCursors checks that a cursor stands on this record or a later one, in both of its listings.
func (a *audit) inCursors(r *commitlog.Record) (view.View, bool, error) {
	if r.Kind != commitlog.KindCursor {
		return nil, true, nil
	}
	v, id := a.views.Cursors, cursors.IDOf(string(r.Key))
	row, found, err := v.Get(id)
	if !found || err != nil || row.Serial != r.Offset {
		return v.Lifecycle(), found && row.Serial > r.Offset, err
	}
	listed, _, err := v.List(cursors.OnQueue(id.Queue, id.Group, ""), 1)
	return v.Lifecycle(), row == cursors.RowOf(r) && slices.Contains(listed, id), err
}

func (a *audit) inPending(r *commitlog.Record) (view.View, bool, error) {
	for _, v := range []*pending.View{a.views.Schedule, a.views.Deadlines} {
		if r.Queue != v.Queue {
			continue
		}
		want := v.EntryOf(r)
		for _, scope := range []commitlog.QueueName{"", pending.EnvelopeOf(r).Queue} { // The view has an order for each.
			q := pending.Query{After: &pending.Entry{Due: want.Due, Offset: want.Offset - 1}, For: scope}
			found, err := a.views.FindPending(v, q, make([]pending.Entry, 0, 1))
			if err != nil || !slices.Contains(found, want) {
				return v.Lifecycle(), false, err
			}
		}
		return v.Lifecycle(), true, nil
	}
	return nil, true, nil
}

// finish checks that the views hold nothing that the log does not say. It does nothing if the log is damaged, since
// the views then rightly list records that are lost.
func (a *audit) finish() error {
	if a.views == nil || a.report.LogDamaged {
		return nil
	}
	views := a.views
	for _, topic := range slices.Concat([]string{""}, views.Settings.Topics(), a.fresh.Settings.Topics()) {
		if !slices.Equal(views.Settings.All(topic), a.fresh.Settings.All(topic)) {
			return a.disagree(views.Settings.Lifecycle(), "the settings of topic %q", topic)
		}
	}
	same, err := views.Retired.Equal(a.fresh.Retired)
	if err != nil {
		return err
	}
	if !same {
		return a.disagree(views.Retired.Lifecycle(), "the queues that have been retired")
	}
	var listed int64
	err = views.EachKnown(func(queue commitlog.QueueName) error {
		info, _, err := views.Info(queue, a.saved)
		if err != nil {
			return err
		}
		listed += info.Messages
		if a.views == nil || views.Marks.LastMark() == 0 && a.fresh.Marks.LastMark() == 0 {
			return nil
		}
		return a.compareMarks(queue)
	})
	if err != nil {
		return err
	}
	if a.views != nil && listed != a.live {
		return a.disagree(views.Queues.Lifecycle(), "it lists %d messages, and the log has %d", listed, a.live)
	}
	return nil
}

// compareMarks checks that the log's own marks kill just those of a queue's records that the view does.
func (a *audit) compareMarks(queue commitlog.QueueName) error {
	next, err := a.views.Queues.Next(queue, consumequeue.Unbounded)
	if err != nil {
		return err
	}
	same := true
	err = a.views.Marks.With(queue, func(saved *compaction.Iterator) error {
		return a.fresh.Marks.With(queue, func(fresh *compaction.Iterator) (failure error) {
			// A mark past the queue's end would hide its next messages.
			at, err := fresh.At(next)
			if err != nil {
				return err
			}
			same = saved.Start == fresh.Start && !at.Dead && at.To == commitlog.EndOffset
			if !same {
				return nil
			}
			var buf [256]consumequeue.Entry
			err = a.views.Queues.Each(viewset.Everything(queue, a.end), buf[:], func(e consumequeue.Entry) bool {
				is, err := saved.At(e.Offset)
				want, wantErr := fresh.At(e.Offset)
				failure = errors.Join(err, wantErr)
				same = is.Dead == want.Dead || !a.removed.Kept(e.Position)
				return same && failure == nil
			})
			return errors.Join(err, failure)
		})
	})
	if err != nil {
		return err
	}
	if !same {
		topic, name := queue.Split()
		return a.disagree(a.views.Marks.Lifecycle(), "what is dead in queue %q of topic %q", name, topic)
	}
	return nil
}
