package cleaner

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

const (
	// maxPackedBytes bounds a merged segment, however large segment.bytes is.
	maxPackedBytes = 1 << 30
	// sealingBytes is how much has to be dead in the active segment for a round to seal it early.
	sealingBytes = 16 << 20
	// Views are rewritten once entries of records that are gone make up this fraction of them.
	staleFraction = 3
	// paceBytes is how much is looked at between checks of the throttle and of the context.
	paceBytes = 256 << 10
)

// reclaim rewrites the segments that have a share of dead bytes. On a tight disk it takes them one
// at a time, the cheapest first, so that each makes room for the next.
func (j *job) reclaim(share deadShare, tight bool) error {
	if err := vfs.UnlessInUse(j.store.RemoveObsolete()); err != nil {
		return err
	}
	var s survey
	var err error
	// Rewriting the dead messages spends their marks, so a forced job goes round once more.
	for round, rewrote := 0, true; rewrote && err == nil && (round == 0 || round == 1 && j.forced); round++ {
		if s, err = j.survey(); err == nil {
			rewrote, err = j.rewriteAll(&s, share, tight)
		}
	}
	switch {
	case err != nil || tight || j.scrubs:
		return err
	case j.forced && (s.stale > 0 || j.joinsViews):
		return j.store.Purge(j.ctx)
	}
	if s.stale > 0 && s.stale*consumequeue.EntryBytes*staleFraction >= viewset.FileBytes(j.queries.Views.Load().Queues.Lifecycle()) {
		j.store.PurgeSoon()
	}
	return nil
}

// rewriteAll adds the records that it removes to the survey's stale entries.
func (j *job) rewriteAll(s *survey, share deadShare, tight bool) (rewrote bool, err error) {
	groups, err := j.groups(*s, share, tight)
	if len(groups) == 0 || err != nil {
		return false, err
	}
	last := groups[len(groups)-1]
	if err := j.store.Release(j.ctx, last[len(last)-1].Next); err != nil {
		return false, err
	}
	if tight {
		slices.SortStableFunc(groups, func(a, b []tally) int { return cmp.Compare(a[0].kept(), b[0].kept()) })
	}
	for i := 0; i < len(groups); i++ {
		failure := j.rewrite(groups[i])
		if errors.Is(failure, errs.Damaged) && len(groups[i]) > 1 { // then each has to do without the others
			groups = slices.Insert(groups, i+1, choose(groups[i], share, 0)...)
		}
		if failure == nil {
			rewrote = true
			for _, t := range groups[i] {
				s.stale += t.deadRecords
			}
		}
		if err := j.tolerate(failure); err != nil {
			return rewrote, err
		}
	}
	return rewrote, nil
}

// groups chooses what to rewrite. It seals the active segment if that has to be among it.
func (j *job) groups(s survey, share deadShare, tight bool) ([][]tally, error) {
	sealed, active := s.segments[:len(s.segments)-1], s.segments[len(s.segments)-1]
	if share.reached(active) && (share < mostlyDead || active.dead >= sealingBytes) {
		if err := j.store.Roll(j.ctx); err != nil {
			return nil, err
		}
		now, err := j.store.Segments()
		if err != nil {
			return nil, err
		}
		active.SegmentInfo = now[len(sealed)]
		sealed = append(sealed, active)
	}
	limit := min(int64(j.queries.Views.Load().Settings.Get("", settings.SegmentBytes)), maxPackedBytes)
	if tight {
		limit = 0
	}
	return choose(sealed, share, limit), nil
}

func (j *job) rewrite(group []tally) error {
	r := commitlog.Rewrite{Base: group[0].Base, End: group[len(group)-1].Next, Lifetimes: new(commitlog.Lifetimes)}
	var before int64
	for _, t := range group {
		if before += t.Bytes; !t.hollow() {
			r.Sources = append(r.Sources, t.SegmentInfo)
		} else {
			r.Lifetimes.Add(j.lifetimeOfAll(t))
		}
	}
	err := j.withCensus(func(views *viewset.Set, census *commitlog.RemovedSet) error {
		judge := judge{views: views, census: census, from: r.Base, to: r.End, erases: j.scrubs, spentResets: j.spentResets}
		t := throttle{job: j, perSecond: views.Settings.Get("", settings.CleanerBytesPerSecond), since: time.Now()}
		deaths := deathLog{job: j, judge: &judge}
		r.Keep = func(record *commitlog.Record) (bool, error) {
			deaths.observe(record)
			needed, err := judge.needed(record)
			if err == nil && !needed {
				err = deaths.addLifetime(r.Lifetimes, record)
			}
			if err != nil {
				return false, err
			}
			return needed, t.pace(int64(record.Size), needed)
		}
		after, err := j.store.Rewrite(j.ctx, r)
		if err == nil {
			j.reclaimed.Add(max(before-after, 0))
		}
		return err
	})
	return errors.Join(err, vfs.UnlessInUse(j.store.RemoveObsolete()))
}

// A throttle holds a background rewrite's copying to log.cleaner.io.max.bytes.per.second.
type throttle struct {
	*job
	perSecond    settings.Value
	since        time.Time
	seen, copied int64
}

func (t *throttle) pace(bytes int64, copied bool) error {
	if copied {
		t.copied += bytes
	}
	if t.seen += bytes; t.seen < paceBytes {
		return nil
	}
	t.seen = 0
	for !t.forced && t.perSecond != settings.Unlimited && t.waiting.Load() == 0 {
		ahead := time.Duration(float64(t.copied)/float64(t.perSecond)*float64(time.Second)) - time.Since(t.since)
		if ahead <= 0 {
			break
		}
		select {
		case <-time.After(ahead):
		case <-t.hurry:
		case <-t.queries.Closing.Done():
			return errs.Closed
		}
	}
	return t.queries.CheckOpen(t.ctx)
}
