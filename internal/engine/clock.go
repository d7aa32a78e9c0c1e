package engine

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/engine/command"
)

// holdSaveInterval is how much of a hold's running time a crash can cost.
const holdSaveInterval = time.Minute

// savedClock is a writer's clock, and what the disk has of its state.
type savedClock struct {
	*clock.Clock

	saving sync.Mutex
	saved  clock.State // under saving
	held   bool        // there was a hold at the last look; under saving
}

// Now reads the store's clock.
func (e *Engine) Now() commitlog.Stamp { return commitlog.StampOf(e.config.Now()) }

// Clock reads a writer's clock for a step by which time destroys something.
func (e *Engine) Clock() command.Clock { return e.clock.Read() }

// TrustClock ends the hold that follows a leap of the clock, if there is one.
func (e *Engine) TrustClock() {
	if e.clock.Release() {
		e.wakeHeldSteps()
	}
}

func (e *Engine) wakeHeldSteps() {
	e.sweeper.RunWithin(0)
	e.timekeeper.RunWithin(0)
}

// startClock compares the time with when the store last ran. Without a saved state, as in a store of format 1 or
// one that has been restored, the last record tells.
func (e *Engine) startClock(end commitlog.Position) error {
	last, err := clock.Load(e.parts.Dir.FS, e.parts.Dir.Path)
	e.clock.saved = last
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errs.Damaged) {
		last.Seen, err = e.Log.LastStoredAt(end)
	}
	if err != nil {
		return err
	}
	e.clock.Clock = clock.Start(clock.Config{
		Now: e.config.Now, Uptime: e.config.Uptime, Logger: e.config.Logger,
		Changed: func() { e.clockSaver.RunWithin(0) },
	}, last)
	return nil
}

// SaveClock saves the clock's state if that has changed. It comes back while a hold lasts, and then wakes the
// steps that were held.
func (e *Engine) SaveClock() error {
	e.clock.saving.Lock()
	defer e.clock.saving.Unlock()
	state := e.clock.State()
	if state.HoldLeft > 0 {
		e.clockSaver.RunWithin(min(state.HoldLeft, holdSaveInterval))
	}
	if state.HoldLeft == 0 && e.clock.held {
		e.wakeHeldSteps()
	}
	e.clock.held = state.HoldLeft > 0
	if state == e.clock.saved {
		return nil
	}
	err := e.maintain(func() error { return clock.Save(e.parts.Dir.FS, e.parts.Dir.Path, state) })
	if errors.Is(err, errs.NoSpace) && !errors.Is(err, errs.WriteFailed) {
		return nil // the older state holds for longer, and the next call tries again
	}
	if err == nil {
		e.clock.saved = state
	}
	return err
}
