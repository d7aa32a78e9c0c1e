package archive

import (
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// clockJitter is how far stored times may run backwards under a right clock.
const clockJitter = time.Second

// chooseHistory returns the history with a name or, if that is empty, the one that was being written at a time.
func (c *catalog) chooseHistory(name string, until commitlog.Stamp) (*history, error) {
	all := c.histories()
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: its first base was never begun", ErrNoBackup)
	}
	if name != "" {
		return historyNamed(all, name)
	}
	live := all[0]
	for _, other := range all[1:] {
		if other.replaces(live, until) {
			live = other
		}
	}
	for _, other := range all {
		if a, b := branches(live, other, until); a.isRivalOf(b, until) || b.isRivalOf(a, until) {
			return nil, fmt.Errorf("%w: choose %s or %s", ErrAmbiguous, live.head.Timeline, other.head.Timeline)
		}
	}
	return live, nil
}

// replaces reports whether a history, rather than another, was the live one at a time. Of two branches, that is the
// earlier until the later begins.
func (h *history) replaces(other *history, at commitlog.Stamp) bool {
	mine, theirs := branches(h, other, at)
	if mine.first > theirs.first {
		return mine.first <= at
	}
	return mine.first < theirs.first && theirs.first > at
}

// isRivalOf reports whether a branch has begun by a time, and after another, which yet it cannot be taken to have
// replaced. Either the other was still written to, or the bucket's clock has them in the opposite order.
func (br branch) isRivalOf(earlier branch, at commitlog.Stamp) bool {
	if len(br.puts) == 0 || len(earlier.puts) == 0 || br.first > at || br.first < earlier.first {
		return false
	}
	return br.first < earlier.last || br.puts[len(br.puts)-1].Before(earlier.puts[0])
}

// historyNamed finds a history by its last timeline. A history's name changes whenever the store is opened and written
// to, so an earlier name will do as long as only one history has had it.
func historyNamed(all []*history, name string) (*history, error) {
	var found []*history
	for _, h := range all {
		if h.head.Timeline.String() == name {
			return h, nil
		}
		for t := range h.limits {
			if t.String() == name {
				found = append(found, h)
			}
		}
	}
	if len(found) != 1 {
		return nil, errs.Invalidf("no single history of the backup is called %.40q", name)
	}
	return found[0], nil
}

// checkEnd fails if a history went on before a time, in a chunk that has been cut short.
func (c *catalog) checkEnd(h *history, until commitlog.Stamp) error {
	for _, o := range c.short {
		ch, ok := parseChunkKey(o.Key)
		goesOn := ch.from == h.head || ch.to.Timeline == h.head.Timeline && ch.to.Position > h.head.Position
		if ok && goesOn && ch.earliest <= until {
			return fmt.Errorf("%w: %s is cut short; the times before %s can be restored",
				ErrAltered, o.Key, formatStamp(ch.earliest))
		}
	}
	return nil
}

// A plan is what a restore fetches.
type plan struct {
	run
	// stopsShort says that the history goes on, past a gap, from a base that is not complete.
	stopsShort bool
}

// planFor returns the objects from which the store can be made as it was at a time.
func (h *history) planFor(until commitlog.Stamp, now time.Time) (plan, error) {
	runs := h.runs()
	var before run // the last that starts by that time
	for _, r := range runs {
		if r.base.StoredAt <= until {
			before = r
		}
	}
	if before.base != nil && (until <= before.last || before.end == h.head) {
		return plan{run: h.shorten(before, until)}, nil
	}
	next := slices.IndexFunc(runs, func(r run) bool { return r.base.Position > before.end.Position })
	for _, f := range h.flaws(now) {
		if f.at >= before.end.Position && (next < 0 || f.at < runs[next].base.Position) {
			return plan{}, f.err
		}
	}
	switch {
	case next >= 0:
		return plan{run: h.shorten(runs[next], until)}, runs[next].base.checkReachesBack(until, before)
	case before.base == nil:
		return plan{}, fmt.Errorf("%w: its first base is not complete", ErrNoBackup)
	case until != commitlog.Never:
		return plan{}, fmt.Errorf("%w: the base that follows the gap is not complete; "+
			"the last time that can be restored is %s", ErrGap, formatStamp(before.last))
	}
	return plan{run: before, stopsShort: true}, nil
}

// shorten leaves out the chunks that a restore to a time does not need. It keeps one that is later than the time, from
// which the restore can tell whether the clock has been set back.
func (h *history) shorten(r run, until commitlog.Stamp) run {
	needed := len(r.chunks)
	for needed > 0 && r.chunks[needed-1].earliest > until.Add(clockJitter) {
		needed--
	}
	if needed+1 < len(r.chunks) {
		r.chunks = r.chunks[:needed+1]
		r.end = h.endOf(r.chunks[needed])
	}
	return r
}

// checkReachesBack refuses an earlier time if cleaning has taken from the base's files what was alive then. The run
// before the base may be empty.
func (m *manifest) checkReachesBack(until commitlog.Stamp, before run) error {
	i := slices.IndexFunc(m.Cleaned, func(gap interval) bool { return gap.From <= until && until < gap.To })
	if i < 0 {
		return nil
	}
	next := formatStamp(min(m.Cleaned[i].To, m.StoredAt))
	if before.base == nil {
		return fmt.Errorf("%w: it is before the oldest that is kept; the next that can be restored is %s",
			ErrGap, next)
	}
	return fmt.Errorf("%w: what was alive then was cleaned before it was sent; "+
		"the nearest times that can be restored are %s and %s",
		ErrGap, formatStamp(max(before.last, m.Cleaned[i].From.Add(-1))), next)
}

func formatStamp(s commitlog.Stamp) string { return s.Time().Std().Format(time.RFC3339Nano) }
