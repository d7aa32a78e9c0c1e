package engine

import (
	"context"

	"github.com/braidlog/braid/internal/engine/cleaner"
)

// scheduleSort makes sure that a sort follows the sealing of a segment. It comes no sooner than a round of the cleaner
// would, so a short-lived writer starts none, and followers have passed the segment by then.
func (b *Background) scheduleSort() {
	if base := b.writer().ActiveBase(); base != b.sealedTo.Load() {
		b.sealedTo.Store(base)
		b.sorter.RunWithin(b.cleanerBackoff())
	}
}

// Sort takes one step of sorting or merging sealed segments, and schedules what has to follow it.
func (b *Background) Sort() error {
	outcome, err := b.cleaner.Sort(context.Background())
	switch outcome {
	case cleaner.SortMore:
		b.sorter.RunWithin(0)
	case cleaner.SortYielded:
		b.sorter.RunWithin(b.cleanerBackoff())
	case cleaner.RoundOwed:
		b.cleaning.RunWithin(0) // which schedules the next step
	case cleaner.SortDone:
	}
	return err
}
