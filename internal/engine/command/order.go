package command

import (
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
)

// An Order is a command's place among those that all replicas of a store apply in the same order.
type Order struct {
	// At is the leader's reading of the clock.
	At commitlog.Stamp
	// Held is how far the leader's time of expiry is behind that: see Clock.
	Held time.Duration
	// Applied is the store's applied index after the command. It is stored in the command's own batch.
	Applied AppliedIndex
	// Always stores the applied index even if the command changes nothing.
	Always bool
}

// Clock returns the leader's reading of the clock.
func (o *Order) Clock() Clock { return Clock{Now: o.At, Expiry: o.At.Add(-o.Held)} }

// An AppliedIndex is how much of the replicated log a store holds: an entry's index, and how many of that
// entry's commands. It only grows, and is zero in a store that has never been part of a cluster.
//
// It is kept as the next offset of AppliedIndexQueue, which has stubs and no messages. So the consume queue
// remembers it, and the cleaner keeps the last stub and no other.
type AppliedIndex commitlog.Offset

const (
	commandBits = 12
	// EntryCommands is more than any entry has, and stands for all of them.
	EntryCommands = 1<<commandBits - 1
)

// The queues that a cluster keeps for itself. The offset of a record in Epochs is a leader's term.
const (
	AppliedIndexQueue = commitlog.AppliedIndexQueue
	Epochs            = commitlog.InternalPrefix + "epochs\x00"
)

// Within returns the applied index after so many of an entry's commands.
func Within(index uint64, commands int) AppliedIndex {
	return AppliedIndex(index<<commandBits | uint64(commands))
}

// Through returns the applied index after the whole of an entry.
func Through(index uint64) AppliedIndex { return Within(index, EntryCommands) }

// Split is the inverse of Within.
func (p AppliedIndex) Split() (index uint64, commands int) {
	return uint64(p >> commandBits), int(p & EntryCommands)
}

// Index returns the last entry that the store holds the whole of.
func (p AppliedIndex) Index() uint64 { return uint64(max((p+1)>>commandBits-1, 0)) }

// Record returns the stub that stores an applied index.
func (p AppliedIndex) Record(at commitlog.Stamp) commitlog.Record {
	offset := commitlog.Offset(p)
	return commitlog.Record{Kind: commitlog.KindStub, Queue: AppliedIndexQueue, Offset: offset, StoredAt: at}
}

// Epoch returns the command with which a leader opens its term, and a timeline with it.
func Epoch(term uint64, leader string, id timeline.ID) *Command {
	epoch := commitlog.Record{
		Kind: commitlog.KindEpoch, Queue: Epochs, Offset: commitlog.Offset(term), Body: []byte(leader),
	}
	return &Command{Records: []commitlog.Record{timeline.Timeline{ID: id}.Record(), epoch}}
}
