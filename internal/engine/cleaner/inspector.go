package cleaner

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// maxFailures is how many of the skipped failures are reported.
const maxFailures = 3

// An inspector is the half of a job that only reads. It needs no writer, so Measure and Erasing use one by itself.
type inspector struct {
	ctx      context.Context
	queries  *query.Runner
	failures []error     // corruption that has stopped the work on one queue or segment only
	pacer    *pace.Pacer // nil unless the work is in the background
}

// skipCorruption notes an error that reports corruption in the log, and returns nil so that the work goes on with the
// next queue or segment. It returns any other error, including a corrupt view, which the caller rebuilds.
func (in *inspector) skipCorruption(err error) error {
	if !view.IsLogDamage(err) {
		return err
	}
	if len(in.failures) < maxFailures {
		in.failures = append(in.failures, err)
	}
	return nil
}

// eachLive visits the live entries that a query selects. It stops early, with an error, if the context ends or the
// store closes.
func (in *inspector) eachLive(views *viewset.Set, q consumequeue.Query, visit func(consumequeue.Entry) bool) error {
	const entriesPerStep, entriesPerCheck = 32, 1 << 16
	seen := 0
	err := views.EachLive(q, func(e consumequeue.Entry) bool {
		seen++
		if seen%entriesPerStep == 0 {
			in.pacer.Count(1)
		}
		if seen%entriesPerCheck == 0 && in.queries.CheckOpen(in.ctx) != nil {
			return false
		}
		return visit(e)
	})
	return errors.Join(err, in.queries.CheckOpen(in.ctx))
}

// checkOpen is for each turn of a loop over queues or keys. It says why the work cannot go on, if it cannot.
func (in *inspector) checkOpen() error {
	const lookupSteps = 16
	in.pacer.Count(lookupSteps)
	return in.queries.CheckOpen(in.ctx)
}

// withViews calls step with the store's views. If those turn out to be corrupt, it calls step again with rebuilt
// ones, so step must be safe to repeat.
func (in *inspector) withViews(step func(*viewset.Set) error) error {
	if err := in.queries.CheckOpen(in.ctx); err != nil {
		return err
	}
	return in.queries.WithViews(in.ctx, step)
}

// withRemovedSet calls step with the store's views, and with the set of records that have been removed from the log
// so far. The step must be safe to repeat.
func (in *inspector) withRemovedSet(step func(*viewset.Set, *commitlog.RemovedSet) error) error {
	removed := in.queries.Log.Removed()
	err := in.withViews(func(views *viewset.Set) error { return step(views, removed) })
	return errors.Join(err, removed.Close())
}
