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
	open   span // not yet written, if it has bytes
	buf    []byte
}

func (m *merger) join(key []byte, values []view.Section) error {
	if len(values) == 1 && !m.cleaned {
		m.w.PutSection(values[0])
		return nil
	}
	queue := commitlog.QueueName(view.Borrow(key)) // Config's functions do not keep it.
	interval := m.config.Interval(queue)
	m.covers.reset()
	m.open = span{}
	for _, value := range values {
		err := eachSpan(value, func(s span) (_ bool, err error) {
			var dead bool
			if m.cleaned {
				dead, err = m.config.Dead(queue, s.first, s.last)
			}
			if !dead {
				m.add(&s, interval)
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	if m.open.bytes > 0 {
		putLast(m.w, &m.open)
	}
	return nil
}

func (m *merger) add(s *span, interval int64) {
	if m.open.bytes == 0 {
		m.open = *s
		return
	}
	if m.open.canTake(s, interval-int64(s.bytes)) {
		m.open.take(s, commitlog.Time{Sec: minSec}) // Its earliest time is not kept.
		return
	}
	m.buf = m.covers.appendSpan(m.buf[:0], &m.open)
	m.w.Put(m.buf)
	m.open = *s
}
