package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
)

const occupied = "holds a store already; restore into an empty or a new directory"

// Restore copies the store that c names into a directory that holds none, up to the place in its log that
// corresponds to a time.
func Restore(ctx context.Context, c engine.Config, dest string, until commitlog.Stamp) (Report, error) {
	var at cut
	plan := func(j *job) (err error) {
		// Asking for the lock first would ask the user to stop an application, only to be refused then.
		if _, err := j.dest.Identify(); err == nil {
			return j.refuse(occupied)
		}
		at, err = j.cutAt(until)
		return err
	}
	report, err := run(ctx, c, dest, plan, func(j *job) error {
		if j.earlier != nil {
			return j.refuse(occupied)
		}
		return j.restoreTo(at)
	})
	if err != nil {
		return report, err
	}
	c.Dir = dest
	return finishRestore(ctx, c, report)
}

// restoreTo installs the source's log up to a cut.
func (j *job) restoreTo(at cut) error {
	if at.corrections != nil {
		return j.copyStore(commitlog.Origin, func() error { return j.stageCorrected(at) })
	}
	return j.copyStore(at.end, func() error {
		_, err := j.stage(at.end)
		return err
	})
}

// finishRestore builds the views of the restored store that c names, and completes its report.
func finishRestore(ctx context.Context, c engine.Config, report Report) (_ Report, err error) {
	report.Overdue, err = buildViews(ctx, c)
	if err != nil {
		return report, fmt.Errorf("%w: %w", ErrNoViews, err)
	}
	return report, nil
}

// buildViews opens and closes a store. That builds the views that it lacks, so the application's first Open is quick. It
// starts no background work, and so leaves the messages that are past their retention. It warns of those, and returns
// their number.
func buildViews(ctx context.Context, c engine.Config) (overdue int64, _ error) {
	c.ReadOnly = false
	e, err := engine.Open(c)
	if err != nil {
		return 0, err
	}
	byTopic, err := e.Overdue(context.WithoutCancel(ctx))
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		overdue += byTopic[topic]
		c.Logger.Warn("restored messages are past their retention; to keep them, change it before any other write",
			"topic", topic, "messages", byTopic[topic])
	}
	return overdue, errors.Join(err, e.Close())
}

// stageCorrected builds a log that ends at a cut which cleaning has passed. A packed segment's name says how long the
// log was at its cleaning, so those that name a position past the cut are packed again, as is the segment that holds
// the cut. The corrections follow in a segment of their own.
func (j *job) stageCorrected(c cut) error {
	segments, err := j.parts.Log.Segments(c.end)
	if err != nil {
		return err
	}
	base := c.end
	if base == commitlog.Origin { // A replay starts there, so no segment's header may. Nothing comes before the cut.
		segments = nil
		base = 0
	}
	for _, s := range segments {
		j.total += 2 * s.Bytes
	}
	if err := j.dest.FS.Mkdir(j.dest.Staged()); err != nil {
		return err
	}
	log, err := j.openLog(j.dest.Staged())
	if err != nil {
		return err
	}
	defer log.Close()
	progress := func(r *commitlog.Record) error { return j.advance(int64(r.Size)) }
	for i, s := range segments {
		if s.AsOf <= c.until.Length && i+1 < len(segments) {
			_, err = j.stageSegment(s, true, false)
		} else {
			var size int64
			size, err = log.RewriteFrom(j.parts.Log, s, c.end, c.until, progress)
			j.report.CopiedBytes += size
		}
		if err != nil {
			return err
		}
	}
	end, err := log.AddSegment(base, c.corrections)
	if err != nil {
		return err
	}
	j.report.CopiedBytes += int64(end - base)
	j.report.Segments = len(segments) + 1
	j.report.Bytes = j.report.CopiedBytes
	_, err = j.checkStaged(end, nil)
	j.report.LastStoredAt = c.lastStoredAt
	return err
}
