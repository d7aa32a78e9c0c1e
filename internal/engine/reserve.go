package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/braidlog/braid/internal/base/errs"
)

// reserve is the state of the space that is held back for cleaning a full disk. While it is spent,
// appends that need more space wait, or they would take it.
type reserve struct {
	spenders   int           // under mu
	restored   chan struct{} // closed when the last spender is done; under mu
	reserveLow atomic.Bool
}

// awaitReserve waits while the reserve is spent.
func (e *Engine) awaitReserve(ctx context.Context) error {
	e.mu.Lock()
	restored := e.restored
	e.mu.Unlock()
	if restored == nil {
		return nil
	}
	return waitFor(ctx, e, restored)
}

func (c cleaning) WithReserve(step func(tight bool) error) error {
	err := step(false)
	if !errors.Is(err, errs.NoSpace) || errors.Is(err, errs.WriteFailed) {
		return err
	}
	c.spend(+1)
	defer c.spend(-1)
	if err := c.maintain(c.parts.Dir.SpendReserve); err != nil {
		return err
	}
	err = step(true)
	// The next checkpoint makes up what does not fit now, and reports a failure, which is not the step's.
	c.reserveLow.Store(true)
	_ = c.maintain(c.fillReserve)
	return err
}

func (e *Engine) fillReserve() error { return e.parts.Dir.FillReserve(e.config.ReserveBytes) }

func (e *Engine) spend(change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spenders += change
	e.writer().SetLowSpace(e.spenders > 0)
	switch {
	case e.spenders == 0:
		close(e.restored)
		e.restored = nil
	case e.restored == nil:
		e.restored = make(chan struct{})
	}
}
