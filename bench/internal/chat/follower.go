package chat

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
)

// A follower receives every new message, as the part of a server does that pushes them to its users.
type follower struct {
	*world
	received atomic.Int64
	ended    chan struct{}
	err      error // why it has ended
}

// follow starts a follower, which runs until the context ends.
func (w *world) follow(ctx context.Context, s Store) (*follower, error) {
	messages, err := s.Follow(ctx)
	if err != nil {
		return nil, fmt.Errorf("follow: %w", err)
	}
	f := &follower{world: w, ended: make(chan struct{})}
	go func() {
		defer close(f.ended)
		f.err = f.receive(messages)
	}()
	return f, nil
}

func (f *follower) receive(messages iter.Seq2[Record, error]) error {
	var buf []byte
	for got, err := range messages {
		if err != nil {
			return err
		}
		r, err := f.rankOf(got.Conversation)
		if err != nil {
			return err
		}
		in := f.conversation(r)
		buf, err = f.check(buf, &got, &in, got.Offset, got.Offset)
		if err != nil { // It has to be an edit, then.
			f.stripeOf(r).RLock()
			change, _ := f.changeOf(r, got.Offset)
			f.stripeOf(r).RUnlock()
			buf, err = f.check(buf, &got, &in, got.Offset, change.first)
		}
		if err != nil {
			return err
		}
		f.received.Add(1)
	}
	return harness.Wrongf("the messages have ended")
}

// catchUp waits until the follower has received what has been appended, and returns how long that took. It may have
// missed the messages that have been deleted. No call may be under way.
func (f *follower) catchUp(timeout time.Duration) (time.Duration, error) {
	start := time.Now()
	for f.received.Load() < f.appended.Load()-f.deleted.Load() && time.Since(start) < timeout {
		select {
		case <-f.ended:
			return 0, fmt.Errorf("follow: %w", f.err)
		case <-time.After(time.Millisecond):
		}
	}
	received, appended := f.received.Load(), f.appended.Load()
	if received < appended-f.deleted.Load() || received > appended {
		return 0, harness.Wrongf("the follower has received %d of %d messages", received, appended)
	}
	return time.Since(start), nil
}
