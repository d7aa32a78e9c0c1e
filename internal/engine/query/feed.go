package query

import (
	"context"
	"errors"
	"slices"
	"weak"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view/viewset"
)

const (
	// A feed asks the queues of its scope where their records are if it has at most one queue for so
	// many bytes of the log ahead, and at most maxAskedQueues. Otherwise it reads all of the log.
	bytesPerQueue  = 8 << 10
	maxAskedQueues = 1024
	// walkBytes is how much of the log is read between checks of the context.
	walkBytes = 4 << 20
)

// A ChangeKind says what a Change is. Package braid documents them.
type ChangeKind string

// The kinds of Change.
const (
	Appended    ChangeKind = "message"
	Deleted     ChangeKind = "deleted"
	Moved       ChangeKind = "cursor"
	Joined      ChangeKind = "joined"
	Left        ChangeKind = "left"
	Rescheduled ChangeKind = "scheduled"
	Reset       ChangeKind = "reset"
)

// A Change is one thing that has happened to a queue.
type Change struct {
	Kind    ChangeKind
	Queue   commitlog.QueueName
	Message *commitlog.Record // that has been Appended; lent
	Dead    compaction.Ranges // that have been Deleted
	Cursor  commitlog.Offset  // where it has Joined or Moved to
	Token   Token
}

// A Feed is a reading of all queues in a scope, in the order of the log. It holds positions and
// nothing else, so a slow one costs no memory.
type Feed struct {
	Scope commitlog.QueueName
	Filter
	Deletions bool
	// Group, if set, makes it the feed of that group's inbox in a topic: see inboxfeed.go.
	Group string

	place  inboxPlace
	only   *narrowing // nil if the inbox's feed looks at all of its queues
	queues int        // see Queues

	next  commitlog.Position // all before it has been emitted
	known commitlog.Position // see Token.Known
	gaps  *gapSearch         // while it makes up for marks that have been cleaned away

	relied    History                   // see Token.History
	deaths    commitlog.Position        // see Token.Deaths
	from      commitlog.Position        // the last value of next that lay within that history
	fromPlace inboxPlace                // and the value of place then
	views     weak.Pointer[viewset.Set] // under which the store was last found to have that history
}

// lacksHistory is the Reason of a token from another history.
const lacksHistory = "it comes from writes that this store does not have, " +
	"as after a restore, a repair or a power cut in async mode"

// Resume makes a feed start after a token. It fails with a *StaleToken if the store cannot go on from there.
func (r *Runner) Resume(ctx context.Context, f *Feed, t Token) error {
	if f.Group == "" && t.inbox != (inboxPlace{}) {
		return errs.Invalidf("the token came with a change of an inbox, and holds only for that")
	}
	if f.Group != "" && t.format1 != nil {
		return &StaleToken{Fork: startToken(), Reason: "it comes from format 1, which kept no record of a deleted cursor"}
	}
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) (err error) {
		if t.format1 != nil {
			t, err = s.upgradeToken(t)
			if err != nil {
				return err
			}
		}
		f.next = t.From
		f.from = t.From
		f.known = t.Known
		f.relied = t.History
		f.deaths = t.Deaths
		f.place = t.inbox
		f.fromPlace = t.inbox
		f.gaps = nil
		f.views = weak.Pointer[viewset.Set]{}
		if t.gaps.asOf != 0 && f.Deletions {
			f.gaps = &t.gaps
		}
		if err := s.checkHistory(f); err != nil {
			return err
		}
		if f.known == 0 {
			f.known = below
		}
		return nil
	})
}

// CheckFeed fails with a *StaleToken if another log has taken the place of the one that a feed has read.
func (r *Runner) CheckFeed(ctx context.Context, f *Feed) error {
	if f.views.Value() == r.Views.Load() {
		return nil
	}
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) error { return s.checkHistory(f) })
}

