package engine

import (
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
)

// watchedAtOnce is how many queues an inbox's follower starts to watch while it holds up appends.
const watchedAtOnce = 256

// FollowInbox calls advance whenever the feed of an inbox has changes to emit, until that returns false.
func (e *Engine) FollowInbox(ctx context.Context, f *query.Feed, advance func() (more bool)) error {
	inbox := watch.NewInbox(f.Group, f.Scope)
	e.source.withHub(func(hub *watch.Hub) { hub.Subscribe(inbox, e.views.Load().Hash) })
	defer e.source.withHub(func(hub *watch.Hub) { hub.Unsubscribe(inbox) })
	for {
		if err := waitFor(ctx, e.state, inbox.Wake); err != nil {
			return err
		}
		if more, err := e.catchUpInbox(ctx, inbox, f, advance); !more || err != nil {
			return err
		}
	}
}

// catchUpInbox takes what has woken an inbox's follower, and calls advance until the feed has passed all of that.
func (e *Engine) catchUpInbox(
	ctx context.Context, inbox *watch.Inbox, f *query.Feed, advance func() (more bool),
) (more bool, _ error) {
	var news watch.News
	var end commitlog.Position
	views := e.views.Load()
	e.source.withHub(func(*watch.Hub) {
		news = inbox.Take()
		end = e.applied.Load()
	})
	f.Narrow(news.Queues, end)
	switch {
	case news.Unknown:
		var err error
		if end, err = e.watchQueues(ctx, inbox, f); err != nil {
			return false, err
		}
	case len(news.Queues) == 0:
		return true, nil
	default:
		f.SkipTo(news.From)
	}
	if e.Visible() < end {
		if err := e.WaitVisible(ctx); err != nil {
			return false, err
		}
	}
	for first := true; first || !f.Reached(end); first = false {
		if !advance() {
			return false, nil
		}
		if e.views.Load() != views { // The end may be that of another log, or have been rolled back.
			e.source.withHub(func(*watch.Hub) { inbox.LoseTrack() })
			break
		}
	}
	return true, nil
}

// watchQueues has the hub tell a follower of all the queues in its inbox, and returns the position from which it does.
func (e *Engine) watchQueues(ctx context.Context, inbox *watch.Inbox, f *query.Feed) (from commitlog.Position, _ error) {
	if _, err := e.Snapshot(ctx); err != nil {
		return 0, err
	}
	queues, err := e.Memberships(ctx, f.Group, f.Scope)
	if err != nil {
		return 0, err
	}
	for some := range slices.Chunk(queues, watchedAtOnce) {
		e.source.withHub(func(hub *watch.Hub) { hub.Watch(inbox, some) })
	}
	e.source.withHub(func(*watch.Hub) { from = e.applied.Load() })
	return from, nil
}
