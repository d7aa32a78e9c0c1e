package backup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/timeline"
)

// A cut is where a restore to a time ends the source's log.
type cut struct {
	end commitlog.Position
	// until is the time, and how long the log was then. That is short of end if the next records have been removed.
	until commitlog.Moment
	// corrections are records that make up for those that cleaning has removed since that time. If there are any, the
	// copy is packed up to its end, and they follow.
	corrections  []commitlog.Record
	lastStoredAt commitlog.Stamp // of the last record before the end, if there are corrections
}

// cutAt returns the cut that corresponds to a time. It refuses a time that a wrong clock has made ambiguous, and one
// at which a message that cleaning has removed may have been alive.
func (j *job) cutAt(until commitlog.Stamp) (cut, error) {
	if until == commitlog.Never {
		return cut{end: j.source.End}, nil
	}
	cleanings, err := j.cleanings()
	if err != nil {
		return cut{}, err
	}
	var lifetimes []commitlog.Lifetime
	for _, c := range cleanings {
		lifetimes = append(lifetimes, c.Lifetimes...)
	}
	b, err := j.findBoundary(until, lifetimes)
	if err != nil {
		return cut{}, err
	}
	reached := commitlog.Moment{Length: b.length, At: until}
	if err := checkNoneAlive(lifetimes, reached); err != nil {
		return cut{}, err
	}
	if !slices.ContainsFunc(cleanings, b.precedes) {
		return cut{end: b.end}, nil
	}
	past := newPast()
	_, err = j.parts.Log.Survey(j.source.End, commitlog.Visitor{Record: func(r *commitlog.Record) error {
		if r.Position < b.end {
			past.before(r)
		} else {
			past.after(r)
		}
		return j.ctx.Err()
	}})
	if err != nil {
		return cut{}, err
	}
	views := j.parts.Views.Empty()
	defer views.Close()
	corrections := past.corrections(views.Retired, timeline.ID(j.config.Random()), until)
	return cut{end: b.end, until: reached, corrections: corrections, lastStoredAt: past.endAt}, nil
}

