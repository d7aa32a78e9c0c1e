package backup

import (
	"cmp"
	"slices"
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
	// maxSetBack is how far past the time asked for the removed writes may reach, and still count as made by a right
	// clock that was then set back. One that was further ahead has leapt, and so has left out the times in between.
	maxSetBack = 30 * 24 * time.Hour
)

// A boundary is the place in the log that corresponds to a time.
//
// Stored times do not always ascend, because the clock may have been wrong for a while. So the boundary is not simply
// at the first write with a later time. It is at the first such write after the one that is nearest to the time.
//
// The ends of the lifetimes count as writes, so that cleaning does not move the boundary.
type boundary struct {
	until commitlog.Stamp

	nearest  commitlog.Stamp    // the greatest stored time that is at most until, or commitlog.NoStamp
	lastKept commitlog.Position // of the last record before the boundary
	length   commitlog.Position // of the log before the first write after the boundary, or zero if there is none
	end      commitlog.Position // of the first of those writes that the log still has, or zero if there is none
	// keepsEarlier says that a write between the nearest and the boundary has a much earlier time than the nearest.
	keepsEarlier bool

	// Each of these is commitlog.Never if there is no such write.
	firstAfter  commitlog.Stamp // the time of the first write after the boundary
	leastAfter  commitlog.Stamp // the least time after the boundary
	leastAhead  commitlog.Stamp // the least time before the boundary that is past until by more than clockJitter
	leastBeyond commitlog.Stamp // the same among all the writes so far
}

// findBoundary reads the whole log, since any later record may show that the clock was wrong. It skips corrupt
// bytes: those before the boundary fail the copy, and those after it must not stand in the way of a restore.
func (j *job) findBoundary(until commitlog.Stamp, lifetimes []commitlog.Lifetime) (boundary, error) {
	b := boundary{until: until, nearest: commitlog.NoStamp, leastAhead: commitlog.Never, leastBeyond: commitlog.Never}
	b.reopen()
	removed := endsOf(lifetimes)
	meter := j.parts.Meter(j.ctx, j.progress)
	defer meter.Done()
	_, err := j.parts.Log.Survey(j.source.End, commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			if !r.Kind.FrameOnly() {
				removed = b.addRemoved(removed, r.Position)
				b.addRecord(r)
			}
			return meter.Add(r)
		},
		Flaw: func(commitlog.Flaw) error { return nil },
	})
	if err != nil {
		return boundary{}, err
	}
	b.addRemoved(removed, j.source.End)
	now := commitlog.StampOf(j.config.Now())
	hidesNearer := func(l commitlog.Lifetime) bool { return b.mayHideNearer(l, now) }
	if b.ambiguous(now) || slices.ContainsFunc(lifetimes, hidesNearer) {
		return boundary{}, b.ambiguityError()
	}
	if b.end == 0 {
		b.end = j.source.End
	}
	if b.length == 0 {
		b.length = j.source.End
	}
	return b, nil
}

// endsOf returns the ends of some lifetimes whose times are known, in the order of the log.
func endsOf(lifetimes []commitlog.Lifetime) (ends []commitlog.Moment) {
	for _, l := range lifetimes {
		if l.From.At != commitlog.NoStamp {
			ends = append(ends, l.From)
		}
		ends = append(ends, l.To)
	}
	slices.SortStableFunc(ends, func(a, b commitlog.Moment) int { return cmp.Compare(a.Length, b.Length) })
	return ends
}

// reopen forgets the first write after the boundary that has been found.
func (b *boundary) reopen() {
	b.length = 0
	b.end = 0
	b.keepsEarlier = false
	b.firstAfter = commitlog.Never
	b.leastAfter = commitlog.Never
}

// addRemoved takes into account the ends of lifetimes that lie before a position, and returns the rest.
func (b *boundary) addRemoved(ends []commitlog.Moment, before commitlog.Position) []commitlog.Moment {
	for len(ends) > 0 && ends[0].Length <= before {
		b.add(ends[0])
		ends = ends[1:]
	}
	return ends
}

// addRecord takes the next record of the log into account.
func (b *boundary) addRecord(r *commitlog.Record) {
	b.add(commitlog.MomentOf(r.Position, r.StoredAt))
	switch {
	case b.length == 0:
		b.lastKept = r.Position
	case b.end == 0:
		b.end = r.Position
	}
}

// add takes the next write into account.
func (b *boundary) add(write commitlog.Moment) {
	at := write.At
	if at <= b.until && at >= b.nearest {
		b.nearest = at
		b.leastAhead = b.leastBeyond
		b.reopen()
	}
	if at > b.until.Add(clockJitter) {
		b.leastBeyond = min(b.leastBeyond, at)
	}
	// The exact time of a write ends the log with that write, whatever times the later ones have.
	if b.length == 0 && (at == b.until || at < b.until && b.nearest != b.until) {
		b.keepsEarlier = b.keepsEarlier || at.Add(clockJitter) < b.nearest
		return
	}
	if b.length == 0 {
		b.length = write.Length - 1
		b.firstAfter = at
	}
	b.leastAfter = min(b.leastAfter, at)
}

// precedes reports whether a cleaning may have come after the boundary. One that came before a write which the restore
// keeps did not, whatever the clock said.
func (b *boundary) precedes(c commitlog.Cleaning) bool {
	return c.Length > b.lastKept && (c.At > b.until || c.Length > b.length)
}

// ambiguous reports whether the stored times leave open which writes had been made by the time. The exact time of a
// write names that write, and so is never ambiguous.
func (b *boundary) ambiguous(now commitlog.Stamp) bool {
	if b.nearest == b.until {
		return false
	}
	if b.keepsEarlier && b.until < now { // A write from after the clock was set back may be younger than it says.
		return true
	}
	if b.leastAhead < b.until.Add(clearlyAhead) {
		return true
	}
	// If the clock has gone back since the first write that is left out, that write may be older than it says.
	return b.length != 0 && b.firstAfter > min(b.leastAfter, now).Add(clockJitter)
}

// mayHideNearer reports whether a clock that was set back within a lifetime may have given one of its writes a time
// that is nearer than the nearest that is left.
func (b *boundary) mayHideNearer(l commitlog.Lifetime, now commitlog.Stamp) bool {
	joined := l.Latest != 0
	if !joined || b.nearest == b.until || l.Earliest > b.until || l.Latest <= b.nearest {
		return false
	}
	if b.until >= now && b.until > l.Latest { // The time is after all of its writes, by any clock.
		return false
	}
	if b.length != 0 && l.From.Length > b.length { // It lies after the boundary, and yet is not all later.
		return true
	}
	beforeBoundary := b.length == 0 || l.To.Length <= b.length
	return beforeBoundary && l.Latest < b.until.Add(maxSetBack)
}

func (b *boundary) ambiguityError() error {
	example := ""
	if b.nearest != commitlog.NoStamp {
		example = ", such as " + formatStamp(b.nearest)
	}
	return errs.Invalidf("the store's clock has been set back, so it is not known which writes had been made by %s; "+
		"give the exact stored time of the last write to keep%s", formatStamp(b.until), example)
}

func formatStamp(s commitlog.Stamp) string { return s.Time().Std().Format(time.RFC3339Nano) }
