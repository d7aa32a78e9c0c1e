package ops

import (
	"context"

	"github.com/braidlog/braid"
)

// Compact applies the policy of a topic or, if that is empty, of all, and reclaims the space.
type Compact struct {
	Topic string
	Erase bool
}

// A Compaction is about the whole store, whose topics share one log.
type Compaction struct {
	BytesBefore    int64 `json:"bytes_before"`
	BytesAfter     int64 `json:"bytes_after"`
	MessagesBefore int64 `json:"messages_before"`
	MessagesAfter  int64 `json:"messages_after"`
}

// Run implements Op.
func (op Compact) Run(ctx context.Context, s *braid.Store) (r Compaction, err error) {
	if r.BytesBefore, r.MessagesBefore, err = measure(ctx, s); err != nil {
		return r, err
	}
	if err := s.Compact(ctx, op.Topic); err != nil {
		return r, err
	}
	if op.Erase {
		if err := s.Erase(ctx); err != nil {
			return r, err
		}
	}
	r.BytesAfter, r.MessagesAfter, err = measure(ctx, s)
	return r, err
}

func measure(ctx context.Context, s *braid.Store) (logBytes, messages int64, _ error) {
	stats, err := s.Stats(ctx)
	if err != nil {
		return 0, 0, err
	}
	_, messages, err = Subject{}.count(ctx, s)
	return stats.LogBytes, messages, err
}

// Erase returns once the bytes of all dead messages are in none of the store's files.
type Erase struct{}

// Run implements Op.
func (Erase) Run(ctx context.Context, s *braid.Store) (Done, error) { return Done{}, s.Erase(ctx) }
