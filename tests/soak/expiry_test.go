//go:build linux

package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// expiringTopic is no part of the model, since the application checks it by itself.
const expiringTopic = "expiring"

// expireMessages appends messages that soon expire, and checks that each is gone from that instant, as are those that
// earlier lives have left.
func (a *app) expireMessages(ctx context.Context) error {
	q := a.store.Queue(expiringTopic, "q")
	for {
		expires := time.Now().Add(100 * time.Millisecond).Round(0) // by the wall clock, as the store goes
		receipt, err := q.Append(ctx, braid.Message{Body: []byte("soon gone"), ExpiresAt: expires})
		if err != nil {
			return err
		}
		if _, err := a.store.Get(ctx, receipt.ID()); err != nil && time.Now().Before(expires) {
			return fmt.Errorf("before its expiry: %w", err)
		}
		for time.Now().Before(expires) {
			time.Sleep(time.Until(expires))
		}
		left, err := q.Count(ctx, braid.Start)
		if err != nil {
			return err
		}
		if left > 0 {
			return fmt.Errorf("%d messages have outlived their expiry times", left)
		}
		a.report(event{Did: expiredByOwnTime})
	}
}
