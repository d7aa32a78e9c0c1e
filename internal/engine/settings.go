package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/view/settings"
)

// Configure stores a change of settings. On a full disk it may draw on the reserve, since a shorter
// retention is one way out.
func (e *Engine) Configure(ctx context.Context, change *settings.Change) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	c := cleaning{e}
	if err := c.WithReserve(func(bool) error { return c.Mark(ctx, change.Records(), nil) }); err != nil {
		return err
	}
	for _, name := range change.Widened() {
		e.config.Logger.Warn("this setting has one value for all topics, so it applies to the whole store", "setting", name)
	}
	return nil
}

// Settings returns every setting in force for a topic or, if that is empty, for the store.
func (e *Engine) Settings(ctx context.Context, topic string) ([]settings.Setting, error) {
	if _, err := e.snapshot(ctx); err != nil {
		return nil, err
	}
	for {
		e.mu.Lock()
		current := e.views.Load().Settings
		all, changed := current.All(topic), current.Changed()
		e.mu.Unlock()
		// The view keeps no history, so wait until what it showed has been acknowledged, or taken back.
		if err := e.settleBatch(ctx); err != nil {
			return nil, err
		}
		if changed < e.visible() {
			return all, nil
		}
	}
}

func limitsOf(s *settings.View) commitlog.Limits {
	return commitlog.Limits{
		SegmentBytes: int64(s.Get("", settings.SegmentBytes)),
		SegmentAge:   s.Get("", settings.SegmentMs).Duration(),
	}
}

// adoptSettings passes the settings on to the parts that keep their own copy. The caller holds mu,
// or is Open.
func (e *Engine) adoptSettings(s *settings.View) {
	e.writer().SetLimits(limitsOf(s))
	if e.config.Cluster != nil { // or else a segment's size would depend on whether its writer has restarted
		e.writer().RollPast(s.SetAt(settings.SegmentBytes))
	}
	e.maxBytes = int64(s.Get("", settings.StoreMaxBytes))
	e.cleans = e.cleans || e.views.Load().Marks.LastMark() != 0 || cleaner.HasPolicy(s)
	e.cleanDue = false // the backoff may have become shorter
	e.ager.RunWithin(0)
}
