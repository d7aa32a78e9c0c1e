package studies

import (
	"context"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// FollowShare labels the figure of the follow/from-start rows that has a target.
const FollowShare = "rewritten over fresh"

// followFromStart times a follower that reads a whole topic in the order of its appends: first in the log as it was
// written, which has that order, and then in the log that Compact has rewritten by queue.
func followFromStart(t *harness.Trial) ([]Figure, error) {
	var rates []float64
	for _, prepare := range []func() error{t.LoadFresh, t.Compact} {
		if err := prepare(); err != nil {
			return nil, err
		}
		err := t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
			if err := followAll(db, t.Ledger, 1); err != nil { // which also fills the caches
				return err
			}
			elapsed, err := t.Profiler.Time(func() error { return followAll(db, t.Ledger, harness.TimedStride) })
			rates = append(rates, float64(t.Data.Messages())/elapsed.Seconds())
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return []Figure{
		measured("fresh, messages/s", rates[0]),
		measured("rewritten, messages/s", rates[1]),
		measured(FollowShare, rates[1]/rates[0]),
	}, nil
}

// followAll follows the topic from its start to its last message. It checks each one's time, which shows its place in
// the order, and all of one in each stride.
func followAll(db *braid.Store, l *harness.Ledger, stride int) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	i := 0
	for change, err := range db.Topic(harness.Topic).Follow(ctx, "") {
		if err != nil {
			return fmt.Errorf("follow, after %d messages: %w", i, err)
		}
		unixNanos := change.Time.UnixNano()
		queue := int(l.QueueOf[i])
		if unixNanos != harness.TimeOf(i) {
			return harness.Wrongf("the follower's message %d is offset %d of queue %s", i, change.Offset, change.Queue)
		}
		if i%stride == 0 {
			got := harness.Record{Offset: int64(change.Offset), UnixNanos: unixNanos, Key: change.Key, Body: change.Body}
			if err := l.CheckRecord(queue, int64(i/l.Queues), got); err != nil {
				return err
			}
		}
		i++
		if i == l.Messages() {
			return nil
		}
	}
	return harness.Wrongf("the follower has ended after %d of %d messages", i, l.Messages())
}
