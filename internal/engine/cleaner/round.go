package cleaner

import (
	"context"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// postponedQueues are the compacted queues that wait for something other than a time or a record of their own.
type postponedQueues struct {
	forSeal  map[commitlog.QueueName]bool // their last messages do not count towards the dirty ratio before that
	sealed   commitlog.Position           // the active segment's base when they began to wait
	forOther map[commitlog.QueueName]bool // they keep a tombstone for as long as another queue has an older value
}

// Round does the work that is due, and returns when more will be due even if nothing is appended. That includes an
// erasure that has been interrupted, or that deletions have asked for. With lowSpace, it also compacts and reclaims
// what it would leave for later.
func (c *Cleaner) Round(ctx context.Context, lowSpace bool) (next commitlog.Stamp, err error) {
	return c.do(ctx, false, func(j *job) error {
		j.reclaimOnly = !c.store.Leads()
		erases, err := j.isErasureDue()
		if err != nil {
			return err
		}
		if !erases && !lowSpace {
			return j.routineRound()
		}
		if err := j.beginRewrites(); err != nil {
			return err
		}
		if erases {
			j.dueAt(0) // A routine round has yet to say what is due.
			return j.erase()
		}
		j.lowSpace = true
		j.dueAt(0)
		return j.clean("", partlyDead)
	})
}

// routineRound is a round that nothing presses. Beside a sort it only plans, and the sort then asks for another.
func (j *job) routineRound() error {
	c := j.cleaner
	j.routine = true
	j.pacer = c.newPacer(j.fileLimit())
	c.roundOwed.Store(true) // first, so that a sort which ends just now cannot miss it
	j.holdsRewriting = tryLock(c.rewriting)
	if !j.holdsRewriting {
		return j.planDue()
	}
	c.roundOwed.Store(false)
	return j.clean("", mostlyDead)
}

// planDue applies the policies of the queues that have changed or are due, and lists the deleted ones if they are many.
func (j *job) planDue() error {
	if j.reclaimOnly {
		return nil
	}
	if err := j.expireOwnTimes(); err != nil {
		return err
	}
	if err := (expiry{job: j, bySize: true}).run(); err != nil {
		return err
	}
	c := j.cleaner
	due, reconfigured := c.planned.take(j.store.Clock, 0)
	err := j.withPlanner(func(p *planner) error {
		due = due.with(c.postponed.take(p.sealed))
		return p.compactDue(due.with(reconfigured))
	})
	if err != nil {
		c.planned.putBack(due, reconfigured)
		return err
	}
	j.dueAt(min(c.planned.next(0), c.expiring.next(0)))
	return j.listDropped(fewestListed)
}

// compactDue is planner.run for a routine round, which notes when each queue has to be visited again.
func (p *planner) compactDue(due visits) error {
	c := p.cleaner
	var dirty []dirtyQueue
	plan := func(s *queueState) error {
		d, err := p.planQueue(s)
		if d != nil {
			dirty = append(dirty, *d)
		}
		if err != nil || !s.compacts || s.eager {
			return err
		}
		return p.waitForSeal(s.name)
	}
	err := p.eachVisited(due, func(name commitlog.QueueName) error {
		if !name.Internal() && !policyOf(p.views.Settings, name).compacts {
			return nil
		}
		return p.visitFor(&c.planned, name, plan)
	})
	if err != nil {
		return err
	}
	if err := p.compactAll(dirty); err != nil {
		return err
	}
	return p.finish(func(name commitlog.QueueName) { c.postponed.forOther[name] = true })
}

// waitForSeal has a queue visited once the active segment has been sealed, if it has a message there.
func (p *planner) waitForSeal(name commitlog.QueueName) error {
	sealed, err := p.views.Queues.Next(name, p.sealed)
	if err != nil {
		return err
	}
	next, err := p.views.Queues.Next(name, p.visible)
	if next > sealed {
		p.cleaner.postponed.forSeal[name] = true
	}
	return err
}

// take removes and returns the queues whose wait may be over, now that the log is sealed up to a position.
func (w *postponedQueues) take(sealed commitlog.Position) (due visits) {
	due.names = slices.Collect(maps.Keys(w.forOther))
	w.forOther = map[commitlog.QueueName]bool{}
	if sealed != w.sealed {
		due.names = slices.AppendSeq(due.names, maps.Keys(w.forSeal))
		w.forSeal = map[commitlog.QueueName]bool{}
		w.sealed = sealed
	}
	return due
}
