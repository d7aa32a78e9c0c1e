package backup

import (
	"context"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
)

// Restore copies the store that c names into a directory that holds none, up to the place in its log that
// corresponds to a time.
func Restore(ctx context.Context, c engine.Config, dest string, until commitlog.Stamp) (Report, error) {
	const occupied = "holds a store already; restore into an empty or a new directory"
	var at cut
	plan := func(j *job) (err error) {
		// Asking for the lock first would tell the user to stop an application, only to be refused then.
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
		if at.amends != nil {
			return j.copyStore(commitlog.Origin, func() error { return j.stageAmended(at) })
		}
		return j.copyStore(at.end, func() error {
			_, err := j.stage(at.end)
			return err
		})
	})
	if err != nil {
		return report, err
	}
	// It makes whatever views are lacking, so that the application's own first Open is quick.
	c.Dir, c.ReadOnly = dest, false
	e, err := engine.Open(c)
	if err == nil {
		err = e.Close()
	}
	if err != nil {
		return report, fmt.Errorf("%w: %w", ErrNoViews, err)
	}
	return report, nil
}

// stageAmended builds a log that ends at a cut which cleaning has passed. The segments that say how long the log was
// when they were cleaned are packed anew, as is the one that holds the cut, and the amends follow in one of their own.
func (j *job) stageAmended(c cut) error {
	segments, err := j.parts.Log.Segments(c.end)
	if err != nil {
		return err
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
		if s.AsOf <= c.end && i+1 < len(segments) {
			_, err = j.place(s, true, false)
		} else {
			var size int64
			size, err = log.PackFrom(j.parts.Log, s, c.end, c.amends[0].StoredAt, progress)
			j.report.CopiedBytes += size
		}
		if err != nil {
			return err
		}
	}
	end, err := log.AddSegment(c.end, c.amends)
	if err != nil {
		return err
	}
	j.report.CopiedBytes += int64(end - c.end)
	j.report.Segments, j.report.Bytes = len(segments)+1, j.report.CopiedBytes
	_, err = j.checkStaged(end, nil)
	j.report.LastStoredAt = c.lastStoredAt
	return err
}
