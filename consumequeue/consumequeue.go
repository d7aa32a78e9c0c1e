// Package consumequeue is the view that finds a queue's messages in the log.
//
// Each message has a fixed-size entry. A queue's entries lie side by side in extents, one for each
// layer of the view that the queue was written in, so all queues share the same few files and a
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
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "consumequeue"

// EntryBytes is what a message takes in the view.
const EntryBytes = entryBytes

var le = binary.LittleEndian

type (
	memory = view.Keyed[tail]
	layers = view.Layers[*memory, *view.Table]
)

// A View maps each queue's offsets to locations in the log.
type View struct {
	stack   *view.Stack[*memory, *view.Table]
	hash    view.Hash
	retired view.Retired

	// retiredAt is the position of the last retirement that has been applied, or zero. Only Apply and
	// Assign use it.
	retiredAt commitlog.Position

	mu     sync.Mutex
	loaded map[commitlog.QueueName]commitlog.Offset // since the last Freeze
}

// New returns an empty view in a directory.
func New(directory *view.Directory, retired view.Retired) *View {
	hash := directory.Hash()
	v := &View{hash: hash, retired: retired}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New: func() *memory {
			v.forget()
			return view.NewKeyed(hash, encodeTail)
		},
		Apply: v.apply,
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
func (v *View) Lifecycle() view.View { return v.stack }

func (v *View) apply(m *memory, records []commitlog.Record) {
	m.Begin()
	for i := range records {
		switch r := &records[i]; {
		case r.Kind.Queued():
			m.Value(string(r.Queue)).add(r.Offset, r.Location, v.hashTag(r.Tag), r.KeyIsDedupeKey)
		case r.Kind == commitlog.KindStub:
			m.Value(string(r.Queue)).next = r.Offset
		case r.Kind == commitlog.KindRetire:
			v.retiredAt = r.Position
			v.forget()
		}
	}
	m.Done()
}

// Load makes a queue's next offset resident, for Assign.
func (v *View) Load(queue commitlog.QueueName) error {
	v.mu.Lock()
	loaded := v.loaded
	v.mu.Unlock()
	next, err := v.Next(queue, Unbounded)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	loaded[queue] = max(loaded[queue], next)
	return nil
}

// forget drops what Load has found, and what those under way will find.
func (v *View) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.loaded = map[commitlog.QueueName]commitlog.Offset{}
}

// Assign returns the offset that a queue's next message gets, or fails with view.ErrNotResident. It must not run
// beside Apply.
func (v *View) Assign(queue commitlog.QueueName) (commitlog.Offset, error) {
	// A replay may have met a retired queue's first messages and not its stub, so a tail shows the next
	// offset only if its last entry has come since the last retirement.
	if t := v.stack.Active().Peek(string(queue)); t != nil && (v.retiredAt == 0 || t.endsAfter(v.retiredAt)) {
		cpu.Prefetch(t.entries[len(t.entries):min(len(t.entries)+entryBytes, cap(t.entries))]) // for Apply
		return t.next, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	next, found := v.loaded[queue]
	if !found {
		return 0, view.ErrNotResident
	}
	if t := v.stack.Active().Peek(string(queue)); t != nil {
		next = max(next, t.next)
	}
	return next, nil
}

// eachExtent visits a queue's extents, newest first, until visit returns false.
func (v *View) eachExtent(l *layers, queue commitlog.QueueName, visit func(extent) (more bool, err error)) error {
	for _, m := range l.Memory {
		if t, found := m.Get(string(queue)); found {
			if more, err := visit(t.extent()); !more || err != nil {
				return err
			}
		}
	}
	hash := v.hash.OfString(string(queue))
	for i := 1; i < len(l.Files); i++ {
		l.Files[i].Touch(hash)
	}
	for _, table := range l.Files {
		value, found, err := table.Get(string(queue), hash)
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		e, err := openExtent(value)
		if err != nil {
			return err
		}
		if more, err := visit(e); !more || err != nil {
			return err
		}
	}
	return nil
}
