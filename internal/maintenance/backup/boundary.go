package backup

import (
	"math"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

const (
	// clockJitter is how far stored times may run backwards without a sign that the clock was wrong. The clocks of
	// a cluster's leaders differ a little, and NTP makes small steps.
	clockJitter = time.Second
	// clearlyAhead is how far a write's time must lie past the time asked for, before a restore includes it on the
	// evidence of the writes that follow it. A nearer one may well be the mistake that the restore is to undo.
	clearlyAhead = time.Hour

	noStamp commitlog.Stamp = math.MinInt64
)

// A boundary is the place in the log that corresponds to a time.
//
// Stored times do not always ascend, because the clock may have been wrong for a while. So the boundary is not simply
// at the first write with a later time. It is at the first such write after the one that is nearest to the time.
type boundary struct {
	until commitlog.Stamp

	nearest  commitlog.Stamp    // the greatest stored time that is at most until, or noStamp
	lastKept commitlog.Position // of the last record before the boundary
	end      commitlog.Position // of the first record after the boundary, or zero if there is none

	// Each of these is commitlog.Never if there is no such record.
	firstAfter  commitlog.Stamp // the time of the record at end
	leastAfter  commitlog.Stamp // the least time from end on
	leastAhead  commitlog.Stamp // the least time before the boundary that is past until by more than clockJitter
	leastBeyond commitlog.Stamp // the same among all the records so far
}

// findBoundary reads the whole log, since any later record may show that the clock was wrong. It skips corrupt
// bytes: those before the boundary fail the copy, and those after it must not stand in the way of a restore.
func (j *job) findBoundary(until commitlog.Stamp) (boundary, error) {
	b := boundary{until: until, nearest: noStamp, leastAhead: commitlog.Never, leastBeyond: commitlog.Never}
	b.reopen()
	meter := j.parts.Meter(j.ctx, j.progress)
	defer meter.Done()
	_, err := j.parts.Log.Survey(j.source.End, commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			if !r.Kind.FrameOnly() {
				b.add(r)
			}
			return meter.Add(r)
		},
		Flaw: func(commitlog.Flaw) error { return nil },
	})
	if err != nil {
		return boundary{}, err
	}
	if b.ambiguous(commitlog.StampOf(j.config.Now())) {
		return boundary{}, b.ambiguityError()
	}
	if b.end == 0 {
		b.end = j.source.End
	}
	return b, nil
}

// reopen forgets the end that has been found.
func (b *boundary) reopen() {
	b.end = 0
	b.firstAfter, b.leastAfter = commitlog.Never, commitlog.Never
}

// add takes the next record of the log into account.
func (b *boundary) add(r *commitlog.Record) {
	at := r.StoredAt
	if at <= b.until && at >= b.nearest {
		b.nearest = at
		b.leastAhead = b.leastBeyond
		b.reopen()
	}
	if at > b.until.Add(clockJitter) {
		b.leastBeyond = min(b.leastBeyond, at)
	}
	if b.end == 0 && at <= b.until {
		b.lastKept = r.Position
		return
	}
	if b.end == 0 {
		b.end = r.Position
		b.firstAfter = at
	}
	b.leastAfter = min(b.leastAfter, at)
}

// ambiguous reports whether the stored times leave open which writes had been made by the time. The exact time of a
// write names that write, and so is never ambiguous.
func (b *boundary) ambiguous(now commitlog.Stamp) bool {
	if b.nearest == b.until {
		return false
	}
	if b.leastAhead < b.until.Add(clearlyAhead) {
		return true
	}
	// If the clock has gone back since the first write that is left out, that write may be older than it says.
	return b.end != 0 && b.firstAfter > min(b.leastAfter, now).Add(clockJitter)
}

func (b *boundary) ambiguityError() error {
	example := ""
	if b.nearest != noStamp {
		example = ", such as " + formatStamp(b.nearest)
	}
	return errs.Invalidf("the store's clock has been set back, so it is not known which writes had been made by %s; "+
		"give the exact stored time of the last write to keep%s", formatStamp(b.until), example)
}

// widen extends a removed record's lifetime where one of its ends may have been read from a wrong clock, on the other
// side of the boundary than its time suggests.
func (b *boundary) widen(l commitlog.Lifetime) commitlog.Lifetime {
	if l.From >= b.leastAhead {
		l.From = noStamp
	}
	if b.leastAfter <= l.To && l.To <= b.until {
		l.To = b.until + 1
	}
	return l
}

func formatStamp(s commitlog.Stamp) string { return s.Time().Std().Format(time.RFC3339Nano) }