// checkHistory fails with a *StaleToken unless the store has the history that a feed relies on.
func (s *session) checkHistory(f *Feed) error {
	views := s.Views.Load()
	if f.views.Value() == views {
		return nil
	}
	shared, err := s.sharedEnd(f.relied)
	if err != nil {
		return err
	}
	if shared == f.relied.End {
		// What the feed has skipped since its last change may have been part of another log.
		f.next = f.from
		f.place = f.fromPlace
		f.known = min(f.known, shared)
		f.views = weak.Make(views)
		return nil
	}
	if f.deaths > shared {
		// Messages from before the fork may be alive again, and the follower's copy lacks them.
		return &StaleToken{Fork: startToken(), Reason: lacksHistory}
	}
	h, _, err := s.historyAt(shared, History{})
	if err != nil {
		return err
	}
	fork := Token{From: min(f.from, h.End), Known: min(f.known, h.End), Deaths: min(f.deaths, h.End), History: h}
	return &StaleToken{Fork: fork, Reason: lacksHistory}
}

// Reached reports whether the feed has emitted all that lies below a position.
func (f *Feed) Reached(p commitlog.Position) bool { return f.next >= p && f.gaps == nil }

// SkipTo says that the scope has had no record from where the feed is up to a position.
func (f *Feed) SkipTo(p commitlog.Position) {
	if p > f.next {
		f.next = p
		f.place.step = 0
	}
	if p >= f.place.marksFrom {
		f.place.marksFrom = 0
	}
	f.known = max(f.known, p)
}

// Changes visits some of a feed's next changes, until visit returns false.
func (r *Runner) Changes(ctx context.Context, f *Feed, visit func(*Change) (more bool)) error {
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) error {
		if err := s.checkHistory(f); err != nil {
			return err
		}
		p := feeder{session: s, Feed: f, visit: visit}
		if f.Group != "" {
			return p.emitInbox()
		}
		if f.gaps != nil {
			return p.emitGaps()
		}
		if f.next >= below {
			return nil
		}
		return p.emitLog()
	})
}

// A feeder is one call of Changes.
type feeder struct {
	*session
	*Feed
	visit func(*Change) bool
	// sameTimelineTo is a position up to which the records past the feed's history lie in its last timeline.
	sameTimelineTo commitlog.Position
}

// lastDeath returns a position that is past every mark that has been acknowledged, or zero if there is none.
func (s *session) lastDeath() commitlog.Position {
	views := s.Views.Load()
	past := s.Log.CleanedTo() // for the marks that are gone
	if last := views.Marks.LastMark(); last != 0 {
		past = max(past, last+1, views.Start)
	}
	return min(past, s.Visible())
}

// relyOn extends the feed's history to a position, unless it reaches that far.
func (p *feeder) relyOn(position commitlog.Position) error {
	if position <= p.relied.End {
		return nil
	}
	h, span, err := p.historyAt(position, p.relied)
	if err != nil {
		return err
	}
	p.relied = h
	p.sameTimelineTo = p.below
	if span.Next != nil {
		p.sameTimelineTo = span.Next.Start
	}
	return nil
}

// relyOnDeaths notes that what the feed yields from now on depends on every mark so far.
func (p *feeder) relyOnDeaths() error {
	last := p.lastDeath()
	if err := p.relyOn(last); err != nil {
		return err
	}
	p.deaths = max(p.deaths, min(last, p.relied.End))
	return nil
}

// Token returns the token of the feed as it is now. If its history does not reach as far as it has come, it is that of
// an earlier place, after which the feed has emitted nothing.
func (f *Feed) Token() Token {
	end := f.relied.End
	f.from = min(f.next, end)
	f.fromPlace = f.place
	t := Token{From: f.from, Known: min(f.known, end), Deaths: f.deaths, History: f.relied, inbox: f.place}
	if f.gaps != nil {
		t.gaps = *f.gaps
		t.gaps.asOf = min(t.gaps.asOf, end)
	}
	return t
}

