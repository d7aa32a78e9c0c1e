package replica

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/timeline"
)

// An AppliedIndex is how much of the replicated log a store holds: an entry's index, and how many of that
// entry's commands. It only grows, and is zero in a store that has never been part of a cluster.
//
// It is kept as the next offset of commitlog.AppliedIndexQueue, which has stubs and no messages. So the consume queue
// remembers it, and the cleaner keeps the last stub and no other.
type AppliedIndex commitlog.Offset

const (
	commandBits = 12
	// EntryCommands is more than any entry has, and stands for all of them.
	EntryCommands = 1<<commandBits - 1
)

// epochsQueue has a record for each leader's term, whose offset is that term.
const epochsQueue = commitlog.InternalPrefix + "epochs\x00"

// indexWithin returns the applied index after so many of an entry's commands.
func indexWithin(index uint64, commands int) AppliedIndex {
	return AppliedIndex(index<<commandBits | uint64(commands))
}

// indexThrough returns the applied index after the whole of an entry.
func indexThrough(index uint64) AppliedIndex { return indexWithin(index, EntryCommands) }

// Split is the inverse of indexWithin.
func (p AppliedIndex) Split() (index uint64, commands int) {
	return uint64(p >> commandBits), int(p & EntryCommands)
}

// Index returns the last entry that the store holds the whole of.
func (p AppliedIndex) Index() uint64 { return uint64(max((p+1)>>commandBits-1, 0)) }

// Record returns the stub that stores an applied index.
func (p AppliedIndex) Record(at commitlog.Stamp) commitlog.Record {
	offset := commitlog.Offset(p)
	return commitlog.Record{Kind: commitlog.KindStub, Queue: commitlog.AppliedIndexQueue, Offset: offset, StoredAt: at}
}

// epochCommand returns the command with which a leader opens its term, and a timeline with it.
func epochCommand(term uint64, leader string, id timeline.ID) *command.Command {
	epoch := commitlog.Record{
		Kind: commitlog.KindEpoch, Queue: epochsQueue, Offset: commitlog.Offset(term), Body: []byte(leader),
	}
	return &command.Command{Records: []commitlog.Record{timeline.Timeline{ID: id}.Record(), epoch}}
}
