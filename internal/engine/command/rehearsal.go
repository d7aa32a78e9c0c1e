package command

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Rehearsal is a decision that has been made outside the append lock, and whose outcome counts for nothing. It has
// brought into memory all that the real decision reads, so that one does not wait for the disk. It also keeps the
// answers that common commands need, which the real decision takes unless a later batch may have changed them.
type Rehearsal struct {
	batch Batch
	views *viewset.Set
	asOf  commitlog.Position // the answers take in every batch that starts before this

	unused  map[dedupe.Key]bool // the keys of messages of which the store has no trace
	cursors map[cursors.ID]cursorState
	starts  map[commitlog.QueueName]commitlog.Offset
}

var rehearsals = sync.Pool{New: func() any { return new(Rehearsal) }}

// Rehearse rehearses a command. It may run beside anything. The caller releases the result.
func Rehearse(s Store, c *Command, clock Clock) *Rehearsal {
	r := rehearsals.Get().(*Rehearsal)
	r.views = s.Views
	r.asOf = s.Applied
	r.batch.rehearses = true
	_ = r.batch.Decide(s, c, clock, r) // The real decision meets whatever error still holds.
	r.batch.Reset()
	return r
}

// LoadQueues is all the rehearsal that a Plain command needs.
func (c *Command) LoadQueues(views *viewset.Set) error {
	for i := range c.Records {
		if err := views.LoadQueue(c.Records[i].Queue); err != nil {
			return err
		}
	}
	return nil
}

// NotLoaded is the error of a decision that would have to read a queue's next offset from the disk. The caller loads
// the queue outside the append lock, and tries again.
type NotLoaded struct{ Queue commitlog.QueueName }

func (e *NotLoaded) Error() string { return describe(e.Queue) + " is not loaded" }

// Release gives up a rehearsal, which may be nil.
func (r *Rehearsal) Release() {
	if r == nil || len(r.unused)+len(r.cursors)+len(r.starts) > keptRecords {
		return
	}
	r.views = nil
	clear(r.unused)
	clear(r.cursors)
	clear(r.starts)
	rehearsals.Put(r)
}

// changeSlots is so many that the commands under way seldom share one.
const changeSlots = 1 << 12

// Changes tells a real decision which answers of its rehearsal still hold. The zero value is for a store that has
// no receipts.
type Changes struct {
	// slots has, by a hash of a dedupe key or of a cursor, where the last batch that has changed it was to start. The
	// append lock guards it.
	slots [changeSlots]commitlog.Position
	// HasReceipts is set before the store gets its first record of receipts. Until then, there are none to look for.
	HasReceipts atomic.Bool
}

var cursorSeed = maphash.MakeSeed()

func (c *Changes) ofKey(key dedupe.Key) *commitlog.Position {
	return &c.slots[binary.LittleEndian.Uint32(key[:])%changeSlots]
}

func (c *Changes) ofCursor(id cursors.ID) *commitlog.Position {
	return &c.slots[maphash.Comparable(cursorSeed, id)%changeSlots]
}

// noteChange records that the batch changes a key or a cursor, given its slot.
func (b *Batch) noteChange(slot *commitlog.Position) {
	if !b.rehearses {
		*slot = b.Applied
	}
}

// rehearsed reports whether this is a real decision that has a rehearsal on the same views.
func (b *Batch) rehearsed() bool {
	return !b.rehearses && b.rehearsal != nil && b.rehearsal.views == b.Views
}

// knownUnused reports whether the rehearsal has found no trace of a message's dedupe key, and there is still none.
func (b *Batch) knownUnused(key dedupe.Key) bool {
	return b.rehearsed() && *b.Changes.ofKey(key) < b.rehearsal.asOf && b.rehearsal.unused[key]
}

// storedCursor returns a cursor's state before the batch.
func (b *Batch) storedCursor(id cursors.ID) (cursorState, error) {
	if b.rehearsed() && max(*b.Changes.ofCursor(id), b.Views.Marks.LastMarkOf(cursors.Queue)) < b.rehearsal.asOf {
		if state, known := b.rehearsal.cursors[id]; known {
			return state, nil
		}
	}
	row, err := b.Views.Cursor(id)
	state := cursorState{row.State(), row.Joined}
	if err == nil && b.rehearses {
		put(&b.rehearsal.cursors, id, state)
	}
	return state, err
}

// startOf returns the offset below which a queue has been trimmed.
func (b *Batch) startOf(queue commitlog.QueueName) (commitlog.Offset, error) {
	if b.rehearsed() && b.Views.Marks.LastMarkOf(queue) < b.rehearsal.asOf {
		if start, known := b.rehearsal.starts[queue]; known {
			return start, nil
		}
	}
	state, err := b.Views.Marks.State(queue)
	if err == nil && b.rehearses {
		put(&b.rehearsal.starts, queue, state.Start)
	}
	return state.Start, err
}
