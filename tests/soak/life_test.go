//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/base/childproc"
)

// A life is one run of the application. It is killed once it has taken so many steps and then lived so long.
type life struct {
	brief
	steps  int64
	span   time.Duration
	enough func() bool // if set, it may cut the span short

	number        int
	born          time.Time
	process       *childproc.Process[event]
	barrier       chan struct{}
	ready, closed atomic.Bool
	acks          [writers]atomic.Int64
}

// live runs a life to its kill, and audits what it leaves.
func (r *run) live(ctx context.Context, l *life, rng *rand.Rand) error {
	r.lives++
	l.number = r.lives
	l.born = time.Now()
	r.lastBorn = l.born
	l.barrier = make(chan struct{}, 1)
	l.Dir, l.Pause = r.dir, writers*time.Second/time.Duration(*rateFlag)
	r.model.resume(&l.brief)
	err := r.start(l)
	if err == nil {
		err = errors.Join(r.watch(ctx, l, rng), r.kill())
	}
	if err == nil && ctx.Err() == nil {
		err = r.auditRemains(ctx, l)
	}
	if err != nil {
		return fmt.Errorf("life %d (async: %t): %w", l.number, l.Async, err)
	}
	return context.Cause(ctx)
}

func (r *run) start(l *life) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l.process, err = childproc.Start(childVariable, l.brief, func(e event) {
		if err := r.record(l, e); err != nil {
			r.fail(fmt.Errorf("life %d (async: %t): %w", l.number, l.Async, err))
		}
	})
	if err == nil {
		r.current = l
	}
	return err
}

func (r *run) kill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.current
	r.current = nil
	return l.process.Kill()
}

func (r *run) record(l *life, e event) error {
	switch {
	case e.Ready:
		l.ready.Store(true)
	case e.Closed:
		l.closed.Store(true)
	case e.Ack != nil:
		l.acks[e.Ack.Writer].Add(1)
		return r.model.acknowledge(e.Ack)
	case e.Followed != nil:
		return r.model.follow(e.Followed)
	case e.Sample != nil:
		e.Sample.life = l.number
		e.Sample.age = time.Since(l.born)
		e.Sample.at = time.Since(r.began)
		r.samples = append(r.samples, *e.Sample)
	case e.Did != "":
		r.model.count(e.Did)
	case e.Barrier:
		select {
		case l.barrier <- struct{}{}:
		default: // nobody has waited for the last, since the child has died
		}
	default:
		return errors.New(e.Error)
	}
	return nil
}

// catchUp returns once the model has heard all that the application has reported so far.
func (r *run) catchUp() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.current
	if l == nil {
		return nil
	}
	if err := l.process.Mark(event{Barrier: true}); err != nil {
		return err
	}
	select {
	case <-l.barrier:
	case <-l.process.Broken(): // the kill reports it
	}
	return nil
}

// watch returns when the life is to be killed. It fails if a writer stands still, as one does in the end
// if a follower, the group or the schedule has.
func (r *run) watch(ctx context.Context, l *life, rng *rand.Rand) error {
	const administerEvery = 20 * time.Second
	var end time.Time
	var acks [writers]int64
	checked, administered := l.born, l.born
	if l.number%4 == 1 || l.enough != nil {
		administered = time.Time{}
	}
	limit := stallTimeout
	if l.Last { // Its writers are done while it compacts.
		limit = r.patience()
	}
	for !l.closed.Load() {
		var now [writers]int64
		var steps int64
		for w := range now {
			now[w] = l.acks[w].Load()
			steps += now[w]
		}
		if time.Since(checked) > limit {
			for w := range now {
				if now[w] == acks[w] {
					return fmt.Errorf("writer %d has stood still for %v", w, limit)
				}
			}
			acks, checked = now, time.Now()
		}
		if l.ready.Load() && !l.Last && time.Since(administered) > administerEvery {
			if err := r.administer(ctx, rng); err != nil {
				return err
			}
			administered = time.Now()
		}
		if end.IsZero() && steps >= l.steps {
			end = time.Now().Add(l.span)
		}
		wait := 20 * time.Millisecond
		if !end.IsZero() && !l.Last {
			wait = min(wait, time.Until(end))
			if wait <= 0 || l.enough != nil && l.enough() {
				return nil
			}
		}
		select {
		case <-time.After(wait):
		case <-l.process.Broken():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func (r *run) auditRemains(ctx context.Context, l *life) error {
	if l.Last {
		return r.auditDrained(ctx, r.dir)
	}
	m := r.model
	v := m.begin()
	defer m.release(v)
	m.end(v)
	_, err := m.audit(ctx, r.dir, v, spotCheck)
	switch {
	case err != nil:
		return err
	case !l.ready.Load():
		m.count(killsInOpen)
	case l.Async:
		m.count(asyncKills)
	default:
		m.count(durableKills)
	}
	m.resolve(v)
	return nil
}

// auditDrained audits all of the store that the last life has closed, or of a copy.
func (r *run) auditDrained(ctx context.Context, dir string) error {
	m := r.model
	v := m.begin()
	defer m.release(v)
	m.end(v)
	v.to, v.fromBatches = v.from, m.history.Batches
	snap, err := m.audit(ctx, dir, v, 1)
	if err != nil {
		return err
	}
	return errors.Join(m.locked(func() error { return m.checkDrained(v, snap, r.lastBorn) }), r.verify(ctx, dir))
}
