package command

import "github.com/braidlog/braid/commitlog"

// A Clock is the reading of the clock under which a command is decided.
type Clock struct {
	// Now is the stored time of the command's records.
	Now commitlog.Stamp
	// Expiry is the time by which things have expired. It is Now, except for a while after the clock has
	// leapt, when it stays at the last reading before the leap.
	Expiry commitlog.Stamp
}

// ClockAt returns the reading of a clock that has not leapt.
func ClockAt(now commitlog.Stamp) Clock { return Clock{Now: now, Expiry: now} }

// Held reports whether expiry is on hold.
func (c Clock) Held() bool { return c.Expiry < c.Now }
