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
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

const (
	// maxFileBytes bounds a rewritten file, however large segment.bytes is.
	maxFileBytes = 1 << 30
	// sealingBytes is how much has to be dead in the active segment for a round to seal it early. Each record counts
	// recordViewBytes more for what it takes in the views, which for a deleted queue is more than in the log.
	sealingBytes    = 16 << 20
	recordViewBytes = 32
	// Views are rewritten once entries of records that are gone make up this fraction of them.
	staleFraction = 3
)

// reclaim rewrites the segments of which a share is dead, and then purges the views if that is due. On a full disk it
// takes the segments one at a time, the cheapest first, so that each makes room for the next.
func (j *job) reclaim(share deadShare, diskFull bool) error {
	if err := vfs.UnlessInUse(j.store.RemoveObsolete()); err != nil {
		return err
	}
	if j.routine {
		if needed, err := j.needsSurvey(share); !needed || err != nil {
			return err
		}
	}
	stale, rewrote, err := j.rewriteAll(share, diskFull)
	if err != nil {
		return err
	}
	// The marks of the messages that have just gone are unneeded now, so a forced job goes round once more.
	if rewrote && j.forced {
		stale, _, err = j.rewriteAll(share, diskFull)
		if err != nil {
			return err
		}
	}
	if diskFull || j.scrubs {
		return nil
	}
	if j.sorts {
		if err := j.sortAll(); err != nil {
			return err
		}
	}
	hasManyFiles := func(v view.View) bool { return len(v.Files()) > 1 }
	if j.forced && stale > 0 || j.sorts && slices.ContainsFunc(j.queries.Views.Load().All, hasManyFiles) {
		return j.store.Purge(j.ctx)
	}
	viewBytes := viewset.FileBytes(j.queries.Views.Load().Queues.Lifecycle())
	if stale > 0 && stale*consumequeue.EntryBytes*staleFraction >= viewBytes {
		j.cleaner.estimate = nil // so that the next round asks again, if this fails
		j.store.PurgeSoon()
	}
	return nil
}

// rewriteAll surveys the log, and rewrites the segments of which a share is dead. It returns how many entries in the
// views are stale afterwards, and whether it has rewritten anything.
func (j *job) rewriteAll(share deadShare, diskFull bool) (stale int64, rewrote bool, err error) {
	j.cleaner.estimate = nil
	s, err := j.survey()
	if err != nil {
		return 0, false, err
	}
	groups, err := j.groups(s, share, diskFull)
	if err != nil {
		return 0, false, err
	}
	if len(groups) == 0 {
		if j.routine && len(j.failures) == 0 { // Otherwise the next round has to report them again.
			j.cleaner.estimate = &s
		}
		return s.stale, false, nil
	}
	last := groups[len(groups)-1]
	if err := j.store.Release(j.ctx, last[len(last)-1].Next); err != nil {
		return 0, false, err
	}
	if diskFull {
		slices.SortStableFunc(groups, func(a, b []segmentUsage) int { return cmp.Compare(a[0].kept(), b[0].kept()) })
	}
	for i := 0; i < len(groups); i++ {
		failure := j.rewrite(groups[i], j.drops)
		if errors.Is(failure, errs.Damaged) && slices.ContainsFunc(groups[i], segmentUsage.allDead) {
			failure = j.rewrite(groups[i], true)
		}
		if errors.Is(failure, errs.Damaged) && len(groups[i]) > 1 {
			// Try the segments one by one, so that the corrupt one does not hold up the others.
			groups = slices.Insert(groups, i+1, choose(groups[i], share, 0)...)
		}
		if failure == nil {
			rewrote = true
			for _, t := range groups[i] {
				s.stale += t.deadRecords
			}
		}
		if err := j.skipCorruption(failure); err != nil {
			return 0, false, err
		}
	}
	return s.stale, rewrote, nil
}

// groups returns the groups of segments to rewrite. It first seals the active segment if enough of that is dead.
func (j *job) groups(s survey, share deadShare, diskFull bool) ([][]segmentUsage, error) {
	sealed, active := s.segments[:len(s.segments)-1], s.segments[len(s.segments)-1]
	onlyErasable := j.scrubs && !diskFull
	if share.seals(active) && (!onlyErasable || active.erasable || active.kept() <= j.spareBytes) {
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
	limit := j.fileLimit()
	if diskFull {
		limit = 0
	}
	groups := choose(sealed, share, limit)
	if onlyErasable {
		groups, j.spareBytes = narrowToErasable(groups, j.spareBytes)
	}
	return groups, nil
}

// fileLimit returns the most that a rewritten file should hold.
func (in *inspector) fileLimit() int64 {
	return min(int64(in.queries.Views.Load().Settings.Get("", settings.SegmentBytes)), maxFileBytes)
}

// rewrite replaces a group of neighbouring segments, or one part of a sorted one, by a file that holds only their needed
// records. With skipsDead, it does not read a file that has none. That is quicker and works on a corrupt one, but
// leaves the lifetimes of its records unknown.
func (j *job) rewrite(group []segmentUsage, skipsDead bool) error {
	r := commitlog.Rewrite{Base: group[0].Base, End: group[len(group)-1].Next, Lifetimes: new(commitlog.Lifetimes)}
	if group[0].Sorted() {
		r.Part = group[0].Segment
	}
	for _, t := range group {
		if skipsDead && t.allDead() {
			r.Lifetimes.Add(commitlog.LifetimeOfAll(t.Segment))
		} else {
			r.Sources = append(r.Sources, t.SegmentInfo)
		}
	}
	return j.carryOut(r, segmentFiles(group).bytes(), func(commitlog.QueueName) bool { return true })
}

// carryOut runs a rewrite of files of some size, which removes the unneeded records of the queues that it cleans.
func (j *job) carryOut(r commitlog.Rewrite, before int64, cleans func(commitlog.QueueName) bool) error {
	err := j.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		checker := livenessChecker{views: views, removed: removed, erases: j.scrubs, removableResets: j.removableResets}
		if r.Part.Parts <= 1 { // Otherwise the other parts keep their dead records.
			checker.from = r.Base
			checker.to = r.End
		}
		t := throttle{job: j, perSecond: views.Settings.Get("", settings.CleanerBytesPerSecond), since: time.Now()}
		deaths := deathLog{job: j, checker: &checker}
		r.Moved = func(bytes int64) error { return t.pace(bytes, false) }
		r.Pacer = j.pacer
		r.Keep = func(record *commitlog.Record) (needed bool, err error) {
			needed = true
			if cleans(record.Queue) {
				if needed, err = checker.needed(record); err != nil {
					return false, err
				}
			}
			if !needed {
				if err := deaths.addLifetime(r.Lifetimes, record); err != nil {
					return false, err
				}
			}
			return needed, t.pace(int64(record.Size), needed)
		}
		after, err := j.store.Rewrite(j.ctx, r)
		if err != nil {
			return err
		}
		j.cleaner.reclaimed.Add(max(before-after, 0))
		return nil
	})
	return errors.Join(err, vfs.UnlessInUse(j.store.RemoveObsolete()))
}
