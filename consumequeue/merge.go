package consumequeue

import (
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
	joined  tail // without its entries, which go straight to w
	count   int64
}

func (m *merger) join(key []byte, values []view.Section) error {
	m.joined = tail{jumps: m.joined.jumps[:0]}
	m.count = 0
	for _, value := range values {
		e, err := openExtent(value)
		if err != nil {
			return err
		}
		if err := e.eachRun(m.putRun); err != nil {
			return err
		}
		m.joined.next = e.next
	}
	if m.count == 0 {
		retired, err := m.retired.NextForGood(commitlog.QueueName(key))
		if err != nil {
			return err
		}
		if retired > 0 && retired >= m.joined.next {
			return nil
		}
	}
	m.joined.putTrailer(m.w)
	return nil
}

func (m *merger) putRun(r run, entries view.Section) error {
	if m.removed == nil {
		m.account(r.first, r.end-r.start)
		m.w.PutSection(entries)
		return nil
	}
	return eachEntry(r, entries, func(offset commitlog.Offset, entry []byte) bool {
		if m.removed.Kept(locationOf(entry).Position) {
			m.account(offset, 1)
			m.w.Put(entry)
		}
		return true
	})
}

// account notes that n entries come next, whose offsets count up from first.
func (m *merger) account(first commitlog.Offset, n int64) {
	switch {
	case m.count == 0:
		m.joined.first = first
	case first != m.joined.expected:
		m.joined.jumps = appendJump(m.joined.jumps, first, m.count)
	}
	m.count += n
	m.joined.expected = first + commitlog.Offset(n)
}
