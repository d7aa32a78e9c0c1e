package query

import (
	"context"
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/errs"
	"github.com/braidlog/braid/internal/viewset"
)

const (
	// A feed asks the queues of its scope where their records are if it has at most one queue for so
	// many bytes of the log ahead, and at most maxAskedQueues. Otherwise it reads all of the log.
	bytesPerQueue  = 8 << 10
	maxAskedQueues = 1024
	// walkBytes is how much of the log is read between checks of the context.
	walkBytes = 4 << 20
	// gapsPerChange bounds the memory of one Change.
	gapsPerChange = 1024
)

// A Change is a message, or the news that some of a queue's offsets are dead.
type Change struct {
	Message *commitlog.Record // lent
	Queue   commitlog.QueueName
	Dead    compaction.Ranges
	Token   Token
}

// A Feed is a reading of all queues in a scope, in the order of the log. It holds positions and
// nothing else, so a slow one costs no memory.
type Feed struct {
	Scope commitlog.QueueName
	Filter
	Deletions bool

	start  Token
	next   commitlog.Position // all before it has been told
	known  commitlog.Position // see Token.Known
	seenAt commitlog.Stamp    // the latest of all that has been told
	gaps   *gapSearch         // while it makes up for marks that have been cleaned away
}

// TokenNow returns the token that follows all that is visible, and was stored by a time.
func (r *Runner) TokenNow(ctx context.Context, now commitlog.Stamp) (Token, error) {
	below, err := r.Snapshot(ctx)
	durable, _ := r.Extent()
	return (&Feed{next: below, known: below, seenAt: now}).token(durable), err
}

// Resume makes a feed start after a token.
func (r *Runner) Resume(ctx context.Context, f *Feed, t Token) error {
	below, err := r.Snapshot(ctx)
	if err != nil {
		return err
	}
	if _, written := r.Extent(); t.From > written || r.splitsRecord(ctx, t.From, below) {
		return errs.Invalidf("the token is from writes that this store does not have, as after a restore or a repair")
	}
	if f.start, f.next, f.known = t, t.From, t.Known; t.Known == 0 {
		f.known = below
	}
	if t.gaps.asOf != 0 && f.Deletions {
		f.gaps = &t.gaps
	}
	return ctx.Err()
}

// splitsRecord reports whether a position lies inside an intact record, as a token's may once an older
// copy of its store has taken other writes. Reading there looks like damage, and only a walk from the
// start of the segment tells the two apart. Any true fault is left for the feed, which may never meet it.
func (r *Runner) splitsRecord(ctx context.Context, p, below commitlog.Position) bool {
	var reader commitlog.Reader
	var last commitlog.Record
	reads := func(from, to commitlog.Position) bool {
		return reader.Use(r.Log, func() error {
			_, err := reader.Walk(from, to, &last, func() (bool, error) { return true, ctx.Err() })
			return err
		}) == nil
	}
	if p >= below || reads(p, p+1) {
		return false
	}
	before, err := r.Log.Segments(p)
	return err == nil && len(before) > 0 && reads(before[len(before)-1].Base, p) && last.Position < p && p < last.End()
}

// Reached reports whether the feed has told all that lies below a position.
func (f *Feed) Reached(p commitlog.Position) bool { return f.next >= p && f.gaps == nil }

// SkipTo says that the scope has had no record from where the feed is up to a position.
func (f *Feed) SkipTo(p commitlog.Position) { f.next, f.known = max(f.next, p), max(f.known, p) }

func (f *Feed) token(durable commitlog.Position) Token {
	durable = max(durable, f.start.From)
	t := Token{From: min(f.next, durable), Seen: f.next, SeenAt: f.seenAt, Known: min(f.known, durable)}
	if f.next <= f.start.Seen && f.seenAt <= f.start.SeenAt { // it is still among what it had seen before
		t.Seen, t.SeenAt = f.start.Seen, f.start.SeenAt
	}
	if f.gaps != nil {
		t.gaps = gapSearch{min(f.gaps.asOf, durable), f.gaps.queue, f.gaps.offset}
	}
	return t
}

