package backup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/errs"
)

// Restore copies the store that c names into a folder that holds none, up to the last batch that was
// stored by a time.
func Restore(ctx context.Context, c engine.Config, dest string, until commitlog.Stamp) (Report, error) {
	const occupied = "holds a store already; restore into an empty or a new folder"
	var end commitlog.Position
	plan := func(j *job) (err error) {
		// Asking for the lock first would tell the user to stop an application, only to be refused then.
		if _, err := j.dest.Identify(); err == nil {
			return j.refuse(occupied)
		}
		end, err = j.endAt(until)
		return err
	}
	report, err := run(ctx, c, dest, plan, func(j *job) error {
		if j.earlier != nil {
			return j.refuse(occupied)
		}
		return j.copyStore(end, false)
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

// errFound ends a survey.
var errFound = errors.New("found")

// endAt returns the position of the source's first batch that was stored after a time, or its end.
func (j *job) endAt(until commitlog.Stamp) (commitlog.Position, error) {
	end := j.source.End
	if until == commitlog.Never {
		return end, nil
	}
	asOf, cleanedAt, err := j.lastCleaning()
	if err == nil && cleanedAt <= until {
		meter := j.parts.Meter(j.ctx, j.progress)
		_, err = j.parts.Log.Survey(end, commitlog.Visitor{Record: func(r *commitlog.Record) error {
			if r.StoredAt > until && !r.Kind.Bare() {
				end = r.Position
				return errFound
			}
			return meter.Add(r)
		}})
		meter.Done()
	}
	if err != nil && !errors.Is(err, errFound) {
		return 0, err
	}
	if cleanedAt > until || asOf > end {
		format := func(s commitlog.Stamp) string { return s.Time().Std().Format(time.RFC3339Nano) }
		return 0, errs.Invalidf("cleaning has passed %s, and removed messages that may have been alive then; it last ran at %s, so choose a time from then on, or an older backup",
			format(until), format(cleanedAt))
	}
	return end, nil
}

// lastCleaning returns how long the source's log was when it was last cleaned, and when that was.
func (j *job) lastCleaning() (asOf commitlog.Position, at commitlog.Stamp, err error) {
	at = math.MinInt64
	for _, s := range j.source.Segments {
		if s.Packed() {
			cleanedAt, err := j.parts.Log.CleanedAt(s.Segment)
			if err != nil {
				return 0, 0, err
			}
			asOf, at = max(asOf, s.AsOf), max(at, cleanedAt)
		}
	}
	return asOf, at, nil
}
