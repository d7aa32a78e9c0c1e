// Package consumequeue is the view that finds a queue's messages in the log.
//
// Each message has an entry, of a size that is fixed within its extent. A queue's entries lie side by side in
// extents, one for each layer of the view that the queue was written in, so all queues share the same few files and a
// queue costs no descriptor or mapping. As files merge, a queue's extents join and so grow
// geometrically. Each file is also a directory of its queues that is searched in place: opening a
// store loads none of it. docs/formats/consumequeue.md draws the bytes.
//
// Within a queue, offsets and positions ascend together. An entry may outlive its message, so the caller checks the
// marks.
//
// The package serves Braid's engine and is not covered by the compatibility promise. Programs use package braid.
package consumequeue

import (
	"encoding/binary"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/queuetable"
)

// Name is the view's name, and its directory's.
const Name = "consumequeue"

// EntryBytes is about what a message takes in the view's files.
const EntryBytes = 7

var le = binary.LittleEndian

type (
	memory = queuetable.Values[tail]
	layers = view.Layers[*memory, *view.Table]
)

// A View maps each queue's offsets to locations in the log.
type View struct {
	stack   *view.Stack[*memory, *view.Table]
	hash    view.Hash
	retired view.Retired
}

// New returns an empty view in a directory.
func New(directory *view.Directory, queues *queuetable.Table, retired view.Retired) *View {
	hash := directory.Hash()
	v := &View{hash: hash, retired: retired}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return queuetable.NewValues(queues, encodeTail) },
		Apply: func(_ *memory, records []commitlog.Record) { queues.Place(records, v.Add) },
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			m := merger{w: w, removed: removed, retired: retired}
			return view.MergeTables(w, hash, tables, m.join)
		},
		Dump: view.DumpByQueue(dumpExtent),
	})
	return v
}

// A tagHash stands for a tag in an entry. Different tags may share one.
type tagHash uint16

func (v *View) hashTag(tag string) tagHash {
	if tag == "" {
		return 0
	}
	return tagHash(v.hash.OfString(tag) % (1 << tagBits))
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

// Add is Apply for records that the table of queues has just placed.
func (v *View) Add(records []commitlog.Record, places []queuetable.Place) {
	m := v.stack.Active()
	for i := range records {
		switch r := &records[i]; {
		case r.Kind.Queued():
			m.Edit(&places[i]).add(&m.Arena, r, v.hashTag(r.Tag))
		case r.Kind == commitlog.KindStub:
			t := m.Edit(&places[i])
			t.next = r.Offset
			t.stubbed = true
		}
	}
}

// extents goes through a queue's extents, newest first.
type extents struct {
	extent // the current one
	err    error

	layers *layers
	queue  commitlog.QueueName
	key    view.Key
	passed int // layers
}

// advance moves to the next extent. It returns false after the last, or on an error.
func (it *extents) advance() (found bool) {
	l := it.layers
	for ; !found && it.passed < len(l.Memory); it.passed++ {
		m := l.Memory[it.passed]
		m.Read(it.queue, func(t *tail) {
			it.extent = t.extent(&m.Arena)
			found = !t.empty()
		})
	}
	for ; !found && it.err == nil && it.passed < len(l.Memory)+len(l.Files); it.passed++ {
		var value view.Section
		value, found, it.err = it.key.In(l.Files[it.passed-len(l.Memory):])
		if found {
			it.err = it.open(value)
		}
	}
	return found && it.err == nil
}
