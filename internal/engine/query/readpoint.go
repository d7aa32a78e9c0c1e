package query

import (
	"context"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/view/viewset"
)

// optimisticAttempts is how often marks may overtake a read before it holds the writers off. By then the pages of
// the views that it needs are in memory.
const optimisticAttempts = 16

// A readPoint is what a read of a queue goes by, besides the marks.
type readPoint struct {
	below   commitlog.Position
	expired compaction.Ranges
}

// A viewRead reads the views, and returns a position at or past the last mark that its answer may depend on. It may run
// under the append lock, so it must start no query and wait for nothing.
type viewRead func(views *viewset.Set, at readPoint) (lastMark commitlog.Position, err error)

// atOnePosition repeats a read of a queue's messages until the answer is true of one acknowledged position: the
// snapshot or, if the queue has had a mark since, a later one.
func (r *Runner) atOnePosition(
	ctx context.Context, queue commitlog.QueueName, snapshot commitlog.Position, read viewRead,
) error {
	at := readPoint{below: snapshot}
	for attempt := 0; ; attempt++ {
		var exact bool
		err := r.withAcknowledged(ctx, queue, func(views *viewset.Set) (err error) {
			if at.expired, err = r.expiredBelow(ctx, queue, at.below); err != nil {
				return err
			}
			if attempt >= optimisticAttempts {
				at.below, exact, err = r.readExclusively(views, queue, at, read)
				return err
			}
			lastMark, err := read(views, at)
			exact = lastMark < at.below
			return err
		})
		if err != nil {
			return err
		}
		if at.below > r.Visible() {
			if err := r.WaitVisible(ctx); err != nil {
				return err
			}
		}
		if exact && at.below <= r.Visible() {
			return nil
		}
		if err := r.CheckOpen(ctx); err != nil {
			return err
		}
		// A new snapshot would not do: beside steady deletions, some mark is always applied and not yet visible.
		at.below = r.Applied()
	}
}

// readExclusively reads all that has been applied, while nothing more can be. The answer is exact unless
// the views have been replaced, have a mark from a catch-up that has failed, or have gained an expired message since
// the earlier read point.
func (r *Runner) readExclusively(
	views *viewset.Set, queue commitlog.QueueName, earlier readPoint, read viewRead,
) (below commitlog.Position, exact bool, err error) {
	r.Applying.Lock()
	defer r.Applying.Unlock()
	below = r.Applied()
	if gained, err := r.hasExpiredFrom(views, queue, earlier.below); gained || err != nil {
		return below, false, err
	}
	lastMark, err := read(views, readPoint{below, earlier.expired})
	return below, r.Views.Load() == views && lastMark < below, err
}
