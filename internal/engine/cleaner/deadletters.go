package cleaner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/deadletter"
	"github.com/braidlog/braid/internal/view/viewset"
)

// This file is how a deletion reaches the dead letters of what it deletes.

// findDeadLetters returns the dead letters that some searches find, and the dead letters of those.
func (c *Cleaner) findDeadLetters(ctx context.Context, searches []deadletter.Search) (offsetsByQueue, error) {
	letters := offsetsByQueue{}
	seen := map[deadletter.Origin]bool{}
	searches = slices.Clone(searches)
	for i := 0; i < len(searches); i++ {
		err := c.queries.DeadLetters(ctx, searches[i], func(m *commitlog.Record) bool {
			letter := deadletter.Origin{Queue: m.Queue, Offset: m.Offset}
			if seen[letter] {
				return true
			}
			seen[letter] = true
			letters.add(m.Queue, m.Offset)
			// A copy names all its originals, unless it had no room for more headers.
			if len(m.Headers) > commitlog.MaxListItems/2 {
				searches = append(searches, deadletter.Of(letter))
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return letters, nil
}

// findDeadLettersIf returns the dead letters that some searches find and whose originals pass a test, and the dead
// letters of those. It fails if the test does.
func (c *Cleaner) findDeadLettersIf(
	ctx context.Context, searches []deadletter.Search, test func(deadletter.Origin) (bool, error),
) (offsetsByQueue, error) {
	var failure error
	passes := func(o deadletter.Origin) bool {
		ok, err := test(o)
		if err != nil {
			failure = err
		}
		return ok
	}
	narrowed := make([]deadletter.Search, len(searches))
	for i, search := range searches {
		narrowed[i] = search.Where(passes)
	}
	letters, err := c.findDeadLetters(ctx, narrowed)
	if err != nil {
		return nil, err
	}
	return letters, failure
}

// deleteLateDeadLetters kills the copies that groups have made between the deletion's plan, which began at a position,
// and its batch. They make none of a message that is dead. Earlier copies are the batch's own concern, and stay if it
// was a duplicate.
func (d *deletion) deleteLateDeadLetters(planned commitlog.Position) error {
	late := make([]deadletter.Search, len(d.searches))
	for i, search := range d.searches {
		late[i] = search.Since(planned)
	}
	for {
		letters, err := d.findDeadLettersIf(d.ctx, late, func(o deadletter.Origin) (bool, error) {
			alive, err := d.alive(d.ctx, o.Queue, o.Offset)
			return !alive, err
		})
		if err != nil || len(letters) == 0 {
			return err
		}
		if err := d.addDeadLetters(letters); err != nil {
			return err
		}
		if err := d.write(); err != nil && !errors.Is(err, command.ErrOutdated) {
			return err
		}
	}
}

// addDeadLetterQueues kills the dead letters of a scope that is about to be dropped. It drops each queue of
// a dead-letter topic that has the name of one in the scope and is then empty, so that the name can be erased.
func (d *deletion) addDeadLetterQueues() error {
	d.drops = true
	d.searches = append(d.searches, deadletter.From(d.scope))
	letters, err := d.findDeadLetters(d.ctx, d.searches)
	if err != nil {
		return err
	}
	topics, err := d.deadLetterTopics()
	if err != nil {
		return err
	}
	queues, err := d.sameNamedQueues(topics)
	if err != nil {
		return err
	}
	for _, queue := range queues {
		letters.add(queue)
	}
	return d.addDeadLetters(letters)
}

// addDeadLetters kills dead letters.
func (d *deletion) addDeadLetters(letters offsetsByQueue) error {
	if !d.drops {
		d.records = append(d.records, letters.marks()...)
		return nil
	}
	for _, queue := range slices.Sorted(maps.Keys(letters)) {
		if err := d.addDeadLetterQueue(queue, letters[queue]); err != nil {
			return err
		}
	}
	return nil
}

// addDeadLetterQueue kills some of a queue's messages, or drops it with its cursors if it has no others.
func (d *deletion) addDeadLetterQueue(queue commitlog.QueueName, letters []commitlog.Offset) error {
	slices.Sort(letters)
	var next commitlog.Offset
	var others bool
	err := d.queries.WithViews(d.ctx, func(views *viewset.Set) (err error) {
		next, err = views.Queues.Next(queue, consumequeue.Unbounded)
		if err != nil {
			return err
		}
		return views.EachLive(viewset.Everything(queue, consumequeue.Unbounded), func(e consumequeue.Entry) bool {
			_, dies := slices.BinarySearch(letters, e.Offset)
			others = !dies
			return dies
		})
	})
	if err != nil {
		return err
	}
	if others || queue.Within(d.scope) {
		return d.add(compaction.RangesOf(letters).Marks(commitlog.KindDead, queue)...)
	}
	return d.add(command.DropIfAt(queue, next))
}

// deadLetterTopics returns the dead-letter topics, other than the topic of the deletion.
func (d *deletion) deadLetterTopics() (found []string, err error) {
	var topics []string
	err = d.queries.WithViews(d.ctx, func(views *viewset.Set) error {
		topics = nil
		for from := commitlog.FirstUserName; ; {
			topic, err := views.FirstTopic("", from, consumequeue.Unbounded)
			if err != nil || topic == "" {
				return err
			}
			if topic != d.scope.Topic() {
				topics = append(topics, topic)
			}
			from = commitlog.PastTopic(topic)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		is, err := d.isDeadLetterTopic(topic)
		if err != nil {
			return nil, err
		}
		if is {
			found = append(found, topic)
		}
	}
	return found, nil
}

// isDeadLetterTopic reports whether a topic has the default name of a dead-letter topic, has been given a dead
// letter by a group, or holds one. The last finds those of format 1 and of imports, which have no flag.
func (d *deletion) isDeadLetterTopic(topic string) (is bool, err error) {
	if strings.HasSuffix(topic, deadletter.TopicSuffix) {
		return true, nil
	}
	err = d.queries.WithViews(d.ctx, func(views *viewset.Set) (err error) {
		is, err = views.Exists(command.DeadLetterFlag(topic), consumequeue.Unbounded)
		return err
	})
	if is || err != nil {
		return is, err
	}
	err = d.queries.DeadLetters(d.ctx, deadletter.In(topic), func(*commitlog.Record) bool {
		is = true
		return false
	})
	return is, err
}

// sameNamedQueues returns the queues that exist in some topics, and have the name of one in the scope.
func (d *deletion) sameNamedQueues(topics []string) (queues []commitlog.QueueName, err error) {
	if len(topics) == 0 {
		return nil, nil
	}
	err = d.queries.WithViews(d.ctx, func(views *viewset.Set) error {
		queues = nil
		addSameNamed := func(original commitlog.QueueName) error {
			_, name := original.Split()
			for _, topic := range topics {
				queue := commitlog.JoinName(topic, name)
				listed, err := views.Exists(queue, consumequeue.Unbounded)
				if err != nil {
					return err
				}
				if listed {
					queues = append(queues, queue)
				}
			}
			return nil
		}
		if _, name := d.scope.Split(); name != "" {
			return addSameNamed(d.scope)
		}
		return views.EachQueue(d.scope, func(queue commitlog.QueueName) error {
			listed, err := views.Exists(queue, consumequeue.Unbounded)
			if err != nil || !listed {
				return err
			}
			return addSameNamed(queue)
		})
	})
	return queues, err
}
