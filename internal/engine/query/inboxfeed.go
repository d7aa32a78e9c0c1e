package query

import (
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/minheap"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// The feed of an inbox never reads the log in order. It asks the views what has happened to each of the group's queues
// since the feed's place, and merges that by position. So it pays nothing for other users, and cleaning takes nothing
// that it needs:
//
//   - A message that has been cleaned away is dead.
//   - A cursor's last record says where the cursor stands and where it was made. A tombstone stays for 30 days, and one
//     that goes leaves its position behind, from which the feed knows that it has to reset.
//   - The last mark that has killed messages of a queue stays. If earlier ones may be gone, the queue's gaps stand for them.
//   - The last change to a queue's schedule leaves a stub.

// A step orders the changes at one position. A join is followed by the messages that its queue had then from the
// cursor on, each with its offset plus one. Queues whose hashes collide share the stubs of their schedules, and go by
// their checksums.
type step int64

// lastStep is that of a cursor's move, which may come in the batch of its join.
const lastStep step = math.MaxInt64 - 1

// An inboxPlace is what the place of an inbox's feed has besides a position.
type inboxPlace struct {
	step step // of the next change at that position
	// marksFrom is where the last search for gaps has ended, until the feed has come that far. It stands for the marks
	// below.
	marksFrom commitlog.Position
}

// A narrowing is what a follower knows from having been woken: up to a position, only some queues have changed.
type narrowing struct {
	queues []commitlog.QueueName // in order
	until  commitlog.Position
}

// Narrow says that only some queues, given in order, have changed from where an inbox's feed is up to a position.
// Without any, the feed looks at all again.
func (f *Feed) Narrow(queues []commitlog.QueueName, until commitlog.Position) {
	f.only = nil
	if len(queues) > 0 {
		f.only = &narrowing{queues, until}
	}
}

// Queues returns how many queues the last call of Changes has looked at, for an inbox.
func (f *Feed) Queues() int { return f.queues }

// An event is one of an inbox's changes. A queue's messages are one event that moves from each message to the next, and
// so are its marks, so that a page costs nothing for the changes that come after it.
type event struct {
	position commitlog.Position
	step     step
	*eventSource
}

func earlierEvent(a, b *event) bool {
	return a.position < b.position || a.position == b.position && a.step < b.step
}

// An eventSource is what it takes to emit an event.
type eventSource struct {
	kind   ChangeKind
	queue  commitlog.QueueName
	cursor commitlog.Offset   // Joined or Moved to
	mark   compaction.MarkRef // that has Deleted
	below  commitlog.Position // at which a run of messages or marks ends

	// These are for a run of messages.
	entries    []consumequeue.Entry // that have been found, and are yet to be emitted
	rest       commitlog.Offset     // from which more may be found, or commitlog.EndOffset
	joinedAt   commitlog.Position
	pageLength int
}

// An inboxFeeder is one call of Changes for an inbox.
type inboxFeeder struct {
	*feeder
	until  commitlog.Position // the call emits the changes before this
	events []event
	change Change // that is being emitted
}

// emitInbox emits an inbox's changes up to the snapshot, or until visit returns false.
func (p *feeder) emitInbox() error {
	f := inboxFeeder{feeder: p, until: p.below}
	var only []commitlog.QueueName
	if p.only != nil {
		only = p.only.queues
		f.until = min(f.until, p.only.until)
	}
	if p.Reached(f.until) {
		return p.relyOnVisible()
	}
	if err := p.listMembers(p.Group, p.Scope, only, f.findEvents); err != nil {
		return err
	}
	p.queues = len(p.members.Queues)
	if err := p.relyOnVisible(); err != nil {
		return err
	}
	if p.gaps == nil && f.mayHaveMissedMarks() {
		p.gaps = &gapSearch{asOf: f.until}
	}
	if p.gaps != nil {
		if more, err := f.emitGaps(); !more || err != nil {
			return err
		}
		f.events = slices.DeleteFunc(f.events, func(e event) bool { return e.kind == Deleted }) // The gaps cover them.
	}
	return f.emitEvents()
}

// relyOnVisible makes the feed rely on all that has been acknowledged. An inbox is read from the views as they are now,
// where a later record may have taken the place of one that the feed would have emitted.
func (p *feeder) relyOnVisible() error {
	if err := p.relyOn(max(p.below, p.Visible())); err != nil {
		return err
	}
	p.deaths = p.relied.End
	return nil
}

// marksFrom returns the position from which the follower has yet to hear of marks.
func (f *inboxFeeder) marksFrom() commitlog.Position { return max(f.known, f.next, f.place.marksFrom) }

// mayHaveMissedMarks reports whether cleaning may have removed marks that the follower has yet to hear of. Marks can
// go at any time, so this has to come after each search for them.
func (f *inboxFeeder) mayHaveMissedMarks() bool { return f.Log.CleanedWithin(f.marksFrom(), f.until) }

// firstUnpassed returns the lowest position whose change, if it has one, the feed has yet to emit.
func (f *inboxFeeder) firstUnpassed() commitlog.Position {
	if f.place.step > 0 {
		return f.next + 1
	}
	return f.next
}

// add adds the event of one change, unless the feed has passed it or has yet to come near it.
func (f *inboxFeeder) add(position commitlog.Position, source eventSource) {
	e := event{position: position}
	switch source.kind {
	case Rescheduled:
		e.step = step(crc32.ChecksumIEEE([]byte(source.queue)))
	case Moved:
		e.step = lastStep
	}
	if position < f.until && !earlierEvent(&e, &event{position: f.next, step: f.place.step}) {
		e.eventSource = new(source)
		f.events = append(f.events, e)
	}
}

// findEvents finds what has happened to the inbox's queues. It fails with a *StaleToken if the group may have left one
// that the store no longer knows of.
func (f *inboxFeeder) findEvents(views *viewset.Set) error {
	m := &f.members
	f.events = nil
	if err := m.findActivity(views); err != nil {
		return err
	}
	rescheduled, err := f.findReschedules(views)
	if err != nil {
		return err
	}
	for i := range m.Rows {
		var rescheduledAt commitlog.Position
		if rescheduled != nil {
			rescheduledAt = rescheduled[i]
		}
		if max(m.activity[i], m.Rows[i].Position, rescheduledAt) < f.next {
			continue
		}
		if err := f.addQueue(views, m.Queues[i], &m.Rows[i], rescheduledAt); err != nil {
			return err
		}
	}
	lost, err := views.LostLeaves(f.Group, f.Scope.Topic())
	if err == nil && lost > max(f.known, f.firstUnpassed()) {
		const reason = "the group may have left a queue since, which the store has forgotten"
		return &StaleToken{Fork: startToken(), Reason: reason}
	}
	return err
}

// findReschedules returns where each queue's schedule has last changed, or nil if none has since the feed's place.
func (f *inboxFeeder) findReschedules(views *viewset.Set) ([]commitlog.Position, error) {
	last, err := views.LastReschedule()
	if err != nil || last < f.next {
		return nil, err
	}
	names := make([]commitlog.QueueName, len(f.members.Queues))
	for i, queue := range f.members.Queues {
		names[i] = cursors.ScheduleChanges(views.Hash, queue)
	}
	positions := make([]commitlog.Position, len(names))
	return positions, views.Activity(names, positions)
}

// addQueue adds the events of one queue, which are those between the group's last join and its leave.
func (f *inboxFeeder) addQueue(
	views *viewset.Set, queue commitlog.QueueName, row *cursors.Row, rescheduledAt commitlog.Position,
) error {
	left := row.Offset == cursors.None
	if left && row.Position < max(f.known, f.next) || row.Joined.At >= f.until {
		return nil
	}
	if current, err := isCurrent(views, cursors.ID{Group: f.Group, Queue: queue}, row); !current || err != nil {
		return err
	}
	below := f.until
	switch {
	case left:
		f.add(row.Position, eventSource{kind: Left, queue: queue})
		below = min(below, row.Position)
	case row.Position != row.Joined.At || row.Offset != row.Joined.From:
		f.add(row.Position, eventSource{kind: Moved, queue: queue, cursor: row.Offset})
	}
	if row.Joined.From == cursors.None { // The tombstone does not know of its cursor's past.
		return nil
	}
	f.add(row.Joined.At, eventSource{kind: Joined, queue: queue, cursor: row.Joined.From})
	if rescheduledAt > row.Joined.At && !left {
		f.add(rescheduledAt, eventSource{kind: Rescheduled, queue: queue})
	}
	mark, found, err := views.FirstDeath(queue, max(f.marksFrom(), f.firstUnpassed(), row.Joined.At), below)
	if err != nil {
		return err
	}
	if found {
		f.add(mark.Position, eventSource{kind: Deleted, queue: queue, mark: mark, below: below})
	}
	return f.addMessages(views, queue, row.Joined, below)
}

// addMessages adds the run of a queue's messages below a position, which starts at the feed's place until it is read.
func (f *inboxFeeder) addMessages(
	views *viewset.Set, queue commitlog.QueueName, joined cursors.Join, below commitlog.Position,
) (err error) {
	run := &eventSource{kind: Appended, queue: queue, rest: joined.From, joinedAt: joined.At, below: below}
	switch {
	case joined.At < f.next, joined.At == f.next && f.place.step > lastStep:
		run.rest, err = views.Queues.Next(queue, f.firstUnpassed())
	case joined.At == f.next:
		run.rest = max(run.rest, commitlog.Offset(f.place.step-1))
	}
	f.events = append(f.events, event{f.next, 0, run})
	return err
}

// emitEvents emits the events in order, and then moves the feed to where they end.
func (f *inboxFeeder) emitEvents() error {
	minheap.Init(f.events, earlierEvent)
	for len(f.events) > 0 {
		first := &f.events[0]
		more, err := f.emitEvent(first)
		if !more || err != nil {
			return err
		}
		hasNext, err := f.advance(first)
		if err != nil {
			return err
		}
		if first.kind == Deleted && f.mayHaveMissedMarks() { // The next call searches for gaps.
			return nil
		}
		if hasNext {
			minheap.FixFirst(f.events, earlierEvent)
		} else {
			f.events = minheap.DropFirst(f.events, earlierEvent)
		}
	}
	f.SkipTo(f.until)
	f.from = min(f.next, f.relied.End)
	f.fromPlace = f.place
	return nil
}

// advance moves an event to the next change of its run, and reports whether there is one.
func (f *inboxFeeder) advance(e *event) (bool, error) {
	switch e.kind {
	case Appended:
		return f.advanceToMessage(e)
	case Deleted:
		return f.advanceToMark(e)
	}
	return false, nil
}

func (f *inboxFeeder) advanceToMark(run *event) (found bool, err error) {
	err = f.WithViews(f.ctx, func(views *viewset.Set) (err error) {
		run.mark, found, err = views.FirstDeath(run.queue, run.position+1, run.below)
		return err
	})
	run.position = run.mark.Position
	return found, err
}

func (f *inboxFeeder) advanceToMessage(run *event) (bool, error) {
	if len(run.entries) > 0 {
		run.entries = run.entries[1:]
	}
	if len(run.entries) == 0 && run.rest != commitlog.EndOffset {
		if err := f.findEntries(run.eventSource); err != nil {
			return false, err
		}
	}
	if len(run.entries) == 0 || run.entries[0].Position >= run.below {
		return false, nil
	}
	f.reader.Touch(run.entries[0].Location) // Other queues' changes mostly come first, and cover the wait.
	run.position = run.entries[0].Position
	run.step = 0
	if run.position < run.joinedAt {
		run.position = run.joinedAt
		run.step = step(run.entries[0].Offset) + 1
	}
	return true, nil
}

// findEntries finds a run's next entries, more each time.
func (f *inboxFeeder) findEntries(run *eventSource) error {
	run.pageLength = min(max(4*run.pageLength, firstNames), pageEntries)
	q := consumequeue.Query{Queue: run.queue, From: run.rest, To: commitlog.EndOffset}
	entries, _, err := f.find(q, &f.Filter, f.entries[:0:run.pageLength])
	if err != nil {
		return err
	}
	run.entries = slices.Clone(entries)
	run.rest = commitlog.EndOffset
	if len(entries) == run.pageLength {
		run.rest = entries[len(entries)-1].Offset + 1
	}
	if f.Views.Load().Marks.LastMarkOf(run.queue) < f.relied.End {
		return nil
	}
	return f.relyOnVisible()
}

// emitEvent emits an event, unless that has turned out to be nothing, and reports whether the feed goes on.
func (f *inboxFeeder) emitEvent(e *event) (more bool, err error) {
	c := &f.change
	c.Kind = e.kind
	c.Queue = e.queue
	c.Cursor = e.cursor
	c.Message = nil
	c.Dead = nil
	switch e.kind {
	case Appended:
		c.Message, err = f.firstOf(e.eventSource)
		if c.Message == nil || err != nil {
			return true, err
		}
	case Deleted:
		c.Dead, err = f.killedBy(e.mark)
		if errors.Is(err, commitlog.ErrGone) {
			f.gaps = &gapSearch{asOf: f.until}
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	f.next = e.position
	f.place.step = e.step + 1
	c.Token = f.Token()
	return f.visit(c), nil
}

// firstOf returns the first message of a run, or nil if there is none yet or the feed leaves it out.
func (f *inboxFeeder) firstOf(run *eventSource) (*commitlog.Record, error) {
	if len(run.entries) == 0 {
		return nil, nil
	}
	loaded, err := f.load(run.queue, run.entries[0])
	if err != nil {
		return nil, err
	}
	if !loaded {
		return nil, f.relyOnVisible()
	}
	if selected, err := f.selects(&f.Filter, f.below); !selected || err != nil {
		return nil, err
	}
	return &f.record, f.expand()
}

// killedBy returns the offsets that a mark kills.
func (f *inboxFeeder) killedBy(mark compaction.MarkRef) (compaction.Ranges, error) {
	if mark.Kind != commitlog.KindDead {
		return compaction.Ranges{{To: mark.Offset}}, nil
	}
	if err := f.reader.Read(mark.Location, &f.record); err != nil {
		return nil, err
	}
	return slices.Collect(compaction.Listed(f.record.Body)), nil
}

// emitGaps emits the gaps of each queue that has had a death which the follower may not have heard of. It reports
// whether it has come to their end.
func (f *inboxFeeder) emitGaps() (more bool, _ error) {
	m, g := &f.members, f.gaps
	for i, queue := range m.Queues {
		if queue < g.queue || m.Rows[i].Offset == cursors.None || m.Rows[i].Joined.At >= f.firstUnpassed() {
			continue
		}
		if m.activity[i] < f.marksFrom() {
			continue
		}
		if queue != g.queue {
			*g = gapSearch{asOf: g.asOf, queue: queue}
		}
		if more, err := f.emitGapsOf(queue, &m.Rows[i]); !more || err != nil {
			return false, err
		}
	}
	f.place.marksFrom = min(g.asOf, f.relied.End)
	f.gaps = nil
	// A search that was begun by an earlier call leaves the marks since then to another.
	return g.asOf >= f.until, nil
}

func (f *inboxFeeder) emitGapsOf(queue commitlog.QueueName, row *cursors.Row) (more bool, _ error) {
	for g := f.gaps; g.offset != commitlog.EndOffset; {
		c := Change{Queue: queue}
		rest := commitlog.EndOffset
		err := f.withAcknowledged(f.ctx, queue, func(views *viewset.Set) error {
			lastDeath, err := views.LastDeath(queue)
			if err != nil || lastDeath < f.marksFrom() {
				return err
			}
			if current, err := isCurrent(views, cursors.ID{Group: f.Group, Queue: queue}, row); !current || err != nil {
				return err
			}
			c.Dead, rest, err = views.Gaps(queue, g.offset, f.below, gapsPerChange)
			return err
		})
		if err != nil {
			return false, err
		}
		g.offset = rest
		if len(c.Dead) == 0 {
			continue
		}
		if more, err := f.emitGap(&c); !more || err != nil {
			return false, err
		}
	}
	return true, nil
}
