package consumequeue

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A merger joins the extents that a queue has in neighbouring files. It leaves out the entries of
// records that have been cleaned away, which turns the extent of a compacted queue into a sorted
// table of its survivors, and the whole row of a retired queue that has no entry left.
type merger struct {
	w       *view.Writer
	removed *commitlog.RemovedSet
	retired view.Retired

	// These are of the queue that is being joined.
	queue    commitlog.QueueName // in the bytes of its key
	extents  []extent
	out      extentWriter
	last     commitlog.Position // of its last entry
	expected commitlog.Offset   // of an entry that would need no jump
}

func (m *merger) join(key []byte, values []view.Section) error {
	m.queue = commitlog.QueueName(view.Borrow(key))
	if err := m.start(values); err != nil {
		return err
	}
	if len(values) == 1 && m.removed == nil && m.extents[0].count > 0 {
		m.w.PutSection(values[0])
		return nil
	}
	for i := range m.extents {
		e := &m.extents[i]
		err := e.eachWindow(func(w window, r run) error {
			if !m.putRun(&w, r) {
				return e.entries.Malformed()
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	next := m.extents[len(m.extents)-1].next
	if m.out.count == 0 {
		retired, err := m.retired.NextForGood(commitlog.QueueName(key))
		if err != nil {
			return err
		}
		if retired > 0 && retired >= next {
			return nil
		}
	}
	m.out.finish(next)
	return nil
}

// start opens a queue's extents, and makes the fields of the joined one wide enough for them all.
func (m *merger) start(values []view.Section) (err error) {
	m.out = extentWriter{w: m.w, jumps: jumpList{differences: m.out.jumps.differences[:0]}}
	m.extents = slices.Grow(m.extents[:0], len(values))[:len(values)]
	for i, value := range values {
		e := &m.extents[i]
		if err := e.open(value); err != nil {
			return err
		}
		if e.count == 0 {
			continue
		}
		m.out.sizeBits = max(m.out.sizeBits, e.sizeBits)
		m.out.tagBits = max(m.out.tagBits, e.tagBits)
		if m.last, err = e.positionAt(e.count - 1); err != nil {
			return err
		}
	}
	return nil
}

// putRun adds the entries of a run that are kept, and reports whether they are in order.
func (m *merger) putRun(w *window, r run) bool {
	out := &m.out
	for i := r.start; i < r.end; i++ {
		position, offset := w.position(i), r.offsetAt(i)
		if position < out.base || position > m.last || out.count > 0 && offset < m.expected {
			return false
		}
		if m.removed != nil && !m.removed.KeptIn(m.queue, position) {
			continue
		}
		switch {
		case out.count == 0:
			out.first = offset
			out.span(position, m.last)
		case offset != m.expected:
			out.jumps.add(jump{offset, out.count})
		}
		out.put(position, w.rest(i), &w.layout)
		out.count++
		m.expected = offset + 1
	}
	return true
}
