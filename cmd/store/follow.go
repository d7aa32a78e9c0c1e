package main

import (
	"time"

	"github.com/braidlog/braid"
)

// pollInterval is how often a follower of several queues looks at the end of the log.
const pollInterval = 50 * time.Millisecond

// resume returns where a followed queue goes on. One that is new starts at --from.
func (r *reader) resume(name queueName) braid.Offset {
	if next, ok := r.next[name]; ok {
		return next
	}
	return fromFlag.or(r.call, braid.Start)
}

func (r *reader) followOne(name queueName) error {
	if err := r.printer.flush(); err != nil {
		return err
	}
	q := r.store.Queue(name.topic, name.queue)
	return r.pastTrims(q, r.resume(name), func(from braid.Offset) error { return r.printFollowing(q, from) })
}

func (r *reader) printFollowing(q *braid.Queue, from braid.Offset) error {
	for record, err := range q.Follow(r.ctx, from, r.filters...) {
		if err == nil {
			err = r.emit(&record)
		}
		if err == nil {
			err = r.printer.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// followAll goes over the queues again whenever the log has grown. It notes the log's end before
// each round, so what is appended during one causes another.
func (r *reader) followAll() error {
	resume := func(info braid.QueueInfo) (braid.Offset, error) {
		return r.resume(queueName{info.Topic, info.Queue}), nil
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for seen := braid.Position(-1); ; {
		if err := r.printer.flush(); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
		stats, err := r.store.Stats(r.ctx)
		if err == nil && stats.Written != seen {
			seen, err = stats.Written, r.printQueues(resume)
		}
		if err != nil {
			return err
		}
	}
}
