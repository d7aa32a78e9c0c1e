package consumequeue

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Next returns the offset after a queue's last message below a position. It is zero for a queue
// that has never had one.
func (v *View) Next(queue commitlog.QueueName, below commitlog.Position) (next commitlog.Offset, err error) {
	err = v.stack.Read(func(l *layers) error {
		e := extents{layers: l, queue: queue, key: v.hash.Key(string(queue))}
		for e.advance() {
			visible, err := e.countBelow(below)
			switch {
			case err != nil:
			case visible == e.count:
				next = max(next, e.next)
			default: // the first hidden message took what was then the next offset
				next, err = e.offsetAt(visible)
			}
			if visible > 0 || err != nil {
				return err
			}
		}
		return e.err
	})
	if err != nil {
		return 0, err
	}
	retired, err := v.retired.Next(queue)
	return max(next, retired), err
}

// Count returns how many entries a queue has at the offsets from..to-1 and below a position.
func (v *View) Count(
	queue commitlog.QueueName, from, to commitlog.Offset, below commitlog.Position,
) (n int64, err error) {
	q := Query{From: from, To: to}
	err = v.stack.Read(func(l *layers) error {
		e := extents{layers: l, queue: queue, key: v.hash.Key(string(queue))}
		for e.advance() {
			low, high, err := e.indexRange(&q)
			if low < high {
				var visible int64
				visible, err = e.countBelow(below)
				n += max(min(high, visible)-low, 0)
			}
			if err != nil || e.reaches(from) {
				return err
			}
		}
		return e.err
	})
	return n, err
}

// Queues returns in order up to limit names that have a prefix and are at least from, and where to
// go on, or "" at the end. Deleted queues are among them until they have been retired and merged away.
func (v *View) Queues(
	prefix, from commitlog.QueueName, limit int,
) (names []commitlog.QueueName, next commitlog.QueueName, err error) {
	err = v.stack.Read(func(l *layers) (err error) {
		names, next, err = view.FirstKeys(l, prefix, from, limit)
		return err
	})
	return names, next, err
}
