package timeindex

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// A merger joins the spans that a queue has in neighbouring files. It fuses the short ones that
// checkpoints have cut, and leaves out those with no message left.
type merger struct {
	w       *view.Writer
	config  Config
	cleaned bool // the log has been, so spans may be dead

	covers covers
	open   Span // not yet written, if it has bytes
	buf    []byte
}

func (m *merger) join(key []byte, values []view.Section) error {
	queue := commitlog.QueueName(key)
	interval := m.config.Interval(queue)
	m.covers.reset()
	for _, spans := range values {
		for i := range spans.Len() / spanBytes {
			s, err := readSpan(spans, i)
			if err != nil {
				return err
			}
			var dead bool
			if m.cleaned {
				if dead, err = m.config.Dead(queue, s.First, s.Last); err != nil {
					return err
				}
			}
			switch {
			case dead:
			case m.open.bytes > 0 && m.open.canTake(s, interval-s.bytes):
				m.open.take(s, commitlog.Time{Sec: minSec}) // its earliest time is not kept
			default:
				m.flush()
				m.open = s
			}
		}
	}
	m.flush()
	return nil
}

func (m *merger) flush() {
	if m.open.bytes > 0 {
		m.buf = m.covers.appendSpan(m.buf[:0], m.open)
		m.w.Put(m.buf)
	}
	m.open = Span{}
}
