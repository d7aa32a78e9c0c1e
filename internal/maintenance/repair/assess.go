package repair

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/keyorder"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/timeindex"
)

// An assessment is the most that can be known of a damaged store. It joins what the views last saved, which includes
// records that have been lost since, with the intact records after that.
type assessment struct {
	views *viewset.Set
	saved commitlog.Position // the views know all below this, and only intact records from it on
	flaws []commitlog.Flaw
	holes []commitlog.Flaw // those that may have held records, in order
	end   commitlog.Position
	// intactEnd is just past the last intact record, other than a seal.
	intactEnd commitlog.Position
	lostEnd   bool // see mayHaveLostEnd
	// hasDeadKeys says that a mark of a dead key is intact, which a lost mark may have made untrue.
	hasDeadKeys bool

	passed   map[commitlog.QueueName]commitlog.Offset // by some cursor, where that is past the queue's known end
	prepared compaction.Ranges                        // that an intact begin record accounts for

	suspects    []suspect
	holesPassed int             // by the last intact record
	afterHole   commitlog.Stamp // the stored time of the first intact record after those
	lostOffsets map[commitlog.QueueName]compaction.Ranges
	lostEnds    map[commitlog.Position]bool // where the lost messages end that the saved views know
}

// survey reads the whole log, collects its flaws, and brings the saved views up to date with the intact records.
func survey(parts *engine.Parts, meter *engine.Meter) (*assessment, error) {
	saved, _, err := parts.Checkpoint()
	if err != nil {
		return nil, err
	}
	a := &assessment{
		intactEnd:   commitlog.Origin,
		lostOffsets: map[commitlog.QueueName]compaction.Ranges{},
		lostEnds:    map[commitlog.Position]bool{},
	}
	if a.views, err = usableViews(parts, *saved); err != nil {
		return nil, err
	}
	a.saved = a.views.Start
	a.end, err = parts.Log.Survey(saved.Position, commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			if r.Position >= a.saved {
				a.views.Settings.Lifecycle().Apply(view.One(r))
				a.views.Marks.Lifecycle().Apply(view.One(r))
				a.views.Queues.Lifecycle().Apply(view.One(r))
				a.views.Cursors.Lifecycle().Apply(view.One(r))
				a.views.Retired.Lifecycle().Apply(view.One(r))
				a.views.Timelines.Lifecycle().Apply(view.One(r))
			}
			if !r.Kind.FrameOnly() {
				a.intactEnd = r.End()
				a.noteReceipts(r)
			}
			a.hasDeadKeys = a.hasDeadKeys || r.Kind == commitlog.KindDeadKey
			a.noteTransactions(r)
			return meter.Add(r)
		},
		Flaw: func(f commitlog.Flaw) error {
			if !f.Repeats {
				a.flaws = append(a.flaws, f)
			}
			if f.From < f.To {
				a.holes = append(a.holes, f)
			}
			return nil
		},
	})
	if err != nil {
		a.views.Close()
		return nil, err
	}
	meter.Done()
	a.lostEnd = len(a.flaws) > 0 && a.mayHaveLostEnd(parts.Dir.FS)
	return a, nil
}

// usableViews opens the saved views that a repair consults, or empty ones if any of those is damaged.
func usableViews(parts *engine.Parts, saved checkpoint.Checkpoint) (*viewset.Set, error) {
	for i, v := range saved.Views {
		switch v.Name {
		case timeindex.Name, indexfile.Name, keyorder.Name,
			pending.ScheduleName, pending.DeadlinesName, pending.ExpiriesName:
			saved.Views[i].Files = nil
		}
	}
	views, err := parts.Views.At(&saved)
	if errors.Is(err, view.ErrDamaged) {
		return parts.Views.Empty(), nil
	}
	if err != nil {
		return nil, err
	}
	err = views.Check()
	if err == nil && !cleanedPast(parts.Log, views.Start) {
		return views, nil
	}
	views.Close()
	if err != nil && !errors.Is(err, view.ErrDamaged) {
		return nil, err
	}
	return parts.Views.Empty(), nil
}

// cleanedPast reports whether marks after a position may be gone, so that views of it are no use.
func cleanedPast(log *commitlog.Log, p commitlog.Position) bool {
	segments, err := log.Segments(math.MaxInt64)
	return err != nil || slices.ContainsFunc(segments, func(s commitlog.SegmentInfo) bool { return s.End > p })
}

// holeIn reports whether records may have been lost in from..to-1.
func (a *assessment) holeIn(from, to commitlog.Position) bool {
	i := sort.Search(len(a.holes), func(i int) bool { return a.holes[i].To > from })
	return from < to && i < len(a.holes) && a.holes[i].From < to
}

func (a *assessment) lost(p commitlog.Position) bool { return a.holeIn(p, p+1) }

// mayHaveLostEnd reports whether damage runs to the log's end, so that nothing says that the log did not go on. If
// the file ends just there with all its bytes, as Close leaves it, that says so.
func (a *assessment) mayHaveLostEnd(fsys vfs.FS) bool {
	last := a.flaws[len(a.flaws)-1]
	if max(last.To, last.Segment.Base+commitlog.Origin) < a.end {
		return false
	}
	size, err := vfs.FileSize(fsys, last.Damage.File)
	return err != nil || last.Segment.Rewritten() || size != int64(a.end-last.Segment.Base)
}

