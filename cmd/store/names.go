package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/suggest"
)

// suggestionCandidates is how far a listing is searched for what a mistyped name was meant to be.
const suggestionCandidates = 20_000

// placeName names a queue or, if that is empty, a topic.
func placeName(topic, queue string) string {
	if queue == "" {
		return fmt.Sprintf("topic %q", topic)
	}
	return fmt.Sprintf("queue %q of topic %q", queue, topic)
}

// findQueue describes a queue, and reports whether its topic lists it. Only the list tells a queue
// that has been emptied from one that has been deleted.
func findQueue(ctx context.Context, s *braid.Store, topic, queue string) (_ braid.QueueInfo, listed bool, _ error) {
	info, err := s.Queue(topic, queue).Info(ctx)
	if err != nil || info.Messages > 0 || info.Next == 0 {
		return info, info.Messages > 0, err
	}
	for other, err := range s.Queues(ctx, topic) {
		if err != nil || other.Queue >= queue {
			return info, other.Queue == queue, err
		}
	}
	return info, false, nil
}

// listedQueues yields a topic's queues or, unless that is empty, the one with a name if there is one.
func listedQueues(ctx context.Context, s *braid.Store, topic, queue string) iter.Seq2[braid.QueueInfo, error] {
	if queue == "" {
		return s.Queues(ctx, topic)
	}
	return func(yield func(braid.QueueInfo, error) bool) {
		if info, listed, err := findQueue(ctx, s, topic, queue); listed || err != nil {
			yield(info, err)
		}
	}
}

// scheduledFor yields the messages that are scheduled for a queue or, if that is empty, for a topic.
func scheduledFor(ctx context.Context, s *braid.Store, topic, queue string) iter.Seq2[braid.ScheduledMessage, error] {
	if queue == "" {
		return s.Scheduled(ctx, topic)
	}
	return s.Queue(topic, queue).Scheduled(ctx)
}

// warnIfUnknown tells of a --topic or a --queue that the store does not have. That is no error,
// since a queue exists from its first message on, but it is often a slip.
func (c *call) warnIfUnknown(s *braid.Store) error {
	topic, queue := topicFlag.of(c), queueFlag.of(c)
	if topic == "" {
		return nil
	}
	for _, err := range listedQueues(c.ctx, s, topic, queue) {
		return err
	}
	for _, err := range scheduledFor(c.ctx, s, topic, queue) {
		if err == nil {
			c.warnf("%s has only scheduled messages so far", placeName(topic, queue))
		}
		return err
	}
	for _, err := range s.Queues(c.ctx, topic) {
		if err == nil {
			c.warnf("topic %q has no queue %q%s", topic, queue, c.nearest(s, topic, queue))
		}
		return err
	}
	c.warnf("there is no topic %q%s", topic, c.nearest(s, "", topic))
	return nil
}

// nearest returns the end of a message that offers the queue of a topic that is most like a name
// or, if the topic is empty, the topic that is. It gives up quietly.
func (c *call) nearest(s *braid.Store, topic, name string) string {
	names := func(yield func(string) bool) {
		left, last := suggestionCandidates, ""
		for info, err := range s.Queues(c.ctx, topic) {
			next := info.Queue
			if topic == "" {
				next = info.Topic
			}
			if left--; err != nil || left < 0 || next != last && !yield(next) {
				return
			}
			last = next
		}
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
