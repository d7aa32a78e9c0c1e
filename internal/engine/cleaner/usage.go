package cleaner

import (
	"context"
	"errors"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Usage is where one topic's share of the log goes. Package braid documents the fields.
type Usage struct {
	Topic            string
	Queues, Messages int64
	Bytes            int64
	ReclaimableBytes int64
	Compacted        bool
	DirtyRatio       float64
}

// Measure returns the usage of each topic, in order, with the store's own records under the empty topic. It needs no
// writer, and changes nothing. If a record is corrupt, it returns that error with all that it could measure.
func Measure(ctx context.Context, queries *query.Runner) ([]Usage, error) {
	visible, err := queries.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	in := inspector{ctx: ctx, queries: queries}
	var m meter
	err = in.withRemovedSet(func(views *viewset.Set, removed *commitlog.RemovedSet) error {
		in.failures = nil
		m = meter{inspector: &in, views: views, removed: removed, visible: visible}
		return views.EachQueue("", m.addQueue)
	})
	if err != nil {
		return nil, err
	}
	unused := func(u Usage) bool { return u.Queues == 0 && u.Bytes == 0 && u.ReclaimableBytes == 0 }
	return slices.DeleteFunc(m.usages, unused), errors.Join(in.failures...)
}

// A meter adds up the usage of queues, which it is given in order.
type meter struct {
	*inspector
	views   *viewset.Set
	removed *commitlog.RemovedSet
	visible commitlog.Position

	usages     []Usage
	superseded int64 // the bytes of superseded messages in the last of those topics
}

// addQueue adds a queue to the usage of its topic.
func (m *meter) addQueue(queue commitlog.QueueName) error {
	topic := queue.Topic()
	if queue.Internal() {
		topic = ""
	}
	if n := len(m.usages); n == 0 || m.usages[n-1].Topic != topic {
		m.usages = append(m.usages, Usage{Topic: topic})
		m.superseded = 0
	}
	u := &m.usages[len(m.usages)-1]
	err := m.measure(queue, u)
	if queue.Internal() {
		u.Queues = 0
		u.Compacted = false
	} else {
		u.DirtyRatio = compaction.DirtyRatio(m.superseded, u.Bytes)
	}
	return m.skipCorruption(err)
}

// measure adds a queue's live and reclaimable bytes to u, and its superseded bytes to m.superseded.
func (m *meter) measure(queue commitlog.QueueName, u *Usage) error {
	state, err := m.views.Marks.State(queue)
	if err != nil {
		return err
	}
	next, err := m.views.Queues.Next(queue, m.visible)
	if err != nil {
		return err
	}
	if next > state.Dropped {
		u.Queues++
	}
	s := queueState{name: queue, policy: policyOf(m.views.Settings, queue), State: state}
	u.Compacted = s.compacts
	expired, err := m.queries.Expired(m.ctx, queue)
	if err != nil {
		return err
	}
	err = m.eachLive(m.views, viewset.Everything(queue, m.visible), func(e consumequeue.Entry) bool {
		if expired.Contains(e.Offset) {
			u.ReclaimableBytes += int64(e.Size)
			return true
		}
		u.Messages++
		u.Bytes += int64(e.Size)
		return true
	})
	if err != nil {
		return err
	}
	if m.views.Marks.LastMark() != 0 {
		_, err := m.eachUnneeded(m.views, m.removed, queue, func(at commitlog.Location, _ bool) error {
			u.ReclaimableBytes += int64(at.Size)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !s.compacts {
		return m.queries.CheckOpen(m.ctx)
	}
	neverTooYoung := func(*queueState, *commitlog.Record) bool { return false }
	return m.passes(&s, s.Compacted, m.visible, neverTooYoung, func(pass *compaction.Pass) error {
		m.superseded += pass.Superseded
		return nil
	})
}
