// Package compaction is the view that knows which offsets of a queue are dead, and the pass that
// works out which a compaction should kill.
//
// A message dies when a mark in the log says so, whether for compaction, retention or a deletion. Marks list offsets,
// and applying one compares no keys, so a rebuild cannot bring an old value back. A dead offset stays dead. The view
// also keeps a reference to each mark, so that the cleaner can find it and remove it once the messages that it lists
// have left the log. docs/formats/compaction.md describes the bytes.
//
// The package serves Braid's engine, and is not covered by the compatibility promise. Programs use package braid.
package compaction

import (
	"slices"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "compaction"

// StoreQueue is the name under which marks about the whole store are kept.
const StoreQueue commitlog.QueueName = "\x00"

type (
	memory = view.Keyed[tail]
	layers = view.Layers[*memory, *view.Table]
)

// A View holds what marks have said of each queue.
type View struct {
	stack    *view.Stack[*memory, *view.Table]
	hash     view.Hash
	retired  view.Retired
	entries  func(commitlog.QueueName, Range) (int64, error)
	lastMark atomic.Int64
	// lastMarks has the position of the last mark for each slot of queues. It starts at zero when the view is opened.
	lastMarks [view.RecentSlots]atomic.Int64

	hasDeadKeys atomic.Bool
	censusDue   bool // owned by whoever applies records
}

// New returns an empty view in a directory. entries counts a queue's entries in a range, dead or alive.
func New(
	directory *view.Directory, retired view.Retired, entries func(commitlog.QueueName, Range) (int64, error),
) *View {
	hash := directory.Hash()
	v := &View{hash: hash, retired: retired, entries: entries}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:       func() *memory { return view.NewKeyed(hash, v.encodeTail) },
		Apply:     view.OneByOne(v.apply),
		Open:      view.OpenTable,
		Recovered: v.recovered,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			return view.MergeTables(w, hash, tables, func(key []byte, values []view.Section) error {
				return v.mergeRows(w, commitlog.QueueName(key), values, removed)
			})
		},
		Dump: view.DumpByQueue(dumpRow),
	})
	return v
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

func (v *View) recovered(files []*view.Table) error {
	if len(files) > 0 {
		v.lastMark.Store(int64(commitlog.Origin))
	}
	return v.findDeadKeys(files)
}

func isMark(k commitlog.Kind) bool {
	return k >= commitlog.KindStub && k <= commitlog.KindErased || k.Retires() || k == commitlog.KindDeadKey
}

func (v *View) apply(m *memory, r *commitlog.Record) {
	if !isMark(r.Kind) || r.Queue == commitlog.AppliedIndexQueue { // Those stubs are too many to keep references to.
		return
	}
	v.lastMark.Store(int64(r.Position)) // first, so that a query that sees the effect sees this
	v.lastMarks[view.RecentSlot(string(r.Queue))].Store(int64(r.Position))
	if r.Kind == commitlog.KindDeadKey {
		v.applyDeadKey(m, r)
		return
	}
	t := m.Edit(string(r.Queue))
	t.add(r)
	v.censusDue = v.censusDue || t.ranges() > maxUncountedRanges && !r.Queue.Internal()
	m.Done()
}

// TakeCensusDue reports whether a mark since its last call has left a queue with so many ranges in memory that they
// slow its counts. A checkpoint ends that. It must not run beside Apply.
func (v *View) TakeCensusDue() bool {
	due := v.censusDue
	v.censusDue = false
	return due
}

// LastMark returns the position of the last mark that has been applied, or a lower one if that was
// before the last checkpoint. It is zero if there has been no mark, and so nothing is dead.
func (v *View) LastMark() commitlog.Position { return commitlog.Position(v.lastMark.Load()) }

// LastMarkOf returns a position at or past that of the last mark that has been applied to a queue since the
// view was opened, or to any if the name is empty.
func (v *View) LastMarkOf(queue commitlog.QueueName) commitlog.Position {
	if last := v.LastMark(); queue == "" || last == 0 {
		return last
	}
	return commitlog.Position(v.lastMarks[view.RecentSlot(string(queue))].Load())
}

