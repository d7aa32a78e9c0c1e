package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
)

// scheduleSort makes sure that a sort follows the sealing of a segment. It waits as a round of the cleaner does, so a
// short-lived writer starts none.
func (b *Background) scheduleSort() {
	base := b.writer().ActiveBase()
	if base == b.sealedTo.Load() {
		return
	}
	b.sealedTo.Store(base)
	if b.cleans.Load() { // The round starts the sort, which then copies nothing that was due to be reclaimed.
		b.cleaning.RunWithin(b.cleanerBackoff())
	} else {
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
		if errors.Is(err, errs.Damaged) { // The cleaner says when the segment is read again.
			b.sorter.RunWithin(max(b.cleanerBackoff(), time.Second))
		}
	}
	return err
}
