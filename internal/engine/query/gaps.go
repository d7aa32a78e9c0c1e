package query

import (
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/viewset"
)

// gapsPerChange bounds the memory of one Change.
const gapsPerChange = 1024

// A gapSearch goes through a scope's queues for the offsets that are dead. Those that the feed has
// yet to come to count too, since the follower may have read them in a snapshot.
//
// It takes the queues in the views first, then those in the drop lists, and last looks whether it has missed any whose
// names have been erased. A deleted queue moves in that order too, so it cannot slip past.
type gapSearch struct {
	asOf   commitlog.Position // it covers all marks below this
	list   commitlog.Position // it goes on in the first drop list from here on; zero until it comes to those
	queue  commitlog.QueueName
	offset commitlog.Offset
}

// emitGaps emits the next dead ranges, and moves the gap search on.
func (p *feeder) emitGaps() error {
	if p.gaps.list == 0 {
		return p.emitGapsOfQueue()
	}
	return p.emitDropList()
}

func (p *feeder) emitGapsOfQueue() error {
	g := p.gaps
	var c Change
	var offset commitlog.Offset
	err := p.withAcknowledged(p.ctx, "", func(views *viewset.Set) error {
		c = Change{}
		names, _, err := views.Queues.Queues(p.Scope, max(g.queue, commitlog.FirstUserName), 1)
		if err != nil || len(names) == 0 {
			return err
		}
		c.Queue = names[0]
		c.Dead, offset, err = views.Gaps(c.Queue, g.offset, p.below, gapsPerChange)
		return err
	})
	switch {
	case err != nil:
		return err
	case c.Queue == "":
		*g = gapSearch{asOf: g.asOf, list: commitlog.Origin}
		return p.emitDropList()
	case offset == commitlog.EndOffset:
		g.queue = c.Queue + "\x00"
		g.offset = 0
	default:
		g.queue = c.Queue
		g.offset = offset
	}
	if len(c.Dead) == 0 {
		return nil
	}
	_, err = p.emitGap(&c)
	return err
}

// emitDropList emits the scope's queues in the next drop list that has a deletion which the feed has not passed. It
// ends the search if there is none.
func (p *feeder) emitDropList() error {
	g := p.gaps
	var list commitlog.Location
	err := p.withAcknowledged(p.ctx, "", func(views *viewset.Set) (err error) {
		list, err = views.FirstDropList(g.list, max(p.known, p.next))
		if err != nil || list.Position != 0 {
			return err
		}
		return p.checkErased(views)
	})
	if err != nil {
		return err
	}
	if list.Position == 0 {
		p.known = max(p.known, g.asOf)
		p.gaps = nil
		return nil
	}
	queues, err := p.readDropList(list)
	if err != nil {
		return err
	}
	if list.Position != g.list {
		*g = gapSearch{asOf: g.asOf, list: list.Position}
	}
	for _, q := range queues {
		if q.Name < g.queue || !p.Scope.Covers(q.Name) {
			continue
		}
		g.queue = q.Name + "\x00"
		more, err := p.emitGap(&Change{Queue: q.Name, Dead: compaction.Ranges{{To: q.Next}}})
		if err != nil || !more {
			return err
		}
	}
	*g = gapSearch{asOf: g.asOf, list: list.End()}
	return nil
}

// readDropList returns the queues in a drop list, which are none if an erasure has removed it.
func (p *feeder) readDropList(at commitlog.Location) ([]retired.Queue, error) {
	err := p.reader.Read(at, &p.record)
	if errors.Is(err, commitlog.ErrGone) {
		_, err = p.Snapshot(p.ctx) // A read-only store has yet to see what has replaced it.
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	return slices.Collect(retired.Dropped(&p.record)), nil
}

func (p *feeder) emitGap(c *Change) (more bool, _ error) {
	if err := p.relyOn(p.Visible()); err != nil {
		return false, err
	}
	if err := p.relyOnDeaths(); err != nil {
		return false, err
	}
	c.Kind = Deleted
	c.Token = p.Token()
	return p.visit(c), nil
}

// checkErased fails with a *StaleToken if the feed has missed the deletion of a queue whose name has been erased.
func (p *feeder) checkErased(views *viewset.Set) error {
	erased, err := views.LastErasedDeletion(p.Scope)
	if err != nil {
		return err
	}
	if erased >= max(p.known, p.next) {
		return &StaleToken{Fork: startToken(), Reason: "a queue has been deleted since, and its name erased"}
	}
	return nil
}
