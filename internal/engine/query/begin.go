package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
)

// begin gives a query its snapshot and the history that this lies in, unless it has them. It fails if that history
// has ended, since the query's positions and offsets may then stand for other records.
func (r *Runner) begin(ctx context.Context, below *commitlog.Position, history *context.Context) (err error) {
	if *below != 0 {
		if *history == nil && r.CurrentHistory != nil {
			*history = r.CurrentHistory()
		}
		if *history != nil && (*history).Err() != nil {
			return context.Cause(*history)
		}
		return r.CheckOpen(ctx)
	}
	for {
		if r.CurrentHistory != nil {
			*history = r.CurrentHistory()
		}
		*below, err = r.Snapshot(ctx)
		if err != nil || *history == nil || (*history).Err() == nil {
			return err
		}
	}
}

func (s *session) historyEnded() bool { return s.history != nil && s.history.Err() != nil }
