package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/cursors"
)

// Groups is the consumer groups that run in a store. Close stops them first, so that they can still commit.
type Groups struct {
	*state
	appends *commitPipeline

	// draining ends when the store is about to close.
	draining      context.Context
	beginDraining context.CancelFunc // called under mu
	running       sync.WaitGroup

	mu        sync.Mutex
	listeners map[string][]*watch.Listener // by group
	handlers  *HandlerLock                 // made when the first group joins
}

func newGroups(s *state, appends *commitPipeline) *Groups {
	g := &Groups{state: s, appends: appends, listeners: map[string][]*watch.Listener{}}
	g.draining, g.beginDraining = context.WithCancel(context.Background())
	return g
}

// Handlers returns the lock that all of the store's groups share. It is for the function that Run runs.
func (g *Groups) Handlers() *HandlerLock { return g.handlers }

// Run runs a consumer group while its listener is told of changes. The context that run gets also ends, with the
// cause errs.Closed, when the store is about to close. In a cluster, the group runs whenever this node leads, so that
// it runs in one place.
func (g *Groups) Run(ctx context.Context, l *watch.Listener, run func(context.Context) error) error {
	if err := g.Writable(ctx); err != nil {
		return err
	}
	if err := g.join(l); err != nil {
		return err
	}
	defer g.leave(l)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(g.draining, func() { cancel(errs.Closed) })
	defer stop()
	if !g.isReplica() {
		return run(ctx)
	}
	for {
		leading, err := g.coordinator.AwaitLead(ctx)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		err = runWhile(query.AllowStale(g.pin(ctx)), leading, run)
		if ctx.Err() != nil || leading.Err() == nil {
			return err
		}
	}
}

// runWhile runs a function with a context that also ends when another does.
func runWhile(ctx, other context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(other, cancel)
	defer stop()
	return run(ctx)
}

// join registers a group, unless it runs already on some of the same topics.
func (g *Groups) join(l *watch.Listener) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.draining.Err() != nil {
		return errs.Closed
	}
	for _, other := range g.listeners[l.Group] {
		if a, b := string(l.Scope), string(other.Scope); strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
			return fmt.Errorf("%w: group %q is being consumed already; give that one more workers instead", errs.Conflict, l.Group)
		}
	}
	if g.handlers == nil {
		g.handlers = newHandlerLock()
	}
	g.listeners[l.Group] = append(g.listeners[l.Group], l)
	g.appends.withHub(func(hub *watch.Hub) { hub.Listen(l) })
	g.running.Add(1)
	return nil
}

func (g *Groups) leave(l *watch.Listener) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.appends.withHub(func(hub *watch.Hub) { hub.Remove(l) })
	g.listeners[l.Group] = slices.DeleteFunc(g.listeners[l.Group], func(other *watch.Listener) bool { return other == l })
	if len(g.listeners[l.Group]) == 0 {
		delete(g.listeners, l.Group)
	}
	g.running.Done()
}

// drain stops all groups, waits for them, and lets no other start.
func (g *Groups) drain() {
	g.mu.Lock()
	g.beginDraining()
	g.mu.Unlock()
	g.running.Wait()
}

// UntilReset returns a context that also ends, with the cause command.ErrMoved, when the application moves
// a cursor. The caller has to call stop.
func (g *Groups) UntilReset(ctx context.Context, id cursors.ID) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	l := &watch.ResetListener{Cursor: id, Reset: func() { cancel(command.ErrMoved) }}
	g.appends.withHub(func(hub *watch.Hub) { hub.ListenForResets(l) })
	return ctx, func() {
		cancel(nil)
		g.appends.withHub(func(hub *watch.Hub) { hub.RemoveResets(l) })
	}
}
