package cleaner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/viewset"
)

// scanAhead is how long before it is needed the background starts a visit to all queues, so that this delays no expiry.
const scanAhead = time.Minute

// An expiry is one application of the users' retention, to the queues that are due. It only appends marks, and runs
// beside any job, so that no long rewrite keeps a message past its time.
type expiry struct {
	*job
	bySize bool          // it also visits the queues that have grown
	ahead  time.Duration // see scanAhead
}

// Expire kills the messages that have reached retention.ms or their own expiry times, drops the queues that have been
// idle for too long, and returns when there is more to do.
func (c *Cleaner) Expire(ctx context.Context) (next commitlog.Stamp, err error) {
	j := c.newJob(ctx)
	j.reclaimOnly = !c.store.Leads()
	err = j.expireOwnTimes()
	if !j.reclaimOnly {
		err = errors.Join(err, expiry{job: j, ahead: scanAhead}.run())
	}
	return c.NextExpiry(), errors.Join(append(j.failures, err)...)
}

// NextExpiry returns when Expire has work.
func (c *Cleaner) NextExpiry() commitlog.Stamp {
	views := c.queries.Views.Load()
	if !c.store.Leads() || !HasPolicy(views.Settings) {
		return views.Expiries.Next()
	}
	return min(c.expiring.next(scanAhead), views.Expiries.Next())
}

// ExpireAtClose is Expire for a store that is closing, which may not have run long enough for the background to. It
// applies no retention if a setting has just changed, so that the next run can still correct a mistake, or change
// another.
func (c *Cleaner) ExpireAtClose(ctx context.Context) error {
	j := c.newJob(ctx)
	err := j.expireOwnTimes()
	if HasPolicy(c.queries.Views.Load().Settings) && !c.expiring.isReconfigured() {
		err = errors.Join(err, expiry{job: j, bySize: true}.run())
	}
	return errors.Join(append(j.failures, err)...)
}

func (e expiry) run() error {
	c := e.cleaner
	if err := c.lock(e.ctx, c.expiringNow); err != nil {
		return err
	}
	defer func() { <-c.expiringNow }()
	due, reconfigured := c.expiring.take(e.store.Clock, e.ahead)
	if e.bySize {
		grown, all := c.grown.take(1)
		due = due.with(visits{names: slices.Sorted(maps.Keys(grown))})
		if all {
			due = visitsTo("")
		}
	}
	err := e.withPlanner(func(p *planner) error {
		err := p.eachVisited(due.with(reconfigured), func(name commitlog.QueueName) error {
			if name.Internal() {
				return nil
			}
			return p.visitFor(&c.expiring, name, p.expireQueue)
		})
		if err != nil {
			return err
		}
		return p.finish(func(name commitlog.QueueName) { c.planned.add(name, 0) })
	})
	if err != nil {
		c.expiring.putBack(due, reconfigured)
	}
	return err
}

// Expiry returns what the checkpoint of a store that has been closed should say, so that the next brief run need not
// visit every queue.
func (c *Cleaner) Expiry() checkpoint.Expiry {
	if !HasPolicy(c.queries.Views.Load().Settings) || !c.grown.isEmpty() {
		return checkpoint.Expiry{}
	}
	return c.expiring.summary()
}

// ResumeExpiry takes up what Expiry has returned, for a log that has not changed since.
func (c *Cleaner) ResumeExpiry(saved checkpoint.Expiry) { c.expiring.resume(saved) }

// Overdue returns how many messages each topic has that retention or queue.idle.ms would kill now, or once a hold has
// ended.
func (c *Cleaner) Overdue(ctx context.Context) (map[string]int64, error) {
	overdue := map[string]int64{}
	j := c.newJob(ctx)
	err := j.withPlanner(func(p *planner) error {
		clear(overdue)
		p.clock = command.ClockAt(p.clock.Now)
		return p.eachVisited(visitsTo(""), func(name commitlog.QueueName) error {
			n, err := p.countOverdue(name)
			if n > 0 {
				overdue[name.Topic()] += n
			}
			return err
		})
	})
	return overdue, errors.Join(append(j.failures, err)...)
}

func (p *planner) countOverdue(name commitlog.QueueName) (int64, error) {
	s, err := p.stateOf(name)
	if err != nil || name.Internal() {
		return 0, err
	}
	next, idle, err := p.isIdle(&s)
	if err != nil {
		return 0, err
	}
	if idle {
		return countBetween(p.views, name, s.Start, next, p.visible)
	}
	start, _, err := p.retainedFrom(&s)
	if err != nil || start == s.Start {
		return 0, err
	}
	return countBetween(p.views, name, s.Start, start, p.visible)
}

func countBetween(
	views *viewset.Set, queue commitlog.QueueName, from, to commitlog.Offset, below commitlog.Position,
) (int64, error) {
	all, _, err := views.CountLive(queue, from, below)
	if err != nil {
		return 0, err
	}
	kept, _, err := views.CountLive(queue, to, below)
	return all - kept, err
}
