package engine

import (
	"context"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
)

// Writes through another process's mapping raise no event. So while any follower of a read-only store waits, one timer
// polls the log for them all, and each wakes only for a record in its own scope.

func (t *tailer) await(ctx context.Context, queue commitlog.QueueName, offset commitlog.Offset) error {
	signal, _ := t.watch(queue)
	defer t.leave(signal)
	return awaitOffset(ctx, t.state, signal, queue, offset)
}

func (t *tailer) follow(ctx context.Context, f *query.Feed, advance func() (more bool)) error {
	if _, err := t.snapshot(ctx); err != nil {
		return err
	}
	views := t.views.Load()
	signal, end := t.watch(f.Scope)
	defer t.leave(signal)
	if err := t.queries.CheckFeed(ctx, f); err != nil { // A change of logs before the watch fires no signal.
		return err
	}
	return followTo(ctx, t.state, views, signal, f, end, advance)
}

// watch returns the signal of a scope's first change from a position on, and that position.
func (t *tailer) watch(scope commitlog.QueueName) (signal *watch.Signal, from commitlog.Position) {
	t.withHub(func(hub *watch.Hub) {
		signal = hub.Wait(scope)
		from = t.applied.Load()
	})
	return signal, from
}

func (t *tailer) leave(s *watch.Signal) { t.withHub(func(hub *watch.Hub) { hub.Leave(s) }) }

func (t *tailer) withHub(fn func(*watch.Hub)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn(&t.hub)
	if !t.polling && !t.hub.Idle() {
		t.polling = true
		time.AfterFunc(pollInterval, t.poll)
	}
}

// poll catches up, and schedules the next poll unless nobody waits.
func (t *tailer) poll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.hub.Idle() && t.catchUp() != nil {
		t.hub.ChangedAll(t.applied.Load()) // Each follower's own query then meets the error.
	}
	t.polling = !t.hub.Idle()
	if t.polling {
		time.AfterFunc(pollInterval, t.poll)
	}
}
