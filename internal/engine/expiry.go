package engine

import (
	"context"
	"errors"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// expiriesPerBackoff is how often Expire runs at most in a log.cleaner.backoff.ms. By default that is once a second, so
// that many messages share a batch of marks.
const expiriesPerBackoff = 15

// Expire kills the messages whose time has come, and schedules its next run.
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
	b.expirer.RunWithin(max(wait, b.cleanerBackoff()/expiriesPerBackoff))
}

// Overdue returns how many messages each topic of a writable store has that are past their retention.
func (e *Engine) Overdue(ctx context.Context) (map[string]int64, error) {
	return e.cleaner.Overdue(ctx)
}
