// Package timeindex is the view that finds where a queue reaches a time.
//
// It is sparse: a queue's messages are cut into spans of about index.interval.bytes, and the index
// keeps the latest time in each. Times come in any order, so the lowest offset at or after T is in
// the first span whose latest time is at least T. If the messages that gave a span that time have
// been deleted, the search resumes at the next such span, in logarithmic time again.
// docs/formats/timeindex.md draws the bytes.
//
// A span's latest time is never earlier than that of any message in it, so a search may start too early but never
// skips a match.
//
// The package serves Braid's engine and is not covered by the compatibility promise. Programs use package braid.
package timeindex

import (
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/queuetable"
)

// Name is the view's name, and its directory's.
const Name = "timeindex"

type (
	memory = queuetable.Values[tail]
	layers = view.Layers[*memory, *view.Table]
)

// Config is what the view has to know from others.
type Config struct {
	// Interval returns the index.interval.bytes of a queue's topic.
	Interval func(queue commitlog.QueueName) int64
	// Dead reports whether a queue's offsets first..last are all dead for good.
	Dead func(queue commitlog.QueueName, first, last commitlog.Offset) (bool, error)
}

// A View maps times to spans of each queue.
type View struct {
	stack  *view.Stack[*memory, *view.Table]
	hash   view.Hash
	config Config
	covers covers // for Add to work in
}

// New returns an empty view in a directory.
func New(directory *view.Directory, queues *queuetable.Table, c Config) *View {
	v := &View{hash: directory.Hash(), config: c}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return queuetable.NewValues(queues, encodeTail) },
		Apply: func(_ *memory, records []commitlog.Record) { queues.Place(records, v.Add) },
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			m := merger{w: w, config: c, cleaned: removed != nil}
			return view.MergeTables(w, v.hash, tables, m.join)
		},
		Dump: view.DumpByQueue(dumpRow),
	})
	return v
}

// A tail is a queue's spans in memory.
type tail struct {
	open     span
	closed   queuetable.Run // encoded
	interval uint32         // at which the open span closes; zero while none is open
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack.Lifecycle() }

// Add is Apply for records that the table of queues has just placed.
func (v *View) Add(records []commitlog.Record, places []queuetable.Place) {
	m := v.stack.Active()
	for i := range records {
		if r := &records[i]; r.Kind == commitlog.KindMessage {
			v.add(&m.Arena, m.Edit(&places[i]), r)
		}
	}
}

func (v *View) add(arena *queuetable.Arena, t *tail, r *commitlog.Record) {
	one := span{first: r.Offset, last: r.Offset, latest: r.Time, bytes: r.Size, sorted: true}
	if t.open.canTake(&one, int64(t.interval)) {
		t.open.take(&one, r.Time)
		return
	}
	if t.interval != 0 {
		v.covers.resume(arena.Bytes(t.closed))
		v.covers.appendSpan(arena.Extend(&t.closed, spanBytes)[:0], &t.open)
	}
	t.open = one
	t.interval = uint32(min(max(v.config.Interval(r.Queue), 1), math.MaxInt32))
}

func encodeTail(w *view.Writer, arena *queuetable.Arena, t *tail) error {
	if t.interval != 0 {
		w.Put(arena.Bytes(t.closed))
		putLast(w, &t.open)
	}
	return nil
}

// A Span is a stretch of one queue.
type Span struct {
	First, Last commitlog.Offset // both included
	Sorted      bool             // its times are known never to fall

	// Guess is about where the time that was asked for lies, if times rise evenly: 0 is the span's
	// start, and 1 its end.
	Guess float64
}

// Find returns a queue's first span that ends at or after an offset and has held a time at or
// after t. The caller reads the span's messages, and asks again if none is that late.
func (v *View) Find(
	queue commitlog.QueueName, t commitlog.Time, from commitlog.Offset,
) (s Span, found bool, err error) {
	err = v.stack.Read(func(l *layers) error {
		key := v.hash.Key(string(queue))
		for i := range slices.Backward(l.Files) {
			value, exists, err := key.In(l.Files[i : i+1])
			if exists {
				s, found, err = searchValue(value, t, from)
			}
			if found || err != nil {
				return err
			}
		}
		for _, m := range slices.Backward(l.Memory) {
			var r row
			var exists bool
			m.Read(queue, func(t *tail) {
				r = row{view.InMemory(m.Bytes(t.closed)), t.open}
				exists = t.interval != 0
			})
			if !exists {
				continue
			}
			if s, found, err = r.search(t, from); found || err != nil {
				return err
			}
		}
		return nil
	})
	return s, found, err
}
