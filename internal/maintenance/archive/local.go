package archive

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/timeline"
)

// A local is the store at one moment, with what a writer has to know of its history.
type local struct {
	*snapshot.Store
	parts      *engine.Parts
	lastRepair commitlog.Position
	// lineage has the point at which the log leaves each timeline, in order. The last is the end of its last record.
	lineage []point
	starts  []commitlog.Position // of the timelines' own records, in order
}

func takeLocal(ctx context.Context, c engine.Config) (*local, error) {
	snap, err := snapshot.Take(ctx, c)
	if err != nil {
		return nil, err
	}
	parts, err := engine.Inspect(snap.Config)
	if err != nil {
		snap.Close()
		return nil, err
	}
	l := &local{Store: snap, parts: parts}
	if err := l.readLineage(ctx); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *local) close() {
	l.parts.Log.Close()
	l.Close()
}

func (l *local) readLineage(ctx context.Context) (err error) {
	if l.lastRepair, err = l.parts.Log.LastRepair(); err != nil {
		return err
	}
	timelines, from, err := l.savedTimelines()
	if errors.Is(err, view.ErrDamaged) {
		timelines, from = nil, commitlog.Origin
	} else if err != nil {
		return err
	}
	collect := func(r *commitlog.Record) error {
		if r.Kind == commitlog.KindTimeline {
			timelines = append(timelines, timeline.Of(r))
		}
		return ctx.Err()
	}
	err = l.parts.Log.Scan(from, l.End, collect)
	if errors.Is(err, commitlog.ErrCleaned) { // The snapshot's checkpoint is older than its cleaning.
		timelines = nil
		err = l.parts.Log.Scan(commitlog.Origin, l.End, collect)
	}
	if err != nil {
		return err
	}
	var current timelineName
	for _, t := range timelines {
		l.lineage = append(l.lineage, point{current, max(t.ParentEnd, commitlog.Origin)})
		l.starts = append(l.starts, t.Start)
		current = timelineName{t.Number, t.ID}
	}
	end, err := l.parts.Log.BeforeSeal(l.End)
	l.lineage = append(l.lineage, point{current, end})
	return err
}

// savedTimelines returns the timelines that the checkpoint's view has, and the position up to which it has them.
func (l *local) savedTimelines() (timelines []timeline.Timeline, upTo commitlog.Position, _ error) {
	saved, err := l.parts.Saved()
	if err != nil {
		return nil, 0, err
	}
	defer saved.Views.Close()
	for last := timeline.Number(0); ; {
		span, err := saved.Views.Timelines.Numbered(last)
		if err != nil || span.Next == nil {
			return timelines, saved.Views.Start, err
		}
		timelines = append(timelines, *span.Next)
		last = span.Next.Number
	}
}

// startTimes returns the times at which the last so many timelines began, the newest first. It leaves out those whose
// records are damaged, which must not keep the chunks from going on.
func (l *local) startTimes(timelines int) (times []commitlog.Stamp, _ error) {
	var reader commitlog.Reader
	var r commitlog.Record
	for _, p := range slices.Backward(l.starts[len(l.starts)-timelines:]) {
		err := reader.Use(l.parts.Log, func() error { return reader.Read(commitlog.Location{Position: p}, &r) })
		if err == nil {
			times = append(times, r.StoredAt)
		} else if !errors.Is(err, errs.Damaged) && !errors.Is(err, commitlog.ErrCleaned) {
			return nil, err
		}
	}
	return times, nil
}

// head returns the end of the log's last record.
func (l *local) head() point { return l.lineage[len(l.lineage)-1] }

func (l *local) limits() map[timelineName]commitlog.Position {
	limits := make(map[timelineName]commitlog.Position, len(l.lineage))
	for _, p := range l.lineage {
		limits[p.Timeline] = p.Position
	}
	return limits
}

// timelineAt returns the timeline of the last record before a position.
func (l *local) timelineAt(p commitlog.Position) timelineName {
	i, _ := slices.BinarySearchFunc(l.lineage, p, func(left point, p commitlog.Position) int {
		return cmp.Compare(left.Position, p)
	})
	return l.lineage[min(i, len(l.lineage)-1)].Timeline
}

// tailAfter returns the tail that follows a point of the log. It fails with errLost if that has been cleaned.
func (l *local) tailAfter(p point) (tail, error) {
	i := slices.IndexFunc(l.Segments, func(s commitlog.SegmentInfo) bool { return s.Next > p.Position })
	t := tail{after: p, next: p.Position}
	if p == l.head() {
		i = len(l.Segments) - 1
		t.next = l.End
	}
	switch s := l.Segments[i]; {
	case !s.Rewritten():
		t.base = s.Base
	case s.End == commitlog.NextBase(p.Position): // It has lost no more than its seal.
		return t.rolled(), nil
	default:
		return tail{}, errLost
	}
	file, err := l.Open(l.pathOf(commitlog.Segment{Base: t.base}), vfs.ReadOnly)
	if err != nil {
		return tail{}, err
	}
	t, err = t.anchored(file)
	return t, errors.Join(err, file.Close())
}

func (l *local) pathOf(s commitlog.Segment) string {
	return filepath.Join(l.parts.Dir.Log(), s.String())
}
