package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
)

// expiryInterval is the least time between two runs of Expire, so that many messages share a batch of marks.
const expiryInterval = time.Second

// Expire kills the messages that have reached retention.ms, and schedules its next run.
func (b *Background) Expire() error {
	next, err := b.cleaner.Expire(b.queries.Closing)
	if !errors.Is(err, errs.WriteFailed) {
		b.scheduleExpiry(next)
	}
	return err
}

// scheduleExpiry makes Expire run soon after a time.
func (b *Background) scheduleExpiry(due commitlog.Stamp) {
	if due == commitlog.Never {
		return
	}
	wait := firstPiece(time.Duration(max(due, 0) - b.Now()))
	b.expirer.RunWithin(max(wait, min(expiryInterval, b.cleanerBackoff())))
}

func (b *Background) expireAtClose() error {
	if !cleaner.HasPolicy(b.views.Load().Settings) {
		return nil
	}
	return b.cleaner.ExpireAtClose(b.queries.Closing)
}

// Overdue returns how many messages each topic of a writable store has that are past their retention.
func (e *Engine) Overdue(ctx context.Context) (map[string]int64, error) {
	return e.cleaner.Overdue(ctx)
}
