package command

import "github.com/braidlog/braid/commitlog"

// A Clock is the reading of the clock under which a command is decided.
type Clock struct {
	// Now is the stored time of the command's records.
	Now commitlog.Stamp
	// Expiry equals Now, except during the hold that follows a leap of the clock. Then it stays at the last
	// reading before the leap.
	Expiry commitlog.Stamp
	// LeaptTo is the first reading after the leap that began the hold. It is zero if there is no hold.
	LeaptTo commitlog.Stamp
}

// ClockAt returns the reading of a clock that has not leapt.
func ClockAt(now commitlog.Stamp) Clock { return Clock{Now: now, Expiry: now} }

// Held reports whether expiry is on hold.
func (c Clock) Held() bool { return c.Expiry < c.Now }

// ExpiryFor returns the time with which to compare the deadline of a record that was stored at the given time.
// A hold protects only what was stored before the leap. The leap has added nothing to the age of a later record.
func (c Clock) ExpiryFor(storedAt commitlog.Stamp) commitlog.Stamp {
	if c.LeaptTo != 0 && storedAt >= c.LeaptTo {
		return c.Now
	}
	return c.Expiry
}