// Changes visits some of a feed's next changes, until visit returns false.
func (r *Runner) Changes(ctx context.Context, f *Feed, visit func(*Change) (more bool)) error {
	var below commitlog.Position
	return r.run(ctx, &below, func(s *session) error {
		p := feeder{session: s, Feed: f, visit: visit}
		p.durable, _ = r.Extent()
		if f.gaps != nil {
			return p.tellGaps()
		}
		if f.next >= below {
			return nil
		}
		return p.tellLog()
	})
}

// A feeder is one call of Changes.
type feeder struct {
	*session
	*Feed
	visit   func(*Change) bool
	durable commitlog.Position
}

func (p *feeder) tellLog() error {
	var locations []commitlog.Location
	var end commitlog.Position
	err := p.WithViews(p.ctx, func(views *viewset.Set) (err error) {
		most := min(int64(p.below-p.next)/bytesPerQueue, maxAskedQueues)
		locations, end, err = views.Upcoming(p.Scope, p.next, p.below, int(most), p.Deletions)
		return err
	})
	if err != nil {
		return err
	}
	more := true
	if end == 0 {
		limit := p.next + walkBytes
		end, err = p.reader.Walk(p.next, p.below, &p.record, func() (_ bool, err error) {
			more, err = p.tell()
			return more && p.record.Position < limit, err
		})
	}
	for i := 0; i < len(locations) && more && err == nil; i++ {
		if err = p.reader.Read(locations[i], &p.record); err == nil {
			more, err = p.tell()
		} else if errors.Is(err, commitlog.ErrGone) {
			err = nil
		}
	}
	if more && err == nil {
		p.moveTo(end)
	}
	return err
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

// tell passes the session's record on, if it is one for the feed.
func (p *feeder) tell() (more bool, err error) {
	r := &p.record
	if !p.Scope.Covers(r.Queue) {
		return true, nil
	}
	c := Change{Queue: r.Queue}
	switch {
	case r.Position < p.start.Seen && r.StoredAt <= p.start.SeenAt:
	case r.Kind == commitlog.KindMessage && p.passes(r):
		err = p.WithViews(p.ctx, func(views *viewset.Set) error {
			dead, err := views.IsDead(r.Queue, r.Offset)
			if !dead && err == nil {
				c.Message, err = r, p.expand()
			}
			return err
		})
	case !p.Deletions || r.Position < p.known:
	case r.Kind == commitlog.KindDead:
		c.Dead = slices.Collect(compaction.Listed(r.Body))
	case r.Kind == commitlog.KindTrim || r.Kind == commitlog.KindDrop:
		c.Dead = c.Dead.Add(compaction.Range{To: r.Offset})
	}
	if err != nil || !p.moveTo(r.End()) {
		return false, err
	}
	if p.seenAt = max(p.seenAt, r.StoredAt); c.Message == nil && c.Dead == nil {
		return true, nil
	}
	c.Token = p.token(p.durable)
	return p.visit(&c), nil
}

// A gapSearch goes through a scope's queues for the offsets that are dead. Those that the feed has
// yet to come to count too, since the follower may have read them in a snapshot.
type gapSearch struct {
	asOf   commitlog.Position // it covers all marks below this
	queue  commitlog.QueueName
	offset commitlog.Offset
}

// tellGaps takes a gap search one step on.
func (p *feeder) tellGaps() error {
	g, c := p.gaps, Change{}
	var offset commitlog.Offset
	err := p.WithViews(p.ctx, func(views *viewset.Set) error {
		names, _, err := views.Queues.Queues(p.Scope, max(g.queue, commitlog.FirstUserName), 1)
		if len(names) > 0 && err == nil {
			c.Queue = names[0]
			c.Dead, offset, err = views.Gaps(c.Queue, g.offset, p.below, gapsPerChange)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case c.Queue == "":
		p.known, p.gaps = max(p.known, g.asOf), nil
	case offset == commitlog.EndOffset:
		g.queue, g.offset = c.Queue+"\x00", 0
	default:
		g.queue, g.offset = c.Queue, offset
	}
	if len(c.Dead) > 0 {
		c.Token = p.token(p.durable)
		p.visit(&c)
	}
	return nil
}