// assess returns what was lost, and records that say again what the lost ones said, as far as the
// views remember: settings, marks, and the next offsets of queues that have lost their end.
func (a *assessment) assess() (report Report, records []commitlog.Record, err error) {
	for _, f := range a.flaws {
		report.Damage = append(report.Damage, f.Damage)
	}
	report.Unknown = a.holeIn(a.saved, a.end) || a.lostEnd
	records = a.views.Settings.Restate(a.lost)
	retirements, err := a.restateRetirements()
	if err != nil {
		return report, nil, err
	}
	records = append(records, retirements...)
	if a.hasDeadKeys {
		records = append(records, compaction.ForgetDeadKeys())
	}
	moves, err := a.assessCursors()
	if err != nil {
		return report, nil, err
	}
	err = a.views.EachKnown(func(name commitlog.QueueName) error {
		return a.views.Marks.With(name, func(dead *compaction.Iterator) error {
			q := queue{assessment: a, name: name, dead: dead}
			if err := q.findLosses(); err != nil {
				return err
			}
			topic, queue := name.Split()
			if name.Internal() {
				topic, queue = "", topic[len(commitlog.InternalPrefix):]
			}
			if len(q.losses) > 0 {
				a.lostOffsets[name] = q.losses
			}
			for _, r := range q.losses {
				report.Lost = append(report.Lost, Loss{topic, queue, r.From, r.To - 1})
			}
			restated, err := q.restate()
			records = append(records, restated...)
			return err
		})
	})
	if err != nil {
		return report, nil, err
	}
	records, err = a.completeMessaging(records, moves)
	if err != nil {
		return report, nil, err
	}
	records, err = a.forgetLostMessages(records)
	return report, records, err
}

// restateRetirements returns all retirements again if one is lost, since the view does not know which
// record said what.
func (a *assessment) restateRetirements() ([]commitlog.Record, error) {
	refs, err := a.views.Marks.Refs(compaction.StoreQueue, nil)
	if err != nil {
		return nil, err
	}
	lost := func(n compaction.MarkRef) bool { return n.Kind.Retires() && a.lost(n.Position) }
	if !slices.ContainsFunc(refs, lost) {
		return nil, nil
	}
	return a.views.Retired.Restate()
}

// A queue is one queue under assessment.
type queue struct {
	*assessment
	name   commitlog.QueueName
	dead   *compaction.Iterator
	losses compaction.Ranges
	next   commitlog.Offset
	shown  bool // a live and intact message shows what the next offset is
}

// findLosses collects the queue's lost offsets. An offset is lost if its entry points into a hole. Past the saved
// views there are entries only for intact records, so there a gap between two offsets is lost if a hole lies between
// their records.
func (q *queue) findLosses() (err error) {
	if q.next, err = q.views.Queues.Next(q.name, consumequeue.Unbounded); err != nil {
		return err
	}
	var failure error
	var expected commitlog.Offset
	after := q.saved
	var buf [256]consumequeue.Entry
	err = q.views.Queues.Each(viewset.Everything(q.name, consumequeue.Unbounded), buf[:], func(e consumequeue.Entry) bool {
		gone := compaction.Range{From: e.Offset, To: e.Offset}
		if q.holeIn(after, e.Position) {
			gone.From = expected
		}
		if q.lost(e.Position) {
			gone.To++
		}
		expected = e.Offset + 1
		after = max(e.End(), q.saved)
		q.shown = e.Offset+1 == q.next && !q.lost(e.Position)
		failure = q.lose(gone)
		if q.losses.Contains(e.Offset) {
			q.lostEnds[e.End()] = true
		}
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil || !q.shown {
		return err
	}
	last, err := q.dead.At(q.next - 1)
	q.shown = !last.Dead // A dead message may have left the log, though not the views.
	return err
}

// lose notes the offsets in a range that were not dead anyway.
func (q *queue) lose(r compaction.Range) error {
	for r.From < r.To {
		at, err := q.dead.At(r.From)
		if err != nil {
			return err
		}
		if !at.Dead {
			q.losses = q.losses.Add(compaction.Range{From: r.From, To: min(at.To, r.To)})
		}
		r.From = at.To
	}
	return nil
}

// restate returns the marks that keep the queue's dead messages dead and its numbering as it was.
func (q *queue) restate() (records []commitlog.Record, err error) {
	refs, err := q.views.Marks.Refs(q.name, nil)
	if err != nil {
		return nil, err
	}
	mark := func(kind commitlog.Kind, offset commitlog.Offset) {
		records = append(records, commitlog.Record{Kind: kind, Queue: q.name, Offset: offset})
	}
	lostMark := slices.ContainsFunc(refs, func(n compaction.MarkRef) bool { return q.lost(n.Position) })
	var dead compaction.Ranges
	err = q.dead.EachDead(func(r compaction.Range) bool {
		dead = dead.Add(r)
		return true
	})
	if lostMark {
		records = dead.Marks(commitlog.KindDead, q.name)
		if start := q.dead.Start; start > 0 && start == q.dead.Dropped {
			mark(commitlog.KindDrop, start)
		} else if start > 0 {
			mark(commitlog.KindTrim, start)
		}
	}
	// A mark may be all that is left to show offsets that were given out.
	next := max(q.next, q.dead.Start, q.dead.Compacted, q.passed[q.name])
	delete(q.passed, q.name)
	if len(dead) > 0 {
		next = max(next, dead[len(dead)-1].To)
	}
	if next > q.next || !q.shown && (lostMark || len(q.losses) > 0) {
		mark(commitlog.KindStub, next)
	}
	return records, err
}

// beginTimeline puts a new timeline in front of the repair's records if the log has lost its end. Positions and
// offsets may then be used again, so the tokens from that end have to go stale.
func (a *assessment) beginTimeline(id timeline.ID, records []commitlog.Record) ([]commitlog.Record, error) {
	if !a.lostEnd {
		return records, nil
	}
	parent, err := a.views.Timelines.Last()
	if err != nil {
		return nil, err
	}
	t := timeline.Timeline{Number: parent.Number + 1, ID: id, ParentEnd: a.intactEnd}
	return slices.Insert(records, 0, t.Record()), nil
}
