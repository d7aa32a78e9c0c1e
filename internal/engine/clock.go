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

// A savedClock is a writer's clock, whose state it keeps on disk so that a hold outlasts a restart.
type savedClock struct {
	*state
	maintenance *maintenanceLock
	background  *Background
	clock       *clock.Clock

	saving  sync.Mutex
	saved   clock.State // under saving
	wasHeld bool        // there was a hold at the last save; under saving
}

// start compares the time with when the store last ran. Without a saved state, as in a store of format 1 or
// one that has been restored, that is the time of the last record.
func (c *savedClock) start(end commitlog.Position) error {
	last, err := clock.Load(c.parts.Dir.FS, c.parts.Dir.Path)
	c.saved = last
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errs.Damaged) {
		last.Seen, err = c.parts.Log.LastStoredAt(end)
	}
	if err != nil {
		return err
	}
	c.clock = clock.Start(clock.Config{
		Now: c.config.Now, Uptime: c.config.Uptime, Logger: c.config.Logger,
		Changed: func() { c.background.clockSaver.RunWithin(0) },
	}, last)
	return nil
}

// Read reads the clock.
func (c *savedClock) Read() command.Clock { return c.clock.Read() }

// trust ends a hold, if there is one.
func (c *savedClock) trust() {
	if c.clock.Release() {
		c.background.noteHoldEnded()
	}
}

// save saves the clock's state if that has changed. It schedules itself again while a hold lasts, and then runs the
// steps that were held.
func (c *savedClock) save() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	current := c.clock.State()
	held := current.HoldLeft > 0
	if held {
		c.background.clockSaver.RunWithin(min(current.HoldLeft, holdSaveInterval))
	} else if c.wasHeld {
		c.background.noteHoldEnded()
	}
	c.wasHeld = held
	if current == c.saved {
		return nil
	}
	err := c.maintenance.shared(func() error { return clock.Save(c.parts.Dir.FS, c.parts.Dir.Path, current) })
	if isFullDisk(err) {
		return nil // The older state holds for longer, and the next call tries again.
	}
	if err != nil {
		return err
	}
	c.saved = current
	return nil
}
