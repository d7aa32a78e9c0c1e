package main

import (
	"errors"

	"github.com/braidlog/braid"
)

// resume returns where a followed queue goes on. One that is new starts at --from.
func (r *reader) resume(name queueName) braid.Offset {
	if next, ok := r.next[name]; ok {
		return next
	}
	return fromFlag.or(r.call, braid.Start)
}

// printHistory prints what is there before following begins.
func (r *reader) printHistory() error {
	if err := r.printQueues(); err != nil {
		return err
	}
	return r.printer.flush()
}

// emitNow prints a message that the reader may be waiting for.
func (r *reader) emitNow(record *braid.Record) error {
	if err := r.emit(record); err != nil {
		return err
	}
	return r.printer.flush()
}

func (r *reader) followOne(name queueName) error {
	if err := r.printHistory(); err != nil {
		return err
	}
	r.following = true
	q := r.store.Queue(name.topic, name.queue)
	return r.pastTrims(q, r.resume(name), func(from braid.Offset) error { return r.printFollowing(q, from) })
}

func (r *reader) printFollowing(q *braid.Queue, from braid.Offset) error {
	for record, err := range q.Follow(r.ctx, from, r.filters...) {
		if err != nil {
			return err
		}
		if err := r.emitNow(&record); err != nil {
			return err
		}
	}
	return nil
}

// followMany prints the queues as they are, and then follows the log, so an idle queue costs nothing.
// The token comes first, which leaves no gap, and the offsets in next keep out what both would print.
func (r *reader) followMany() error {
	token, err := r.store.Token(r.ctx)
	if err != nil {
		return err
	}
	if onlyNew := r.has(lastFlag) && lastFlag.of(r.call) == 0; !onlyNew {
		if err := r.printHistory(); err != nil {
			return err
		}
	}
	scope := r.store.TopicPrefix("")
	if r.has(topicFlag) {
		scope = r.store.Topic(topicFlag.of(r.call))
	}
	for change, err := range scope.Follow(r.ctx, token) {
		if err != nil {
			return err
		}
		if err := r.take(&change.Record); err != nil {
			return err
		}
	}
	return nil
}

// take deals with the log's next message. It sees those that the flags leave out as well, so a jump
// in a queue's offsets means that messages died before the follower came to them.
func (r *reader) take(record *braid.Record) error {
	name := queueName{record.Topic, record.Queue}
	if r.has(queueFlag) && name.queue != queueFlag.of(r.call) || record.Offset < r.resume(name) {
		return nil
	}
	if next, known := r.next[name]; known && next < record.Offset {
		if err := r.warnIfTrimmed(name, next); err != nil {
			return err
		}
	}
	r.next[name] = record.Offset + 1
	if !r.passes(record) {
		return nil
	}
	return r.emitNow(record)
}

func (r *reader) warnIfTrimmed(name queueName, offset braid.Offset) error {
	for _, err := range r.store.Queue(name.topic, name.queue).Read(r.ctx, offset, braid.Limit(1)) {
		if !errors.Is(err, braid.ErrTrimmed) {
			return err
		}
		r.warnOfTrim(err)
	}
	return nil
}

func (r *reader) warnOfTrim(err error) { r.warnf("%s; going on with what is left", describe(err)) }
