package engine

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/settings"
)

// Configure stores a change of settings. On a full disk it may draw on the reserve, since a shorter
// retention is one way out.
func (e *Engine) Configure(ctx context.Context, change *settings.Change) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	err := e.space.withReserve(func(bool) error {
		_, err := e.appends.submit(ctx, &command.Command{Records: change.Records()}, nil)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range change.Widened() {
		e.config.Logger.Warn("this setting has one value for all topics, so it applies to the whole store", "setting", name)
	}
	return nil
}

// Settings returns every setting in force for a topic or, if that is empty, for the store.
func (e *Engine) Settings(ctx context.Context, topic string) ([]settings.Setting, error) {
	if _, err := e.source.snapshot(ctx); err != nil {
		return nil, err
	}
	for {
		e.source.applying().Lock()
		current := e.views.Load().Settings
		all, changedAt := current.All(topic), current.Changed()
		e.source.applying().Unlock()
		// The view keeps no history, so wait until what it showed has been acknowledged, or rolled back.
		if err := e.source.waitVisible(ctx); err != nil {
			return nil, err
		}
		if changedAt < e.source.visible() {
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
