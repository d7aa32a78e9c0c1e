package cleaner

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

const (
	// sortMarginBytes stays free on the disk for appends and checkpoints, beside twice the size of what is sorted.
	sortMarginBytes = 16 << 20
	maxSortBackoff  = time.Hour
)

// A SortOutcome says what should follow a call of Sort.
type SortOutcome int

// The outcomes.
const (
	SortDone    SortOutcome = iota // nothing, until a segment is sealed or space is freed
	SortMore                       // another call
	SortYielded                    // another call, once the job that it has made way for is likely to be done
	RoundOwed                      // a round, which has had to leave its reclaiming meanwhile
)

// Sort sorts some sealed segments by queue, or merges some sorted ones, if that is due. It runs beside rounds, which then
// only plan, and gives up its work for any other job, though not again and again.
func (c *Cleaner) Sort(ctx context.Context) (SortOutcome, error) {
	j := c.newJob(ctx)
	j.givesWay = true
	j.pacer = c.newPacer(math.MaxInt64)
	if err := c.lock(ctx, c.rewriting); err != nil {
		return SortDone, err
	}
	tried, err := j.sortNext(math.MaxInt64)
	if errors.Is(err, errYielded) {
		c.yieldsInARow++
	} else {
		c.yieldsInARow = 0
	}
	<-c.rewriting

	outcome := SortDone
	switch {
	case errors.Is(err, errYielded):
		outcome = SortYielded
		err = nil
	case c.roundOwed.Swap(false):
		outcome = RoundOwed
	case tried:
		outcome = SortMore
	}
	return outcome, errors.Join(append(j.failures, err)...)
}

