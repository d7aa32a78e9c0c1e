package engine

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// cleanerStore is the engine as a cleaner.Store.
type cleanerStore struct {
	*state
	appends     *commitPipeline
	maintenance *maintenanceLock
	checkpoints *checkpointer
	space       *spaceManager
	clock       *savedClock
	background  *Background
}

func (s *cleanerStore) Clock() command.Clock           { return s.clock.Read() }
func (s *cleanerStore) Leads() bool                    { return s.coordinator.Leads() }
func (s *cleanerStore) Replicated() bool               { return s.isReplica() }
func (s *cleanerStore) Roll(ctx context.Context) error { return s.appends.roll(ctx) }

func (s *cleanerStore) Mark(ctx context.Context, marks []commitlog.Record, settings *commitlog.Position) error {
	_, err := s.Submit(ctx, &command.Command{Records: marks, Settings: settings})
	return err
}

func (s *cleanerStore) Submit(ctx context.Context, c *command.Command) ([]dedupe.Receipt, error) {
	return s.appends.submitMarks(ctx, c)
}

func (s *cleanerStore) Segments() ([]commitlog.SegmentInfo, error) {
	return s.parts.Log.Segments(s.writer().Written())
}

func (s *cleanerStore) ActiveBase() commitlog.Position { return s.writer().ActiveBase() }

func (s *cleanerStore) FreeBytes() (int64, error) { return s.parts.Dir.FS.Free(s.parts.Dir.Path) }

// Release takes a checkpoint past the segments, so that no replay has to start in them. While the reserve is in use
// there may be no room for one, and it only syncs. That is as safe, but a crash before the next checkpoint then costs
// a replay of the whole log.
func (s *cleanerStore) Release(ctx context.Context, below commitlog.Position) error {
	s.appends.exclusive(func() {}) // This waits until all that the segments hold has been applied.
	switch {
	case s.checkpointed.Load() > below:
		return nil
	case s.space.reserveInUse():
		return s.syncAll(ctx)
	}
	return s.checkpoints.take(ctx)
}

func (s *cleanerStore) Rewrite(ctx context.Context, r commitlog.Rewrite) (size int64, err error) {
	r.Barrier = func() (commitlog.Position, commitlog.Stamp, error) {
		// In async mode a power cut could otherwise take both an old value and the new.
		asOf := s.writer().Written()
		return asOf, s.Now(), s.writer().Sync(ctx, asOf)
	}
	err = s.maintenance.shared(func() (err error) {
		size, err = s.parts.Log.Rewrite(r)
		return err
	})
	return size, errors.Join(err, s.space.measure())
}

func (s *cleanerStore) RemoveObsolete() error {
	return s.maintenance.shared(s.parts.Log.RemoveObsolete)
}

func (s *cleanerStore) Purge(ctx context.Context) error {
	return s.untilClosing(ctx, s.checkpoints.purge)
}

func (s *cleanerStore) EraseNames(ctx context.Context, ofQueues bool) error {
	return s.untilClosing(ctx, func(ctx context.Context) error { return s.checkpoints.eraseNames(ctx, ofQueues) })
}

// untilClosing runs a step with a context that also ends when the store closes.
func (s *cleanerStore) untilClosing(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(s.queries.Closing, cancel)
	defer stop()
	err := step(ctx)
	if err != nil && s.isClosing() {
		return errs.Closed
	}
	return err
}

func (s *cleanerStore) PurgeSoon() {
	s.checkpoints.purgeDue.Store(true)
	s.background.merger.RunWithin(0)
}

func (s *cleanerStore) Scrub() error {
	s.cache.Clear()
	return s.maintenance.shared(s.parts.Dir.RemoveAside)
}

func (s *cleanerStore) ScrubReplicas(ctx context.Context) error { return s.coordinator.Scrub(ctx) }

func (s *cleanerStore) WithReserve(step func(lowSpace bool) error) error {
	return s.space.withReserve(step)
}