// With calls fn with an iterator over a queue's dead offsets, which is valid only during the call.
func (v *View) With(queue commitlog.QueueName, fn func(*Iterator) error) error {
	return v.stack.Read(func(l *layers) error {
		var it Iterator
		for _, m := range l.Memory {
			if t, found := m.Get(string(queue)); found {
				it.include(t.state, view.InMemory(t.refs))
				for _, ranges := range t.lists {
					it.lists = append(it.lists, list{ranges: view.InMemory(ranges)})
				}
			}
		}
		if err := v.includeFiles(&it, l, queue); err != nil {
			return err
		}
		retired, err := v.retired.Next(queue)
		if err != nil {
			return err
		}
		it.raise(droppedAt(retired))
		return fn(&it)
	})
}

// includeFiles adds to an iterator the queue's row from each of the view's files.
func (v *View) includeFiles(it *Iterator, l *layers, queue commitlog.QueueName) error {
	key := v.hash.Key(string(queue))
	for i := range l.Files {
		value, found, err := key.In(l.Files[i:])
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		if err := it.includeRow(value); err != nil {
			return err
		}
	}
	return nil
}

// State returns what marks have said of a queue as a whole.
func (v *View) State(queue commitlog.QueueName) (s State, err error) {
	if v.LastMark() == 0 {
		return s, nil
	}
	err = v.With(queue, func(it *Iterator) error {
		s = it.State
		return nil
	})
	return s, err
}

// Refs returns a queue's marks that the log still has, oldest first.
func (v *View) Refs(queue commitlog.QueueName, removed *commitlog.RemovedSet) (refs []MarkRef, err error) {
	err = v.With(queue, func(it *Iterator) (err error) {
		refs, err = it.allRefs()
		refs = slices.DeleteFunc(refs, func(n MarkRef) bool { return !removed.Kept(n.Position) })
		return err
	})
	return refs, err
}

// EachRefFrom visits a queue's marks from a position on, oldest first, until visit returns false. The log may have
// lost some.
func (v *View) EachRefFrom(queue commitlog.QueueName, from commitlog.Position, visit func(MarkRef) (more bool)) error {
	return v.With(queue, func(it *Iterator) error { return it.eachRefFrom(from, visit) })
}

// EachRefBackward visits a queue's marks, newest first, until visit returns false. The log may have lost some.
func (v *View) EachRefBackward(queue commitlog.QueueName, visit func(MarkRef) (more bool)) error {
	return v.With(queue, func(it *Iterator) error { return it.eachRefBackward(visit) })
}

// DeadForGood reports whether the offsets first..last are all dead by marks that no power cut can
// take back. Only those have reached the view's files.
func (v *View) DeadForGood(queue commitlog.QueueName, first, last commitlog.Offset) (dead bool, err error) {
	err = v.stack.Read(func(l *layers) error {
		var it Iterator
		if err := v.includeFiles(&it, l, queue); err != nil {
			return err
		}
		retired, err := v.retired.NextForGood(queue)
		if err != nil {
			return err
		}
		it.raise(droppedAt(retired))
		live, err := it.NextLive(first)
		dead = live > last
		return err
	})
	return dead, err
}

// Queues returns in order the names of up to limit queues that have marks, starting at from. It also returns the name
// at which to go on, or "" at the end.
func (v *View) Queues(
	from commitlog.QueueName, limit int,
) (names []commitlog.QueueName, next commitlog.QueueName, err error) {
	if isDeadKeyRow(from) {
		from = pastDeadKeys
	}
	err = v.stack.Read(func(l *layers) (err error) {
		names, next, err = view.FirstKeys(l, "", from, limit)
		return err
	})
	return slices.DeleteFunc(names, isDeadKeyRow), next, err
}