// sortAll seals the active segment, and sorts and merges the log up to there for as long as any is due. It leaves the
// later segments, since writers may seal those faster than they can be sorted.
func (j *job) sortAll() error {
	files, err := j.store.Segments()
	if err != nil {
		return err
	}
	active := files[len(files)-1]
	hasRoom, err := j.hasRoomToSort(active.Bytes)
	if err != nil {
		return err
	}
	if hasRoom && !j.reclaimOnly && active.Next > active.Base+commitlog.Origin {
		if err := j.store.Roll(j.ctx); err != nil {
			return err
		}
	}
	clear(j.cleaner.unsortable)
	earlier := j.failures
	for tried := true; tried; {
		j.failures = earlier // Each step reports all that cannot be sorted.
		if tried, err = j.sortNext(active.Base); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) hasRoomToSort(bytes int64) (bool, error) {
	free, err := j.store.FreeBytes()
	if errors.Is(err, errors.ErrUnsupported) {
		return true, nil
	}
	return free >= 2*bytes+sortMarginBytes, err
}

// sortNext carries out the first sort or merge that is due and has room, among the segments that begin by a position.
// It reports whether it has tried one.
func (j *job) sortNext(lastBase commitlog.Position) (tried bool, _ error) {
	files, err := j.store.Segments()
	if err != nil {
		return false, err
	}
	segments, err := j.sortable(files)
	if err != nil {
		return false, err
	}
	segments = slices.DeleteFunc(segments, func(s segmentFiles) bool { return s[0].Base > lastBase })
	now := j.store.Now()
	t := j.tiers()
	t.thorough = j.forced
	t.isCorrupt = func(s segmentUsage) bool {
		failure, failed := j.cleaner.unsortable[s.Segment]
		return failed && (j.forced || now < failure.retryAt)
	}
	for _, s := range segments {
		if t.isCorrupt(s[0]) {
			_ = j.skipCorruption(j.cleaner.unsortable[s[0].Segment].damage)
		}
	}
	for group := range t.due(segments) {
		hasRoom, err := j.hasRoomToSort(group.bytes())
		if err != nil {
			return false, err
		}
		if hasRoom {
			return j.sortGroup(group)
		}
	}
	return false, nil
}

// sortable returns the sealed segments among the log's files.
func (in *inspector) sortable(files []commitlog.SegmentInfo) ([]segmentFiles, error) {
	usages, err := in.usages(files[:max(len(files)-1, 0)])
	return bySegment(usages), err
}

// tiers returns the rules for the store's settings.
func (in *inspector) tiers() tiers {
	t := tiers{fileBytes: in.fileLimit(), isCorrupt: func(segmentUsage) bool { return false }}
	t.segmentBytes = maxMergedSegments * t.fileBytes
	if limit := int64(in.queries.Views.Load().Settings.Get("", settings.StoreMaxBytes)); limit > 0 {
		t.segmentBytes = min(t.segmentBytes, limit/capFraction)
	}
	return t
}

// isNeverRestored reports whether no restore to an earlier time and no follower has a use for a queue's dead records.
func isNeverRestored(queue commitlog.QueueName) bool {
	return !hasMessages(queue) && queue != cursors.Queue
}

// sortGroup replaces whole segments by a sorted one. It keeps dead messages, cursors' commits and their marks until
// they are worth a rewrite of their own.
func (j *job) sortGroup(group segmentFiles) (tried bool, _ error) {
	r := commitlog.Rewrite{
		Base: group[0].Base, End: group[len(group)-1].Next, PartBytes: j.fileLimit(), Lifetimes: new(commitlog.Lifetimes),
	}
	for _, t := range group {
		r.Sources = append(r.Sources, t.SegmentInfo)
	}
	err := j.store.Release(j.ctx, r.End)
	if err == nil {
		err = j.carryOut(r, group.bytes(), isNeverRestored)
	}
	switch {
	case errors.Is(err, errs.WriteFailed):
	case errors.Is(err, errs.NoSpace), errors.Is(err, vfs.ErrInUse): // Nothing depends on sorting, so it can wait.
		return false, nil
	case err != nil && j.skipCorruption(err) == nil:
		j.noteUnsortable(group, err)
		return true, nil
	}
	return err == nil, err
}

// A sortFailure keeps a corrupt segment from being read again and again. The wait doubles with each attempt.
type sortFailure struct {
	damage  error
	wait    time.Duration
	retryAt commitlog.Stamp
}

// noteUnsortable puts off the segment that some damage names, or else all of a group.
func (j *job) noteUnsortable(group segmentFiles, err error) {
	segments := bySegment(group)
	if damage, ok := errors.AsType[*errs.Damage](err); ok {
		isNamed := func(t segmentUsage) bool { return filepath.Base(damage.File) == t.String() }
		if i := slices.IndexFunc(segments, func(s segmentFiles) bool { return slices.ContainsFunc(s, isNamed) }); i >= 0 {
			segments = segments[i : i+1]
		}
	}
	backoff := j.queries.Views.Load().Settings.Get("", settings.CleanerBackoffMs).Duration()
	for _, s := range segments {
		// The first wait ends before the next round.
		wait := min(max(2*j.cleaner.unsortable[s[0].Segment].wait, backoff/2, time.Second), maxSortBackoff)
		j.cleaner.unsortable[s[0].Segment] = sortFailure{err, wait, j.store.Now().Add(wait)}
	}
}

// Unsorted returns the size of the sealed files that are due to be sorted or merged. It needs no writer.
func Unsorted(ctx context.Context, queries *query.Runner, files []commitlog.SegmentInfo) (bytes int64, _ error) {
	in := inspector{ctx: ctx, queries: queries}
	segments, err := in.sortable(files)
	if errors.Is(err, commitlog.ErrCleaned) { // A rewrite has just ended, so only the files' names can tell.
		for _, s := range files[:len(files)-1] {
			if !s.Sorted() {
				bytes += s.Bytes
			}
		}
		return bytes, nil
	}
	for group := range in.tiers().due(segments) {
		bytes += group.bytes()
	}
	return bytes, err
}
