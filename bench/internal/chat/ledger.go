package chat

import (
	"sync"
	"sync/atomic"
)

// ledgerStripes is so many that two calls rarely meet in one, unless they are about the same conversation.
const ledgerStripes = 4096

// A ledger is what a store has to hold.
//
// A call locks its conversation's stripe until it has been checked, exclusively if it writes. So it knows the one right
// answer. Only the inbox and the follower take no lock, and they allow for the writes that are under way.
type ledger struct {
	rooms   []room
	stripes [ledgerStripes]stripe
	// appended and deleted count the messages since the history.
	appended, deleted atomic.Int64
}

// A room is the state of one conversation.
type room struct {
	next, deleted atomic.Int32
	// Each member's cursor, plus one so that zero is none: before the call that sets it, and after.
	cursorOffered, cursorStored [members]atomic.Int32

	// One message of the history that is later than all before it, and so the answer to a seek of its time.
	sample     int32
	sampleTime int64
}

type stripe struct {
	sync.RWMutex
	changes map[messageID]change
}

type messageID struct {
	rank   rank
	offset Offset
}

// A change is what has happened to a message. Each is changed once at most.
type change struct {
	deleted     bool
	first, last Offset // of its versions
}

func (l *ledger) stripeOf(r rank) *stripe { return &l.stripes[r%ledgerStripes] }

// changeOf returns what has happened to a message, and whether anything has. The caller holds the stripe.
func (l *ledger) changeOf(r rank, offset Offset) (change, bool) {
	if c, found := l.stripeOf(r).changes[messageID{r, offset}]; found {
		return c, true
	}
	return change{first: offset, last: offset}, false
}

// setChange records a change of all of a message's versions. The caller holds the stripe exclusively.
func (l *ledger) setChange(r rank, c change) {
	s := l.stripeOf(r)
	if s.changes == nil {
		s.changes = map[messageID]change{}
	}
	s.changes[messageID{r, c.first}] = c
	s.changes[messageID{r, c.last}] = c
}

func (l *ledger) next(r rank) Offset { return Offset(l.rooms[r].next.Load()) }
