package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/engine/watch"
	"github.com/braidlog/braid/internal/view/viewset"
)

// groups are the consumer groups that run. Close stops them first, so that they can still commit.
type groups struct {
	draining      context.Context
	beginDraining context.CancelFunc // called under mu
	listeners     map[string][]*watch.Listener
	consuming     sync.WaitGroup
	handlers      *HandlerLock // made under mu when the first group joins
}

// Handlers returns the lock that all of the store's groups share. It is for the function that RunGroup runs.
func (e *Engine) Handlers() *HandlerLock { return e.handlers }

// SubmitUnsynced is Submit for moves of cursors that have to outlast the process, but not a power cut.
// It waits for no sync, so queries may not see them yet. In a cluster it is Submit, since it is another
// node that has to find them.
func (e *Engine) SubmitUnsynced(ctx context.Context, c *command.Command) error {
	if e.config.Cluster != nil {
		_, err := e.Submit(ctx, c, nil)
		return err
	}
	if err := e.Writable(ctx); err != nil {
		return err
	}
	for {
		var a admission
		refusal := e.WithViews(ctx, func(*viewset.Set) error {
			_, err := e.admit(c, &a, nil)
			return err
		})
		if refusal == nil {
			return nil
		}
		err := e.clearWay(ctx, c, &a, refusal)
		if errors.Is(err, errs.NoSpace) {
			e.NotifyLowSpace()
		}
		if err != nil {
			return err
		}
	}
}

// Logger returns where the store logs.
func (e *Engine) Logger() *slog.Logger { return e.config.Logger }

// RunGroup runs a consumer group while its listener is told of changes. The context that run gets
// also ends, with the cause errs.Closed, when the store is about to close. In a cluster,
// the group runs whenever this node leads, so that it runs in one place.
func (e *Engine) RunGroup(ctx context.Context, l *watch.Listener, run func(context.Context) error) error {
	if err := e.Writable(ctx); err != nil {
		return err
	}
	if err := e.joinGroup(l); err != nil {
		return err
	}
	defer e.leaveGroup(l)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.draining, func() { cancel(errs.Closed) })()
	if e.config.Cluster == nil {
		return run(ctx)
	}
	for {
		term, err := e.config.Cluster.AwaitLead(ctx)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if err := runDuring(query.AllowStale(e.Pin(ctx)), term, run); ctx.Err() != nil || term.Err() == nil {
			return err
		}
	}
}

func runDuring(ctx, term context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	return run(ctx)
}

func (e *Engine) joinGroup(l *watch.Listener) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.draining.Err() != nil {
		return errs.Closed
	}
	for _, other := range e.listeners[l.Group] {
		if a, b := string(l.Scope), string(other.Scope); strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
			return fmt.Errorf("%w: group %q is being consumed already; give that one more workers instead", errs.Conflict, l.Group)
		}
	}
	if e.handlers == nil {
		e.handlers = newHandlerLock()
	}
	e.listeners[l.Group] = append(e.listeners[l.Group], l)
	e.hub.Listen(l)
	e.consuming.Add(1)
	return nil
}

func (e *Engine) leaveGroup(l *watch.Listener) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hub.Remove(l)
	e.listeners[l.Group] = slices.DeleteFunc(e.listeners[l.Group], func(other *watch.Listener) bool { return other == l })
	if len(e.listeners[l.Group]) == 0 {
		delete(e.listeners, l.Group)
	}
	e.consuming.Done()
}

func (e *Engine) drainGroups() {
	e.mu.Lock()
	e.beginDraining()
	e.mu.Unlock()
	e.consuming.Wait()
}
