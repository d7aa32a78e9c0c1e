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
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Name is the view's name, and its directory's.
const Name = "timeindex"

type (
	memory = view.Keyed[tail]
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
}

// New returns an empty view in a directory.
func New(directory *view.Directory, c Config) *View {
	v := &View{hash: directory.Hash(), config: c}
	v.stack = view.NewStack(directory, view.Format[*memory, *view.Table]{
		New:   func() *memory { return view.NewKeyed(v.hash, encodeTail) },
		Apply: v.apply,
		Open:  view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, removed *commitlog.RemovedSet) error {
			m := merger{w: w, config: c, cleaned: removed != nil}
			return view.MergeTables(w, v.hash, tables, m.join)
		},
		Dump: view.DumpByQueue(dumpSpans),
	})
	return v
}

// A tail is a queue's spans in memory.
type tail struct {
	closed   []byte // encoded
	covers   covers
	open     Span
	interval int64 // at which the open span closes; zero while none is open
}

// Lifecycle returns the view's life cycle.
func (v *View) Lifecycle() view.View { return v.stack }

// Expect starts to bring in what applying a queue's next message will need, and runs a step meanwhile.
// Among many queues that takes two waits for memory. It must not run beside Apply.
func (v *View) Expect(queue commitlog.QueueName, meanwhile func()) {
	m := v.stack.Active()
	if !m.Crowded() {
		meanwhile()
		return
	}
	hash := m.TouchSlot(string(queue))
	meanwhile()
	m.TouchRow(hash)
}

func (v *View) apply(m *memory, records []commitlog.Record) {
	m.Begin()
	for i := range records {
		if r := &records[i]; r.Kind == commitlog.KindMessage {
			v.add(m.Value(string(r.Queue)), r)
		}
	}
	m.Done()
}

func (v *View) add(t *tail, r *commitlog.Record) {
	one := Span{First: r.Offset, Last: r.Offset, Sorted: true, latest: r.Time, bytes: int64(r.Size)}
	if t.interval != 0 && t.open.canTake(one, t.interval) {
		t.open.take(one, r.Time)
	} else {
		if t.interval != 0 {
			t.closed = t.covers.appendSpan(t.closed, t.open)
		}
		t.open = one
		t.interval = max(v.config.Interval(r.Queue), 1)
	}
}

func encodeTail(w *view.Writer, t *tail) {
	w.Put(t.closed)
	w.Put(t.covers.appendLast(make([]byte, 0, spanBytes), t.open))
}

// Find returns a queue's first span that ends at or after an offset and has held a time at or
// after t. The caller reads the span's messages, and asks again if none is that late.
func (v *View) Find(
	queue commitlog.QueueName, t commitlog.Time, from commitlog.Offset,
) (s Span, found bool, err error) {
	err = v.stack.Read(func(l *layers) error {
		hash := v.hash.OfString(string(queue))
		for _, table := range slices.Backward(l.Files) {
			spans, _, err := table.Get(string(queue), hash)
			if err != nil {
				return err
			}
			if s, found, err = search(spans, t, from); found || err != nil {
				return err
			}
		}
		for _, m := range slices.Backward(l.Memory) {
			tail, exists := m.Get(string(queue))
			if s, found, err = search(view.InMemory(tail.closed), t, from); found || err != nil {
				return err
			}
			if exists && tail.open.Last >= from && !tail.open.latest.Before(t) {
				s = tail.open
				found = true
				s.Guess = 0.5
				break
			}
		}
		return nil
	})
	return s, found, err
}
