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

// Measure returns the usage of each topic, in order. It needs no writer, and changes nothing. If a
// record is damaged, it returns that error with all that it could measure.
func Measure(ctx context.Context, queries *query.Runner) (usages []Usage, err error) {
	j := job{Cleaner: &Cleaner{queries: queries}, ctx: ctx}
	visible, err := queries.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	err = j.withCensus(func(views *viewset.Set, census *commitlog.RemovedSet) error {
		p := planner{job: &j, views: views, census: census, visible: visible}
		var superseded int64
		usages, j.failures = nil, nil
		return views.EachQueue("", func(queue commitlog.QueueName) error {
			topic := queue.Topic()
			if queue.Internal() {
				topic = ""
			}
			if n := len(usages); n == 0 || usages[n-1].Topic != topic {
				usages, superseded = append(usages, Usage{Topic: topic}), 0
			}
			u := &usages[len(usages)-1]
			more, err := p.measure(queue, u)
			superseded, err = superseded+more, j.tolerate(err)
			if queue.Internal() {
				u.Queues, u.Compacted = 0, false
				return err
			}
			u.DirtyRatio = compaction.DirtyRatio(superseded, u.Bytes)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	usages = slices.DeleteFunc(usages, func(u Usage) bool { return u.Queues == 0 && u.Bytes == 0 && u.ReclaimableBytes == 0 })
	return usages, errors.Join(j.failures...)
}

// measure adds a queue to its topic's usage, and returns the bytes that are superseded in it.
func (p *planner) measure(queue commitlog.QueueName, u *Usage) (superseded int64, err error) {
	s := subject{name: queue, policy: policyOf(p.views.Settings, queue)}
	if s.State, err = p.views.Marks.State(queue); err != nil {
		return 0, err
	}
	next, err := p.views.Queues.Next(queue, p.visible)
	if err != nil {
		return 0, err
	}
	if next > s.Dropped {
		u.Queues++
	}
	err = p.eachLive(p.views, viewset.Everything(queue, p.visible), func(e consumequeue.Entry) bool {
		u.Messages, u.Bytes = u.Messages+1, u.Bytes+int64(e.Size)
		return true
	})
	if err == nil && p.views.Marks.LastMark() != 0 {
		_, err = p.eachUnneeded(p.views, p.census, queue, func(at commitlog.Location, _ commitlog.Stamp) { u.ReclaimableBytes += int64(at.Size) })
	}
	if u.Compacted, s.minLag = s.compacts, 0; err != nil || !s.compacts {
		return 0, errors.Join(err, p.queries.CheckOpen(p.ctx))
	}
	err = p.passes(&s, s.Compacted, p.visible, func(pass *compaction.Pass) error {
		superseded += pass.Superseded
		return nil
	})
	return superseded, err
}
