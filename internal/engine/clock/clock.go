// Package clock keeps a wrong clock from destroying data.
//
// Time destroys things: it expires messages, tombstones and dedupe keys, and aborts transactions. A machine
// that runs for some seconds with its clock years ahead would lose them all. So after the clock has leapt
// forward, the time of expiry stays where it was for a while, in which someone can put the clock right.
//
// A clock belongs to a machine, so what is known of it lies in a file beside the log and not in the log.
package clock

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
)

const (
	// runningLeap is how far the clock has to gain on the monotonic one for a leap.
	runningLeap = time.Hour
	// closedLeap is how far it has to move while the store is closed, when there is nothing to compare it with.
	closedLeap = 30 * 24 * time.Hour
	// HoldTime is how long the store has to run after a leap before anything expires again.
	HoldTime = 10 * time.Minute
)

// Config is what a Clock takes from outside.
type Config struct {
	Now    func() time.Time
	Uptime func() time.Duration // monotonic, from any start
	Logger *slog.Logger
	// Changed is called when State has something new to save. It must not block.
	Changed func()
}

// A State is what a Clock has to remember across restarts.
type State struct {
	// Seen is a recent reading, or zero if there has been none.
	Seen commitlog.Stamp
	// HoldLeft is the running time that is left of a hold, or zero if there is none.
	HoldLeft time.Duration
	// Trusted is the time of expiry during the hold.
	Trusted commitlog.Stamp
	// LeaptTo is the first reading after the leap that began the hold. The hold protects no later record.
	LeaptTo commitlog.Stamp
}

// MayHold reports whether a store with this saved state and a last record of some time may be holding expiry. A record
// that is much later than Seen shows a leap whose hold has not been saved yet.
func (s State) MayHold(lastStoredAt commitlog.Stamp) bool {
	return s.HoldLeft > 0 || lastStoredAt >= s.Seen.Add(closedLeap)
}

// A Clock reads the time and notices when it leaps. It is safe for concurrent use.
type Clock struct {
	config Config

	// While there is no hold, no reading within runningLeap after compared can be a leap. So most readings
	// take neither the lock nor a second look at the time. Both are written under mu.
	compared atomic.Int64
	holding  atomic.Bool

	mu     sync.Mutex
	uptime time.Duration // at the reading in compared
	state  State
}

// Start returns the clock of a store that has just opened, given its state when it last ran.
func Start(c Config, last State) *Clock {
	now := commitlog.StampOf(c.Now())
	k := &Clock{config: c, uptime: c.Uptime(), state: last}
	if last.Seen != 0 && now >= last.Seen.Add(closedLeap) {
		k.hold(last.Seen, now)
	} else if last.HoldLeft > 0 {
		c.Logger.Warn("the clock leapt forward earlier, so nothing expires until the store has run for a while or is compacted",
			"from", last.Trusted.Time().Std(), "hold", last.HoldLeft)
	}
	k.see(now)
	k.compared.Store(int64(now))
	k.holding.Store(k.state.HoldLeft > 0)
	return k
}

// Read reads the clock.
func (k *Clock) Read() command.Clock {
	compared := commitlog.Stamp(k.compared.Load())
	holding := k.holding.Load()
	now := commitlog.StampOf(k.config.Now())
	if !holding && now >= compared && now < compared.Add(runningLeap) {
		return command.ClockAt(now)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.compare()
}

// compare reads both clocks, and begins, counts down or ends a hold. The caller holds mu.
func (k *Clock) compare() command.Clock {
	now, uptime := commitlog.StampOf(k.config.Now()), k.config.Uptime()
	ran := uptime - k.uptime
	expected := commitlog.Stamp(k.compared.Load()).Add(ran)
	if k.state.HoldLeft > 0 && ran >= k.state.HoldLeft {
		k.release()
	}
	k.state.HoldLeft = max(k.state.HoldLeft-ran, 0)
	if now >= expected.Add(runningLeap) {
		k.hold(expected, now)
	}
	k.see(now)
	k.uptime = uptime
	// In this order, a Read that finds the new reading finds the hold too.
	k.holding.Store(k.state.HoldLeft > 0)
	k.compared.Store(int64(now))
	if k.state.HoldLeft == 0 {
		return command.ClockAt(now)
	}
	return command.Clock{Now: now, Expiry: min(now, k.state.Trusted), LeaptTo: k.state.LeaptTo}
}

// see remembers a reading, unless the last one is about as good.
func (k *Clock) see(now commitlog.Stamp) {
	if now >= k.state.Seen.Add(runningLeap) || k.state.Seen >= now.Add(runningLeap) {
		k.state.Seen = now
		k.config.Changed()
	}
}

// hold begins a hold, or starts the one that is under way again.
func (k *Clock) hold(trusted, now commitlog.Stamp) {
	k.config.Logger.Warn("the clock has leapt forward, so nothing expires until the store has run for a while or is compacted",
		"from", trusted.Time().Std(), "to", now.Time().Std(), "hold", HoldTime)
	if k.state.HoldLeft == 0 || trusted < k.state.Trusted {
		k.state.Trusted = trusted
	}
	if k.state.HoldLeft == 0 {
		k.state.LeaptTo = now
	}
	k.state.HoldLeft = HoldTime
	k.config.Changed()
}

func (k *Clock) release() {
	k.state.HoldLeft = 0
	k.state.Trusted = 0
	k.state.LeaptTo = 0
	k.holding.Store(false)
	k.config.Changed()
}

// Release ends the hold for a caller who knows that the clock is right, and reports whether there was one.
func (k *Clock) Release() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.compare() // so that a leap that nobody has met yet is covered too
	if k.state.HoldLeft == 0 {
		return false
	}
	k.release()
	return true
}

// State returns what to remember now.
func (k *Clock) State() State {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.compare()
	return k.state
}