// emitLog emits the scope's changes in the next stretch of the log, and moves the feed past it. It asks the views
// where the scope's records lie if that is cheaper than reading the whole stretch.
func (p *feeder) emitLog() error {
	var locations []commitlog.Location
	var end commitlog.Position
	err := p.withAcknowledged(p.ctx, "", func(views *viewset.Set) (err error) {
		most := min(int64(p.below-p.next)/bytesPerQueue, maxAskedQueues)
		locations, end, err = views.Upcoming(p.Scope, p.next, p.below, int(most), p.Deletions)
		return err
	})
	if err != nil {
		return err
	}
	if err := p.relyOnDeaths(); err != nil {
		return err
	}
	var more bool
	if end == 0 { // the scope has too many queues to ask each
		end, more, err = p.emitByWalking()
	} else {
		more, err = p.emitAt(locations)
	}
	if err != nil {
		return err
	}
	if !more {
		return nil
	}
	p.moveTo(end)
	if err := p.relyOn(p.next); err != nil {
		return err
	}
	p.from = min(p.next, p.relied.End)
	return nil
}

// emitByWalking reads the next stretch of the log, and emits the records in it that are for the feed. It returns
// where the stretch ends, and whether the feed went through all of it.
func (p *feeder) emitByWalking() (end commitlog.Position, more bool, err error) {
	more = true
	limit := p.next + walkBytes
	end, err = p.reader.Walk(p.next, p.below, &p.record, func() (_ bool, err error) {
		more, err = p.emitRecord()
		return more && p.record.Position < limit, err
	})
	return end, more, err
}

// emitAt emits the records at some locations, and reports whether the feed went through all of them.
func (p *feeder) emitAt(locations []commitlog.Location) (more bool, err error) {
	for _, at := range locations {
		err := p.reader.Read(at, &p.record)
		if errors.Is(err, commitlog.ErrGone) {
			if err := p.relyOnDeaths(); err != nil {
				return false, err
			}
			continue
		}
		if err != nil {
			return false, err
		}
		more, err := p.emitRecord()
		if err != nil {
			return false, err
		}
		if !more {
			return false, nil
		}
	}
	return true, nil
}

// moveTo passes the log up to a position. If marks that the follower needs may have been cleaned
// away there, it starts a search for what they killed instead, and returns false.
func (p *feeder) moveTo(position commitlog.Position) bool {
	if p.Deletions && p.Log.CleanedWithin(max(p.known, p.next), position) {
		p.gaps = &gapSearch{asOf: p.below}
		return false
	}
	p.SkipTo(position)
	return true
}

// emitRecord moves the feed past the session's record, and visits the record if it is a change that the feed wants.
// It reports whether the feed goes on.
func (p *feeder) emitRecord() (more bool, err error) {
	r := &p.record
	if !p.Scope.Covers(r.Queue) {
		return true, nil
	}
	c := Change{Kind: Deleted, Queue: r.Queue}
	switch {
	case r.Kind == commitlog.KindMessage && p.passes(r):
		c.Kind = Appended
		c.Message, err = p.liveMessage()
		if err != nil {
			return false, err
		}
	case !p.Deletions || r.Position < p.known:
	case r.Kind == commitlog.KindDead:
		c.Dead = slices.Collect(compaction.Listed(r.Body))
	case r.Kind == commitlog.KindTrim || r.Kind == commitlog.KindDrop:
		c.Dead = c.Dead.Add(compaction.Range{To: r.Offset})
	}
	if !p.moveTo(r.End()) {
		return false, nil
	}
	if c.Message == nil && c.Dead == nil {
		return true, nil
	}
	if err := p.relyOnRecord(r.Location); err != nil {
		return false, err
	}
	c.Token = p.Token()
	return p.visit(&c), nil
}

// liveMessage returns the session's record with its body expanded, or nil if it is dead or superseded for the filter.
func (p *feeder) liveMessage() (*commitlog.Record, error) {
	dead, err := p.isDead()
	if err != nil {
		return nil, err
	}
	if dead {
		return nil, p.relyOnDeaths()
	}
	if selected, err := p.selects(&p.Filter, p.below); !selected || err != nil {
		return nil, err
	}
	return &p.record, p.expand()
}

// relyOnRecord extends the feed's history to the end of a record. It looks a timeline up only when the feed enters
// it.
func (p *feeder) relyOnRecord(at commitlog.Location) error {
	if at.Position >= p.sameTimelineTo {
		return p.relyOn(at.End())
	}
	p.relied.End = max(p.relied.End, at.End())
	return nil
}
