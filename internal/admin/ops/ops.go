// Package ops holds what another process does to a store: appending, changing settings, moving cursors, deleting,
// compacting, and ending what is pending. Each operation is a value that survives JSON, so the store
// command runs it on a store that it has opened, or sends it to the application that has.
//
// An operation checks its own fields, since it may come from another release, and allows for writes
// that go on beside it.
package ops

import (
	"context"

	"github.com/braidlog/braid"
)

// An Op is an operation whose result is an R.
type Op[R any] interface {
	// Run carries the operation out. With an error, the result says what stands nonetheless.
	Run(context.Context, *braid.Store) (R, error)
}

// Done is the result of an operation that returns no value.
type Done struct{}

// Health fails with what is wrong with the store, if anything is.
type Health struct{}

// Run implements Op.
func (Health) Run(ctx context.Context, s *braid.Store) (Done, error) {
	stats, err := s.Stats(ctx)
	if err != nil {
		return Done{}, err
	}
	return Done{}, stats.Health
}

// Configure changes settings, and returns all that are in force then.
type Configure struct {
	Topic  string
	Values map[string]string
}

// Run implements Op.
func (op Configure) Run(ctx context.Context, s *braid.Store) ([]braid.Setting, error) {
	if err := s.Configure(ctx, op.Topic, op.Values); err != nil {
		return nil, err
	}
	return s.Settings(ctx, op.Topic)
}
