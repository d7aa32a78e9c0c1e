package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/settings"
)

// Cleaner returns what deletes, unless the store takes no writes.
func (e *Engine) Cleaner(ctx context.Context) (*cleaner.Cleaner, error) {
	return e.cleaner, e.prepareChange(ctx)
}

func (e *Engine) backoff() time.Duration {
	return max(e.views.Load().Settings.Get("", settings.CleanerBackoffMs).Duration(), time.Millisecond)
}

// CleanRound runs the cleaner once, and schedules the next round if anything will come due by time
// alone or has failed. An append schedules one too.
func (e *Engine) CleanRound() error {
	e.mu.Lock()
	pressed := e.pressed
	e.cleanDue, e.pressed = false, false
	e.mu.Unlock()
	began := time.Now()
	next, err := e.cleaner.Round(context.Background(), pressed)
	e.observe(func(o Observer) { o.Cleaned(time.Since(began), err) })
	switch {
	case errors.Is(err, errs.WriteFailed):
	case err != nil:
		e.sweeper.RunWithin(max(e.backoff(), time.Second))
	case next != commitlog.Never:
		e.sweeper.RunWithin(max(e.backoff(), min(time.Duration(next-e.Now()), clockCheckInterval)))
	}
	return err
}

// cleaning is the engine as a cleaner.Store.
type cleaning struct{ *Engine }

func (c cleaning) Mark(ctx context.Context, marks []commitlog.Record, settings *commitlog.Position) error {
	_, err := c.submit(ctx, &command.Command{Records: marks, Settings: settings}, nil)
	return err
}

func (c cleaning) Segments() ([]commitlog.SegmentInfo, error) {
	return c.Log.Segments(c.writer().Written())
}

func (c cleaning) Roll(ctx context.Context) error { return c.roll(ctx) }

func (c cleaning) Leads() bool { return c.leads() }

// Release takes a checkpoint past the segments, so that no replay has to start in them. With the
// reserve spent there may be no room for one, and it goes without: that is as safe, but a crash
// before the next checkpoint then costs a replay of the whole log.
func (c cleaning) Release(ctx context.Context, below commitlog.Position) error {
	c.mu.Lock() // which also waits until all that the segments hold has been applied
	tight := c.spenders > 0
	c.mu.Unlock()
	switch {
	case c.checkpointedTo() > below:
		return nil
	case tight:
		return c.writer().Sync(ctx, c.writer().Written())
	}
	return c.Checkpoint(ctx)
}

func (c cleaning) Rewrite(ctx context.Context, r commitlog.Rewrite) (size int64, err error) {
	r.Settle = func() (commitlog.Position, commitlog.Stamp, error) {
		// In async mode a power cut could otherwise take both an old value and the new.
		asOf := c.writer().Written()
		return asOf, c.Now(), c.writer().Sync(ctx, asOf)
	}
	err = c.maintain(func() (err error) {
		size, err = c.Log.Rewrite(r)
		return err
	})
	return size, errors.Join(err, c.measure())
}

func (c cleaning) RemoveObsolete() error { return c.maintain(c.Log.RemoveObsolete) }

func (c cleaning) Purge(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.Closing, cancel)()
	err := c.mergeOrPurge(ctx, true)
	if err != nil && c.Closing.Err() != nil {
		return errs.Closed
	}
	return err
}

func (c cleaning) PurgeSoon() {
	c.purgeDue.Store(true)
	c.merger.RunWithin(0)
}

func (c cleaning) Scrub() error {
	c.cache.Clear()
	return c.maintain(c.parts.Dir.RemoveAside)
}

func (c cleaning) ScrubCopies(ctx context.Context) error {
	if c.config.Cluster == nil {
		return nil
	}
	return c.config.Cluster.Scrub(ctx)
}