// cleanings describes each of the source's packed segments.
func (j *job) cleanings() (all []commitlog.Cleaning, _ error) {
	for _, s := range j.source.Segments {
		if !s.Rewritten() {
			continue
		}
		c, err := j.parts.Log.Cleaning(s.Segment)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// checkNoneAlive fails if a removed record may have been alive at a moment. It sorts the lifetimes.
func checkNoneAlive(lifetimes []commitlog.Lifetime, until commitlog.Moment) error {
	slices.SortFunc(lifetimes, func(a, b commitlog.Lifetime) int { return cmp.Compare(a.From.Length, b.From.Length) })
	next := until
	for _, l := range lifetimes {
		// A restore to the end of one lifetime keeps all writes of that time, one of which may begin the next.
		adjoins := next != until && l.From.At <= next.At && l.To.Length > next.Length
		if l.Covers(next.Length) || adjoins {
			next = l.To
		}
	}
	if next == until {
		return nil
	}
	return errs.Invalidf("cleaning has removed messages that may have been alive at %s; "+
		"the next time that can be restored is %s, so choose that, or an older backup",
		formatStamp(until.At), formatStamp(next.At))
}

// A past reconstructs the store's state at a cut, where cleaning has since removed records, from the records that are
// left on both sides of it.
type past struct {
	end      commitlog.Position // of the last record before the cut
	endAt    commitlog.Stamp    // and its time
	timeline timeline.Number    // and its timeline

	next        map[commitlog.QueueName]commitlog.Offset // as far as the records before the cut show
	skipped     map[commitlog.QueueName]commitlog.Offset // the first offset after the cut, of the queues that have one
	marked      map[commitlog.QueueName]bool             // the store's own queues that have a mark before the cut
	retirements []commitlog.Record                       // after the cut

	commits map[string]*commit // the last of each cursor before the cut
	missing commitlog.Offset   // just past the last of the cursors' records before the cut that is gone
	dead    []compaction.Range // of the cursors' records, by marks after the cut
}

// A commit is a cursor's record.
type commit struct {
	serial, offset commitlog.Offset
	followed       bool // the cursor has a record after the cut
	kept           bool // and the first of those does not delete it
}

func newPast() *past {
	return &past{
		end:     commitlog.Origin,
		next:    map[commitlog.QueueName]commitlog.Offset{},
		skipped: map[commitlog.QueueName]commitlog.Offset{},
		marked:  map[commitlog.QueueName]bool{},
		commits: map[string]*commit{},
	}
}

// showsOffset reports whether a record shows that its queue had come to its offset.
func showsOffset(r *commitlog.Record) bool {
	return r.Kind.Queued() || r.Kind == commitlog.KindStub || r.Kind == commitlog.KindDrop
}

// before takes the next record before the cut into account.
func (p *past) before(r *commitlog.Record) {
	if !r.Kind.FrameOnly() {
		p.end = r.End()
		p.endAt = r.StoredAt
	}
	if r.Kind == commitlog.KindTimeline {
		p.timeline = timeline.Of(r).Number
	}
	if !showsOffset(r) {
		if r.Queue.Internal() { // It is a mark, and all kinds name offsets.
			p.marked[r.Queue] = true
		}
		return
	}
	if r.Queue == cursors.Queue && r.Offset > p.next[r.Queue] {
		p.missing = r.Offset
	}
	next := r.Offset
	if r.Kind.Queued() {
		next++
	}
	p.next[r.Queue] = max(p.next[r.Queue], next)
	if r.Kind == commitlog.KindCursor {
		p.commits[string(r.Key)] = &commit{serial: r.Offset, offset: cursors.ValueOf(r.Body).Offset}
	}
}

// after takes the next record after the cut into account.
func (p *past) after(r *commitlog.Record) {
	if _, seen := p.skipped[r.Queue]; showsOffset(r) && !seen {
		p.skipped[r.Queue] = r.Offset
	}
	if r.Kind.Retires() {
		p.retirements = append(p.retirements, r.Clone())
	}
	if r.Queue != cursors.Queue {
		return
	}
	if r.Kind == commitlog.KindDead {
		p.dead = slices.AppendSeq(p.dead, compaction.Listed(r.Body))
	}
	if c := p.commits[string(r.Key)]; r.Kind == commitlog.KindCursor && c != nil && !c.followed {
		c.followed = true
		c.kept = cursors.ValueOf(r.Body).Offset != cursors.None
	}
}

// corrections returns the records that follow the cut, which start with a timeline.
func (p *past) corrections(digests *retired.View, id timeline.ID, at commitlog.Stamp) []commitlog.Record {
	first := timeline.Timeline{Number: p.timeline + 1, ID: id, ParentEnd: p.end}
	retirements, next := digests.Rewind(p.retirements, p.end, maps.Keys(p.next))
	for queue, offset := range next {
		if _, seen := p.skipped[queue]; !seen {
			p.skipped[queue] = offset
		}
	}
	records := slices.Concat([]commitlog.Record{first.Record()}, retirements, p.keepOffsets(), p.rewindCursors())
	for i := range records {
		records[i].StoredAt = at
		records[i].Time = at.Time()
	}
	return records
}

// keepOffsets returns the marks that keep offsets from being used again. Those between a queue's last record
// before the cut and its first after it may have been given out before the cut. In one of the store's own queues
// that matters only if a mark has outlived them, since it would kill the new records that got those offsets.
func (p *past) keepOffsets() (marks []commitlog.Record) {
	for _, queue := range slices.Sorted(maps.Keys(p.skipped)) {
		next, offset := p.next[queue], p.skipped[queue]
		if offset <= next || queue.Internal() && !p.marked[queue] {
			continue
		}
		marks = append(marks, commitlog.Record{Kind: commitlog.KindStub, Queue: queue, Offset: offset})
		if next == 0 && !queue.Internal() { // nothing says that it existed
			marks = append(marks, commitlog.Record{Kind: commitlog.KindDrop, Queue: queue, Offset: offset})
		}
	}
	return marks
}

// rewindCursors returns a record for each cursor whose last commit before the cut may be gone, while an older one
// is left. The one that is gone may have moved it back, so it goes back to the start, where it skips nothing. It is
// deleted instead if nothing after the cut shows that it was still there.
func (p *past) rewindCursors() (records []commitlog.Record) {
	serial := p.next[cursors.Queue]
	if first := p.skipped[cursors.Queue]; first > serial {
		p.missing = first
		serial = first
	}
	slices.SortFunc(p.dead, func(a, b compaction.Range) int { return cmp.Compare(a.From, b.From) })
	var dead compaction.Ranges
	for _, r := range p.dead {
		dead = dead.Add(r)
	}
	for _, key := range slices.Sorted(maps.Keys(p.commits)) {
		c := p.commits[key]
		if c.serial >= p.missing || c.offset == cursors.None || !dead.Contains(c.serial) {
			continue
		}
		to := cursors.Value{Offset: cursors.None}
		if c.kept {
			to.Offset = 0
		}
		r := cursors.Record(cursors.IDOf(key), to, cursors.Join{})
		r.Offset = serial
		serial++
		records = append(records, r)
	}
	return records
}
