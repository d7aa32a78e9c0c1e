package engine

import (
	"context"
	"sync/atomic"

	"github.com/braidlog/braid/internal/engine/query"
)

// A pin ties a call of many queries and writes to the history of the log in which its first query ran. An offset
// that the call has learnt there may stand for another message in the next history. A nil pin does nothing.
type pin struct {
	history atomic.Pointer[context.Context]
}

type pinKey struct{}

// Pin returns the context for such a call. Its queries, waits and writes fail once its node's log has been set aside.
func (e *Engine) Pin(ctx context.Context) context.Context { return e.pin(ctx) }

// Once returns a pinned context in which only the first query asks the cluster how far the log is committed.
func (e *Engine) Once(ctx context.Context) context.Context {
	if !e.isReplica() {
		return ctx
	}
	return query.BarrierOnce(e.pin(ctx))
}

func (s *state) pin(ctx context.Context) context.Context {
	if !s.isReplica() || pinOf(ctx) != nil {
		return ctx
	}
	return context.WithValue(ctx, pinKey{}, new(pin))
}

func pinOf(ctx context.Context) *pin {
	p, _ := ctx.Value(pinKey{}).(*pin)
	return p
}

// bind ties the pin to a history unless it has one, and fails if its own has ended.
func (p *pin) bind(history context.Context) error {
	if p != nil && p.history.Load() == nil {
		p.history.CompareAndSwap(nil, new(history))
	}
	return context.Cause(p.context())
}

// context returns the pin's history, or a context that never ends.
func (p *pin) context() context.Context {
	if p == nil || p.history.Load() == nil {
		return context.Background()
	}
	return *p.history.Load()
}
