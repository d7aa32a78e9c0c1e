package command

import (
	"time"

	"github.com/braidlog/braid/commitlog"
)

// An Order is a command's place among those that all replicas of a store apply in the same order.
type Order struct {
	// At is the leader's reading of the clock.
	At commitlog.Stamp
	// Held is how far the leader's time of expiry is behind that: see Clock.
	Held time.Duration
	// Trailer ends the command's batch. The cluster says in it how far the store has come, so a crash cannot part the two.
	Trailer commitlog.Record
	// Always stores the trailer even if the command changes nothing.
	Always bool
}

// Clock returns the leader's reading of the clock.
func (o *Order) Clock() Clock { return Clock{Now: o.At, Expiry: o.At.Add(-o.Held)} }
