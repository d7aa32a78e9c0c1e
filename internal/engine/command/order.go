package command

import (
	"github.com/braidlog/braid/commitlog"
)

// An Order is a command's place among those that all replicas of a store apply in the same order.
type Order struct {
	// Clock is the leader's reading of the clock.
	Clock Clock
	// Trailer ends the command's batch. The cluster says in it how far the store has come, so a crash cannot part the
	// two.
	Trailer commitlog.Record
	// Always stores the trailer even if the command changes nothing.
	Always bool
	// Format1 says that a leader of that format has ordered the command, so other nodes have written no horizon for it.
	Format1 bool
}
